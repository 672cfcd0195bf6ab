// Markdown, which the box parses into a tree. Only the elements named here are ever made from it.

import { send } from './api.js'
import { codeBlock, coloured } from './code.js'
import { h } from './dom.js'

const WITH_DIRECTION = new Set(['p', 'ul', 'ol', 'blockquote'])
const INLINE = new Set(['li', 'strong', 'em', 's', 'code', 'br', 'hr', 'thead', 'tbody', 'tr'])
const SAFE_LINK = /^(https?:\/\/|mailto:)/i
const TEXTS_AT_ONCE = 100
const SHORT_TAIL = 8000
const FRAME_MS = 50

let wanted = []

/** Gives an element. Calls that are made together share a request, so use Promise.all. */
export function markdown(text) {
  return new Promise(done => {
    if (wanted.push({ text, done }) === 1) queueMicrotask(renderAllWanted)
  })
}

/** An element at once, which shows the text as it was written until it is formatted. */
export function formatted(text, attributes) {
  const onmount = async element => element.replaceChildren(await markdown(text))
  return h('div', { 'data-keep': true, onmount, ...attributes }, h('p.prose', text))
}

async function renderAllWanted() {
  const all = wanted
  wanted = []
  while (all.length) {
    const batch = all.splice(0, TEXTS_AT_ONCE)
    const trees = await render(batch.map(each => each.text))
    for (const [at, { done }] of batch.entries()) done(h('div.markdown', blocksOf(trees[at])))
  }
}

/** A text that the box cannot format just now is shown as it was written. */
function render(texts) {
  const asWritten = text => ({ blocks: [{ tag: 'p', children: [text] }], is_plain: true })
  return send('POST', 'v1/render/markdown', { texts: texts.map(text => text.toWellFormed()) })
    .catch(() => texts.map(asWritten))
}

function blocksOf({ blocks, is_plain }) {
  return is_plain ? [h('p.as-written', { dir: 'auto' }, blocks[0].children)] : blocks.map(build)
}

function build(node) {
  if (typeof node === 'string') return node
  if (node.tag === 'pre') return codeBlock(node.children[0], { language: node.language })
  const element = shell(node)
  for (const child of node.children ?? []) element.append(build(child))
  return node.tag === 'table' ? h('div.scrolls', { tabindex: 0 }, element) : element
}

const firstText = ([first] = []) => (first?.tag === 'p' ? first.children?.[0] : first)

function shell({ tag, children, href, start, align }) {
  if (tag === 'a' && SAFE_LINK.test(href)) {
    return h('a', { href, title: href, target: '_blank', rel: 'noopener noreferrer' })
  }
  // A text's headings are not the page's, so they stay out of its outline.
  if (/^h[1-6]$/.test(tag)) return h(`p.heading.${tag}`, { dir: 'auto' })
  if (tag === 'li' && /^[☐☑] /.test(firstText(children))) return h('li.has-box')
  if (tag === 'td' || tag === 'th') return h(tag, { 'data-align': align, dir: 'auto' })
  if (WITH_DIRECTION.has(tag)) return h(tag, { dir: 'auto', start })
  return h(INLINE.has(tag) || tag === 'table' ? tag : 'span')
}

/**
 * Markdown that arrives in pieces. Blocks that have settled are never sent or built again. A long
 * open block is formatted again only once it has grown by an eighth, so the work stays linear.
 */
export class GrowingMarkdown {
  element = h('div.markdown')
  #tail = '' // The text of the blocks that have not settled.
  #formatted = 0 // How much of it those show as Markdown.
  #open = []
  #isFormatting = false

  add(piece) {
    this.#tail += piece
    if (this.#tail.length > SHORT_TAIL) this.#showAsWritten(piece)
    if (!this.#isFormatting) this.#format()
  }

  get #hasGrown() {
    const added = this.#tail.length - this.#formatted
    return added > (this.#formatted > SHORT_TAIL ? this.#formatted / 8 : 0)
  }

  async #format() {
    this.#isFormatting = true
    while (this.#hasGrown) {
      const text = this.#tail
      const [tree] = await render([text])
      const blocks = blocksOf(tree)
      await coloured(blocks)
      for (const block of this.#open) block.remove()
      for (const block of blocks) this.element.append(block)
      this.#open = blocks.slice(tree.settled_blocks ?? 0)
      const settled = lengthOfLines(text, tree.settled_lines ?? 0)
      this.#tail = this.#tail.slice(settled)
      this.#formatted = text.length - settled
      if (this.#tail.length > SHORT_TAIL) {
        this.#showAsWritten(this.#tail.slice(this.#formatted - text.endsWith('\n')))
      }
      await new Promise(resolve => setTimeout(resolve, FRAME_MS))
    }
    this.#isFormatting = false
  }

  #showAsWritten(text) {
    const last = this.#open.at(-1)
    if (!last) return
    if (last.matches('.code-block')) return last.querySelector('code').append(text)
    if (!last.matches('.as-written')) {
      this.#open.push(this.element.appendChild(h('p.as-written', { dir: 'auto' })))
    }
    this.#open.at(-1).append(text)
  }
}

function lengthOfLines(text, lines) {
  const ends = /\r\n?|\n/g
  for (let line = 0; line < lines; line++) ends.exec(text)
  return ends.lastIndex
}
