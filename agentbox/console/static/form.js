// The one form. Its draft outlives a reload, its errors show in place, and it is sent only once.

import { whileBusy } from './clicks.js'
import { forgetTyping, h } from './dom.js'
import { readDraft, saveDraft } from './drafts.js'
import { patch } from './patch.js'
import { refresh } from './router.js'
import { toast } from './toast.js'

const NEVER_STORED = new Set(['password', 'file'])

/** Throw this from `onsubmit` to mark one field. */
export class FieldError extends Error {
  constructor(field, message) {
    super(message)
    this.field = field
  }
}

/**
 * form({
 *   key: 'new task',   // Names its draft.
 *   fields: [{name, label, type, value, hint, options, …}],   // Or a function of the values.
 *   submit: 'Post', destructive: false,
 *   onsubmit: async (values, {id}) => 'A toast',   // `id` is the `key` for the box's request.
 *   actions,   // More buttons.
 * })
 *
 * Types: those of <input>, and textarea, select, radio and checkboxes, whose `options` are
 * [value, label, hint] or plain values. Any other property, such as `required`, is an attribute.
 * A field with `secret: true` is kept out of the draft, as a password is.
 * An element among the fields is shown as it is.
 */
export function form(options) {
  const { key, submit = 'Save', destructive, actions } = options
  const draft = readDraft(key)?.values ?? {}
  const fields = fieldsOf(options, draft)
  // It is the same for each try of a draft, also in a tab where that stays after another sent it.
  let id = readDraft(key)?.id
  const draftId = () => (id = readDraft(key)?.id ?? id ?? crypto.randomUUID())

  function oninput({ currentTarget: element, target }) {
    const field = fields.find(each => each.name === target.name)
    target.ariaInvalid = null
    if (!field || field.secret || NEVER_STORED.has(field.type)) return
    const values = { ...readDraft(key)?.values, [field.name]: valueOf(element, field) }
    saveDraft(key, { id: draftId(), values })
    if (typeof options.fields === 'function') patch(element, form(options))
  }

  function onsubmit(event) {
    event.preventDefault()
    const element = event.currentTarget
    const button = element.querySelector('[type=submit]')
    if (!button.ariaBusy) whileBusy(button, () => hand(element, fields, options, draftId()))
  }

  const shown = field => (field instanceof Node ? field : labelled(key, field, draft[field.name]))
  return h('form.form', { 'data-key': key, oninput, onsubmit },
    fields.map(shown),
    h('p.form-error', { role: 'alert', 'data-keep': true }),
    h('div.form-actions',
      h(destructive ? 'button.danger' : 'button.primary', { type: 'submit' }, submit),
      actions))
}

function fieldsOf({ fields }, draft) {
  if (typeof fields !== 'function') return fields.filter(Boolean)
  const named = fields(draft).filter(field => field?.name)
  const defaults = Object.fromEntries(named.map(field => [field.name, startingValue(field)]))
  return fields({ ...defaults, ...draft }).filter(Boolean)
}

async function hand(element, fields, options, id) {
  const { key, onsubmit } = options
  const problem = element.querySelector('.form-error')
  const named = fields.filter(field => !(field instanceof Node))
  const values = Object.fromEntries(named.map(field => [field.name, valueOf(element, field)]))
  saveDraft(key, { ...readDraft(key), id })
  problem.textContent = ''
  try {
    const said = await onsubmit(values, { id })
    if (typeof said === 'string') toast(said)
  } catch (error) {
    problem.textContent = error.message
    // The box's own refusals of a value start with the field's name.
    const control = element.elements.namedItem(error.field ?? error.message.split(' ')[0])
    if (control instanceof Element) {
      control.ariaInvalid = 'true'
      control.focus()
    }
    return
  }
  saveDraft(key, null)
  patch(element, form(options))
  for (const control of element.elements) forgetTyping(control)
  refresh()
}

function valueOf(element, { name, type, multiple }) {
  const controls = [...element.elements].filter(control => control.name === name)
  const ticked = controls.filter(control => control.checked).map(control => control.value)
  const [control] = controls
  if (type === 'checkboxes') return ticked
  if (type === 'radio') return ticked[0] ?? null
  if (type === 'checkbox') return control.checked
  if (type === 'file') return multiple ? [...control.files] : (control.files[0] ?? null)
  if (type === 'number') return control.value === '' ? null : control.valueAsNumber
  return type === 'textarea' ? control.value : control.value.trim()
}

function startingValue({ type, value, options }) {
  return value ?? (type === 'select' ? choice(options[0] ?? '').value : undefined)
}

function choice(option) {
  const [value, label = value, hint] = [option].flat()
  return { value: String(value), label, hint }
}

function labelled(key, field, typed) {
  const { name, label, hint, type = 'text', options, value: _, secret, ...attributes } = field
  const value = typed === undefined ? startingValue(field) : typed
  const id = encodeURIComponent(`${key}-${name}`)
  const help = hint && h('p.hint', { id: `${id}-hint` }, hint)
  const shared = { name, 'aria-describedby': hint && `${id}-hint`, ...attributes }
  if (type === 'checkbox') {
    const control = h('input', { type, ...shared, checked: Boolean(value) })
    return h('div.field', { 'data-key': name }, h('label.tick', control, label), help)
  }
  if (type === 'radio' || type === 'checkboxes') {
    const ticks = options.map(option => tick(type, shared, choice(option), value))
    return h('fieldset.field', { 'data-key': name }, h('legend', label), help, ticks)
  }
  return h('div.field', { 'data-key': name },
    h('label', { for: id }, label), control(type, { id, ...shared, value }, options), help)
}

function tick(type, attributes, { value, label, hint }, chosen) {
  const checked = [chosen].flat().map(String).includes(value)
  const kind = type === 'radio' ? 'radio' : 'checkbox'
  return h('label.tick', { 'data-key': value },
    h('input', { type: kind, ...attributes, value, checked }),
    h('span', label, hint && h('span.hint', hint)))
}

function control(type, attributes, options) {
  if (type === 'textarea') return h('textarea', { rows: 4, ...attributes })
  if (type !== 'select') return h('input', { type, autocomplete: 'off', ...attributes })
  const option = ({ value, label }) => h('option', { value, 'data-key': value }, label)
  return h('select', attributes, options.map(choice).map(option))
}
