// Messages that the box has not taken yet. Each is stored before it is sent, under an id that
// makes sending it again harmless, so neither a reload nor a cut connection loses or doubles one.

import { send } from '../../api.js'
import { h } from '../../dom.js'
import { readDraft, saveDraft } from '../../drafts.js'
import { onChange } from '../../live.js'
import { button, refresh } from '../../parts.js'
import { patch } from '../../patch.js'
import { putBack } from './composer.js'

const KEY = 'chat outbox'
const RETRY_MS = 3000
/** An order that has waited longer may no longer be wanted, so it goes only when asked. */
const FRESH_MS = 3_600_000

let isSending = false
let timer
let onPage = { name: null, unsent: [], known: new Set() }

const stored = () => readDraft(KEY) ?? []
const isDue = message => !message.refusal && Date.now() - message.at < FRESH_MS

export const waitingFor = name => stored().filter(message => message.name === name)

function change(id, changes) {
  saveDraft(KEY, stored().map(each => (each.id === id ? { ...each, ...changes } : each)))
}

function remove(id) {
  const left = stored().filter(each => each.id !== id)
  saveDraft(KEY, left.length > 0 && left)
}

/** Throws if the browser has no room to keep it. */
export function post(name, text, files = []) {
  const digits = [...crypto.getRandomValues(new Uint8Array(32))]
  const id = digits.map(byte => byte.toString(16).padStart(2, '0')).join('')
  saveDraft(KEY, [...stored(), { id, name, text, files, at: Date.now() }])
  if (!stored().some(message => message.id === id)) {
    throw new Error('This browser has no room to keep that message. Attach it as a file.')
  }
  redraw()
  sendAll()
}

async function sendAll() {
  if (isSending) return
  isSending = true
  clearTimeout(timer)
  try {
    for (let next; (next = stored().find(isDue)); ) await sendOne(next)
  } catch {
    timer = setTimeout(sendAll, RETRY_MS)
  }
  isSending = false
}

async function sendOne({ id, name, text, files }) {
  try {
    const attachments = files.map(file => file.id)
    await send('POST', `v1/agents/${name}/messages`, { key: id, text, attachments })
    remove(id)
    refresh()
  } catch (error) {
    const isRefused = error.status >= 400 && error.status < 500 && error.status !== 429
    change(id, isRefused ? { refusal: error.message } : { isDelayed: true })
    redraw()
    if (!isRefused) throw error
  }
}

/** `unsent` is from before the transcript was read, and `known` has the ids in that. */
export function unsentMessages(name, unsent, known) {
  const all = new Map([...unsent, ...waitingFor(name)].map(message => [message.id, message]))
  onPage = { name, unsent: [...all.values()], known }
  return h('div.chat-outbox', onPage.unsent.filter(each => !known.has(each.id)).map(bubble))
}

/** Without the box, which a redraw of the whole page needs. */
function redraw() {
  const live = document.querySelector('.chat-outbox')
  if (live) patch(live, unsentMessages(onPage.name, onPage.unsent, onPage.known))
}

function bubble(message) {
  const { id, text, files } = message
  return h('div.chat-message', { 'data-key': id },
    h('div.chat-question', h('p.chat-bubble', { dir: 'auto' },
      [text, ...files.map(file => `[${file.name}]`)].filter(Boolean).join('\n'))),
    h('p.chat-state', stateOf(message)))
}

function stateOf(message) {
  const { id, name, refusal, isDelayed } = message
  function sendNow() {
    change(id, { refusal: null, at: Date.now() })
    sendAll()
  }
  function edit() {
    remove(id)
    onPage.unsent = onPage.unsent.filter(each => each.id !== id)
    redraw()
    putBack(name, message)
  }
  // It may have arrived although no answer did, so it cannot be taken back while it is tried.
  if (isDue(message) && isDelayed) return 'Not sent yet. It goes once the box answers.'
  if (isDue(message)) return 'Sending…'
  return [
    h('span.bad', refusal ? `Not sent: ${refusal}` : 'Not sent: the box did not answer in time.'),
    button('Send again', sendNow, 'quiet.small'),
    button('Edit', edit, 'quiet.small'),
  ]
}

onChange(sendAll)
sendAll()
