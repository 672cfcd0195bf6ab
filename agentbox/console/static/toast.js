// A few words on how an action went.

import { h } from './dom.js'

const SHOWN_MS = { good: 5000, bad: 10_000 }
const MOST_SHOWN = 3

// On a phone they hide the navigation, so the next touch clears them.
addEventListener('touchstart', () => document.getElementById('toasts').replaceChildren())

export function toast(text, tone = 'good') {
  const shelf = document.getElementById('toasts')
  const same = [...shelf.children].find(shown => shown.textContent === text)
  same?.remove()
  if (shelf.children.length >= MOST_SHOWN) shelf.firstChild.remove()
  const note = h(`p.toast.toast-${tone}`, text)
  shelf.append(note)
  // Opening it anew puts it above any dialog.
  shelf.hidePopover()
  shelf.showPopover()
  setTimeout(() => note.remove(), SHOWN_MS[tone])
}
