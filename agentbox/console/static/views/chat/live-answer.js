// An answer as it arrives. Only a tab that can be seen reads it, since connections are few.

import { stream } from '../../api.js'
import { h } from '../../dom.js'
import { GrowingMarkdown } from '../../markdown.js'
import { steps } from './steps.js'

const RETRY_MS = 1000
const QUEUED = 'This waits until'

export function liveAnswer(id, left) {
  const onmount = element => follow(element, id, left)
  return h('div.chat-answer', { 'data-keep': true, 'aria-busy': 'true', onmount })
}

async function follow(element, id, left) {
  const text = new GrowingMarkdown()
  const done = steps(id, [])
  const working = h('p.chat-working', { role: 'img', 'aria-label': 'Working' }, h('i'))
  element.append(done.element, text.element, working)

  let shown = 0
  let hasEnded = false
  function show(name, piece) {
    if (name === 'end') hasEnded = true
    else if (name === 'step' && !piece.startsWith(QUEUED)) done.add(piece)
    else if (name === 'text') {
      done.settle()
      text.add(piece)
    }
  }

  while (element.isConnected && !left.aborted && !hasEnded) {
    let heard = 0 // Each stream starts at the turn's beginning.
    function onevent(name, data) {
      if (++heard <= shown) return
      shown = heard
      show(name, data.text)
    }
    if (!document.hidden) await whileSeen(left, signal => read(id, onevent, signal))
    await new Promise(resolve => setTimeout(resolve, RETRY_MS))
  }
}

function read(id, onevent, signal) {
  return stream('GET', `v1/tasks/${id}/stream`, undefined, { onevent, signal }).catch(() => {})
}

async function whileSeen(left, work) {
  const seen = new AbortController()
  document.addEventListener('visibilitychange', () => seen.abort(), { signal: seen.signal })
  await work(AbortSignal.any([left, seen.signal]))
  seen.abort()
}
