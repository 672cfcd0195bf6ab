// Where a message is written. Its text and files are a draft until they go to the outbox.

import { upload } from '../../api.js'
import { h } from '../../dom.js'
import { readDraft, saveDraft } from '../../drafts.js'
import { icon } from '../../icons.js'
import { button, bytes, muted } from '../../parts.js'
import { patch } from '../../patch.js'
import { toast } from '../../toast.js'
import { isInChat, stop } from './messages.js'
import { post } from './outbox.js'
import { microphone } from './voice.js'

const MOST_FILES = 20
const MOST_ROWS = 10
const COMMANDS = {
  '/new': 'Start a new conversation',
  '/note': 'Keep a note in your pod',
  '/remind': 'Such as: /remind tomorrow 9am call mum',
  '/status': 'How the box is',
  '/usage': 'Tokens and cost of the last week',
  '/help': 'All commands',
}

/** Files that are on their way to the box, or failed to get there: {name, file, sent, error}. */
const uploads = new Set()

const keyOf = name => `chat ${name}`
const draftOf = name => readDraft(keyOf(name)) ?? { text: '', files: [] }
const uploadsFor = name => [...uploads].filter(each => each.name === name)
const formOf = name => document.querySelector(`form.chat-composer[data-key="${name}"]`)
const rowsFor = text => Math.min(text.split('\n').length, MOST_ROWS)

function changeDraft(name, changes) {
  const draft = { ...draftOf(name), ...changes }
  saveDraft(keyOf(name), (draft.text || draft.files.length) && draft)
  const form = formOf(name)
  if (!form) return
  if ('text' in changes && form.elements.text.value !== draft.text) {
    form.elements.text.value = draft.text
  }
  form.elements.text.rows = rowsFor(draft.text)
  patch(form.querySelector('.chat-extras'), extras(name, draft))
}

/** Return a message that was not sent to the field, after what is there. */
export function putBack(name, { text, files }) {
  const draft = draftOf(name)
  const joined = [draft.text, text].filter(Boolean).join('\n\n')
  changeDraft(name, { text: joined, files: [...draft.files, ...files] })
  formOf(name)?.elements.text.focus()
}

export function composer(name, { turns, hears }, onsent) {
  const draft = draftOf(name)
  const running = turns.filter(turn => turn.can_stop && isInChat(turn))
  const hasKeyboard = !matchMedia('(pointer: coarse)').matches // With no pointer, there are keys.

  function onsubmit(event) {
    event.preventDefault()
    submit(name, event.currentTarget).then(onsent, error => toast(error.message, 'bad'))
  }
  function onkeydown(event) {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing || !hasKeyboard) return
    event.preventDefault()
    event.currentTarget.form.requestSubmit()
  }
  function onpaste(event) {
    // A spreadsheet puts a picture of the cells beside their text.
    const { files, types } = event.clipboardData
    if (!files.length || (types.includes('text/html') && types.includes('text/plain'))) return
    event.preventDefault()
    attach(name, [...files])
  }
  function onchange({ currentTarget: picker }) {
    attach(name, [...picker.files])
    picker.value = ''
  }
  function onrecorded(note) {
    attach(name, [note])
    formOf(name)?.requestSubmit()
  }

  const pick = event => event.currentTarget.form.elements.files.click()
  const named = label => ({ 'aria-label': label, title: label })
  return h('form.chat-composer', { 'data-key': name, onsubmit },
    extras(name, draft),
    h('textarea', {
      name: 'text', value: draft.text, rows: rowsFor(draft.text), dir: 'auto',
      'aria-label': 'Message', placeholder: `Message ${name}`, autofocus: hasKeyboard,
      oninput: event => changeDraft(name, { text: event.target.value }), onkeydown, onpaste,
    }),
    h('div.chat-controls',
      h('input', { type: 'file', name: 'files', multiple: true, hidden: true, onchange }),
      h('button.quiet.icon-only',
        { type: 'button', 'data-harmless': true, onclick: pick, ...named('Attach files') },
        icon('attach')),
      microphone(hears, onrecorded),
      running.length > 0 && button([icon('stop'), 'Stop'], () => stop(running), 'secondary'),
      // A second click finds the field empty, so this needs no guard.
      h('button.primary.icon-only', { type: 'submit', 'data-harmless': true, ...named('Send') },
        icon('send'))))
}

async function submit(name, form) {
  await Promise.all(uploadsFor(name).map(each => each.sent))
  const failed = uploadsFor(name).find(each => each.error)
  if (failed) throw new Error(`${failed.file.name} was not uploaded. Retry it, or remove it.`)
  const text = form.elements.text.value.trim().toWellFormed()
  const { files } = draftOf(name)
  if (!text && !files.length) return
  post(name, text, files)
  form.elements.text.value = ''
  changeDraft(name, { text: '', files: [] })
}

/** The attributes of an element on which files may be dropped. */
export function dropZone(name) {
  const mark = isOver => event => {
    if (!event.dataTransfer.types.includes('Files')) return
    event.preventDefault()
    event.currentTarget.classList.toggle('chat-dropping', isOver)
    if (event.type === 'drop') attach(name, [...event.dataTransfer.files])
  }
  return { ondragover: mark(true), ondragleave: mark(false), ondrop: mark(false) }
}

function attach(name, files) {
  if (draftOf(name).files.length + uploadsFor(name).length + files.length > MOST_FILES) {
    return toast(`A message may have ${MOST_FILES} files. Send fewer, or one zip file.`, 'bad')
  }
  for (const file of files) start({ name, file })
}

function start(entry) {
  uploads.add(entry)
  Object.assign(entry, { error: null, leaving: new AbortController() })
  entry.sent = transfer(entry)
  changeDraft(entry.name, {})
}

async function transfer(entry) {
  const { name, file, leaving } = entry
  const path = `v1/agents/${name}/files?${new URLSearchParams({ filename: file.name })}`
  try {
    const kept = await (await upload('POST', path, file, { signal: leaving.signal })).json()
    if (uploads.delete(entry)) changeDraft(name, { files: [...draftOf(name).files, kept] })
  } catch (error) {
    entry.error = error.message
    changeDraft(name, {})
  }
}

function extras(name, { text, files }) {
  const without = file => ({ files: draftOf(name).files.filter(each => each.id !== file.id) })
  const kept = file => chip(file, muted(bytes(file.size)), () => changeDraft(name, without(file)))
  function underWay(entry) {
    function remove() {
      uploads.delete(entry)
      entry.leaving.abort()
      changeDraft(name, {})
    }
    const retry = button('Retry', () => start(entry), 'quiet.small')
    const state = entry.error ? [h('span.bad', entry.error), retry] : muted('Uploading…')
    return chip(entry.file, state, remove)
  }
  return h('div.chat-extras',
    suggestions(name, text), files.map(kept), uploadsFor(name).map(underWay))
}

function chip(file, state, onclick) {
  const remove = { type: 'button', 'aria-label': `Remove ${file.name}`, onclick }
  return h('span.chat-chip', { 'data-key': file.id ?? file.name },
    icon('file'), h('bdi', file.name), state, h('button.quiet.small', remove, icon('close')))
}

function suggestions(name, text) {
  const fitting = Object.keys(COMMANDS).filter(each => text && each.startsWith(text.toLowerCase()))
  function suggestion(command) {
    function onclick() {
      changeDraft(name, { text: `${command} ` })
      formOf(name).elements.text.focus()
    }
    const attributes = { type: 'button', 'data-key': command, 'data-harmless': true, onclick }
    return h('button.chat-command.quiet.small', attributes, h('code', command), COMMANDS[command])
  }
  return fitting.map(suggestion)
}
