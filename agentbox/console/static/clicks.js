// A click never acts on a button that has just moved or appeared: it was aimed at something else.
// This holds for every <button> without `data-harmless`.

const SETTLE_MS = 600 // Longer than a double click, and than the time it takes to notice a change.
const GUARDED = 'button:not([data-harmless])'
const FINGER_PX = 20
const timers = new WeakMap()
const justPressed = new WeakSet()
let lastClick = null

addEventListener('click', refuseUnmeant, true)

/** Change the page. Its buttons that are then new, elsewhere or relabelled wait to settle. */
export function noteMoves(change) {
  const buttons = () => [...document.querySelectorAll(GUARDED)]
  const before = new Map(buttons().map(button => [button, place(button)]))
  change()
  const moved = buttons().filter(button => before.get(button) !== place(button))
  moved.forEach(unsettle)
}

/** The button takes no click until the work is done. */
export async function whileBusy(button, work) {
  button.ariaBusy = 'true'
  showState(button)
  try {
    return await work()
  } finally {
    button.ariaBusy = null
    showState(button)
  }
}

function refuseUnmeant(event) {
  const button = event.target.closest?.(GUARDED)
  if (!button) return isEcho(event) && refuse(event)
  // The focus stays on a button that moves, so a key cannot hit the wrong one.
  const byKeyboard = event.isTrusted && event.detail === 0
  const tooSoon = byKeyboard ? justPressed.has(button) : timers.has(button) || event.detail > 1
  if (tooSoon || button.ariaBusy) return refuse(event)
  lastClick = byKeyboard ? null : event
  // Enter in a field clicks the form's button, and a form sees to its own repeats.
  if (!(byKeyboard && button.type === 'submit')) justPressed.add(button)
  unsettle(button)
}

/** The second half of a double tap on a button, which falls on a link once the button has gone. */
function isEcho({ detail, timeStamp, clientX, clientY }) {
  if (!lastClick || detail === 0 || timeStamp - lastClick.timeStamp > SETTLE_MS) return false
  return Math.hypot(clientX - lastClick.clientX, clientY - lastClick.clientY) < FINGER_PX
}

function refuse(event) {
  event.preventDefault()
  event.stopImmediatePropagation()
}

function place(button) {
  const { x, y } = button.getBoundingClientRect()
  return `${Math.round(x)} ${Math.round(y)} ${button.textContent} ${button.ariaLabel}`
}

function unsettle(button) {
  clearTimeout(timers.get(button))
  timers.set(button, setTimeout(settle, SETTLE_MS, button))
  showState(button)
}

function settle(button) {
  timers.delete(button)
  justPressed.delete(button)
  showState(button)
}

function showState(button) {
  button.ariaDisabled = timers.has(button) || button.ariaBusy ? 'true' : null
}
