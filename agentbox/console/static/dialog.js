// Dialogs, and the one confirmation.

import { noteMoves } from './clicks.js'
import { h, mount } from './dom.js'
import { saveDraft } from './drafts.js'
import { form } from './form.js'
import { icon } from './icons.js'

/**
 * Show `content(close)` above the page. Gives what `close` is called with, or undefined after
 * Escape or a move to another page. Redraws of the page leave it alone.
 */
export function dialog(title, content, { wide = false } = {}) {
  return new Promise(resolve => {
    const open = new AbortController()
    function close(result) {
      open.abort()
      noteMoves(() => {
        element.close()
        element.remove()
      })
      resolve(result)
    }
    const dismiss = () => close()
    const cross = { type: 'button', 'aria-label': 'Close', onclick: dismiss }
    const element = h('dialog', { class: wide && 'wide', 'aria-label': title, onclose: dismiss },
      h('h2', title),
      content(close),
      h('button.quiet.icon-only.dialog-close', cross, icon('close')))
    addEventListener('hashchange', dismiss, { signal: open.signal })
    noteMoves(() => {
      document.body.append(element)
      element.showModal()
    })
    mount(element)
  })
}

/** Whether the user agrees. `action` is the button's verb, such as 'Remove'. */
export async function confirm({ title, text, action, destructive = true }) {
  const agreed = await dialog(title, close => [
    h('div.dialog-text', text),
    h('div.form-actions',
      h(destructive ? 'button.danger' : 'button.primary',
        { type: 'button', onclick: () => close(true) }, action),
      cancel(close, { autofocus: true })),
  ])
  return agreed === true
}

/** A `form` in a dialog. Gives whether it was sent. Cancel drops its draft, and Escape keeps it. */
export async function formDialog({ title, text, wide, ...options }) {
  function content(close) {
    async function onsubmit(values, attempt) {
      const said = await options.onsubmit(values, attempt)
      close(true)
      return said
    }
    function discard() {
      saveDraft(options.key, null)
      close()
    }
    const actions = [options.actions, cancel(discard)]
    return [text && h('div.dialog-text', text), form({ ...options, onsubmit, actions })]
  }
  return (await dialog(title, content, { wide })) === true
}

function cancel(close, attributes) {
  return h('button.secondary', { type: 'button', onclick: () => close(), ...attributes }, 'Cancel')
}
