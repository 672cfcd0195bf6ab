// A block of code with a copy button. It shows at once, and gets its colours from the box later.

import { send } from './api.js'
import { h } from './dom.js'

const PIECES_AT_ONCE = 100
const LONGEST_COLOURED = 200_000
const COPIED_MS = 1500

let wanted = []
const colouring = new WeakMap()

/** `language` is its name, or a file's name. `label` heads the block, in place of that. */
export function codeBlock(text, { language = '', label = language, wrap = false } = {}) {
  const code = h('code', text)
  const block = h(`div.code-block${wrap ? '.wrapped' : ''}`,
    h('div.code-heading', h('span', label), copyButton(text, code)),
    h('pre', { tabindex: 0, dir: 'ltr' }, code))
  if (language && text && text.length <= LONGEST_COLOURED) {
    colouring.set(block, colour(code, { text, language }))
  }
  return block
}

/** Resolves once each block of code in these elements has its colours. */
export function coloured(elements) {
  const blocks = elements.flatMap(element => [element, ...element.querySelectorAll('.code-block')])
  return Promise.all(blocks.map(block => colouring.get(block)))
}

/** `shown` is the element that is selected where the browser gives a page no clipboard. */
export function copyButton(text, shown, label = 'Copy') {
  async function copy({ currentTarget: button }) {
    try {
      await navigator.clipboard.writeText(text)
      button.textContent = 'Copied'
    } catch {
      getSelection().selectAllChildren(shown)
      button.textContent = 'Selected'
    }
    setTimeout(() => (button.textContent = label), COPIED_MS)
  }
  return h('button.copy', { type: 'button', 'data-harmless': true, onclick: copy }, label)
}

function colour(code, piece) {
  return new Promise(done => {
    if (wanted.push({ code, piece, done }) === 1) queueMicrotask(colourAllWanted)
  })
}

async function colourAllWanted() {
  const all = wanted
  wanted = []
  while (all.length) {
    const batch = all.splice(0, PIECES_AT_ONCE)
    const pieces = batch.map(each => each.piece)
    const answers = await send('POST', 'v1/render/code', { pieces }).catch(() => [])
    for (const [at, { code, done }] of batch.entries()) {
      if (answers[at]) fill(code, answers[at])
      done()
    }
  }
}

function fill(code, spans) {
  const fragment = new DocumentFragment()
  for (const { kind, text } of spans) fragment.append(kind ? h(`span.is-${kind}`, text) : text)
  code.replaceChildren(fragment)
}
