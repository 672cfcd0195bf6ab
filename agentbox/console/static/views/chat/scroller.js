// The transcript's scrolling. It follows new text only while the reader is at the end.

import { noteMoves } from '../../clicks.js'
import { h } from '../../dom.js'
import { icon } from '../../icons.js'
import { recall, remember } from '../../router.js'

const NEAR_PX = 40

export function scroller(box, ...content) {
  const attributes = { role: 'log', tabindex: 0, 'aria-label': 'Conversation' }
  const down = { type: 'button', 'aria-label': 'Go to the end', 'data-harmless': true }
  return h('div.chat-body',
    h('div.chat-scroller', { ...attributes, onmount: element => watch(element, box) },
      h('div.chat-column', content)),
    h('div.chat-down', { 'data-keep': true, hidden: true },
      h('button.icon-only', { ...down, onclick: () => toTheEnd(box) }, icon('down'))))
}

export function toTheEnd({ state }) {
  state.follows = true
  state.scroller.scrollTop = state.scroller.scrollHeight
}

/** Before messages are added above or below: the one at this index is to stay where it is. */
export function keepPlace(state, at) {
  const element = [...state.scroller.querySelectorAll('.chat-column > .chat-message')].at(at)
  state.follows = false
  state.anchor = { element, top: element.getBoundingClientRect().top }
}

function watch(element, box) {
  const { state, signal } = box
  const fromTheEnd = () => element.scrollHeight - element.scrollTop - element.clientHeight
  state.scroller = element
  takePlace(element, state)

  let top = element.scrollTop
  function noteScroll() {
    // Text that arrives also moves the end away, so only a move upwards stops the following.
    if (fromTheEnd() < NEAR_PX && state.end === null) state.follows = true
    else if (element.scrollTop < top) state.follows = false
    top = element.scrollTop
    element.nextSibling.hidden = state.follows || fromTheEnd() < NEAR_PX
    if (!signal.aborted) remember('chat place', state.follows ? null : fromTheEnd())
  }

  function noteResize() {
    if (state.follows) noteMoves(() => toTheEnd(box))
    else element.nextSibling.hidden = fromTheEnd() < NEAR_PX
  }

  function returnToAnchor() {
    const { anchor } = state
    state.anchor = null
    if (anchor) element.scrollTop += anchor.element.getBoundingClientRect().top - anchor.top
  }

  // What is unfolded stays where it was clicked.
  element.addEventListener('click', event => {
    if (event.target.closest('summary')) state.follows = false
  })
  element.addEventListener('scroll', noteScroll, { passive: true })
  new MutationObserver(returnToAnchor).observe(element.firstChild, { childList: true })
  const observer = new ResizeObserver(noteResize)
  observer.observe(element)
  observer.observe(element.firstChild)
  signal.addEventListener('abort', () => observer.disconnect())
}

function takePlace(element, state) {
  const found = element.querySelector('.chat-found')
  const left = recall('chat place')
  state.follows = !found && left === null
  if (found) found.scrollIntoView({ block: 'center' })
  else element.scrollTop = element.scrollHeight - element.clientHeight - (left ?? 0)
}
