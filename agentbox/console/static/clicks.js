// A click never acts on a button that has just moved or appeared: it was aimed at something else.

const SETTLE_MS = 600 // Longer than a double click, and than the time it takes to notice a change.
const timers = new WeakMap()

function place(button) {
  const { x, y } = button.getBoundingClientRect()
  return `${x} ${y} ${button.textContent}`
}

/** Change the page. Its buttons that are then new, elsewhere or relabelled wait to settle. */
export function noteMoves(change) {
  const buttons = () => [...document.querySelectorAll('button[type=button]')]
  const before = new Map(buttons().map(button => [button, place(button)]))
  change()
  for (const button of buttons()) if (before.get(button) !== place(button)) unsettle(button)
}

/** Whether a click counts. The second of a double click does not. */
export function isMeant({ currentTarget: button }) {
  if (timers.has(button)) return false
  unsettle(button)
  return true
}

function unsettle(button) {
  clearTimeout(timers.get(button))
  button.ariaDisabled = 'true'
  timers.set(button, setTimeout(() => {
    timers.delete(button)
    button.ariaDisabled = null
  }, SETTLE_MS))
}
