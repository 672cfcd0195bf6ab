// Changing a page that someone is using.

import { noteMoves } from './clicks.js'
import { update } from './dom.js'

const AIMED_AT = 'a, button, input, select, textarea, summary, label, [data-row]'
let pointer = null

addEventListener('pointermove', event => {
  pointer = event.pointerType === 'mouse' ? [event.clientX, event.clientY] : null
})
document.documentElement.addEventListener('pointerleave', () => (pointer = null))

/**
 * Make `live` look like `fresh`, keeping the focus, and guarding the buttons that move.
 * With `steady`, the row or control under the pointer stays where it is.
 */
export function patch(live, fresh, { steady = false } = {}) {
  const focused = document.activeElement
  const around = ancestors(focused)
  const aimedAt = steady && pointer && document.elementFromPoint(...pointer)?.closest(AIMED_AT)
  const top = aimedAt?.getBoundingClientRect?.().top
  noteMoves(() => {
    update(live, fresh)
    if (aimedAt?.isConnected) putBack(aimedAt, top)
  })
  if (focused !== document.body && document.activeElement === document.body) refocus(around)
}

/** Take away the room that was added to keep something under the pointer. */
export function dropSlack() {
  document.body.style.removeProperty('--slack-above')
  document.body.style.removeProperty('min-height')
}

/** Scroll by as much as it has moved, and add room where the page is too short for that. */
function putBack(element, top) {
  const moved = () => element.getBoundingClientRect().top - top
  if (Math.abs(moved()) < 1 || !element.closest('main.page')) return
  const { style } = document.body
  const wanted = scrollY + moved()
  if (wanted < 0) {
    const slack = parseFloat(style.getPropertyValue('--slack-above')) || 0
    style.setProperty('--slack-above', `${slack - wanted}px`)
  } else {
    style.minHeight = `${wanted + innerHeight}px`
  }
  scrollBy(0, moved())
  element.addEventListener('pointerleave', closeGapAbove, { once: true })
}

function closeGapAbove() {
  noteMoves(() => document.body.style.removeProperty('--slack-above'))
}

function ancestors(element) {
  return element ? [element, ...ancestors(element.parentElement)] : []
}

/** If the focused control is gone, Tab goes on from what held it. No other button gets the keys. */
function refocus(around) {
  const nearest = around.find(element => element.isConnected)
  if (nearest.tabIndex < 0) nearest.tabIndex = -1
  nearest.focus({ preventScroll: true })
}
