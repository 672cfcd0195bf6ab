// What an agent remembers: looking through it, correcting it and deleting it.

import { get, request, send, withQuery } from '../../api.js'
import { confirm, formDialog } from '../../dialog.js'
import { h } from '../../dom.js'
import { FieldError } from '../../form.js'
import { fromArray, item, list } from '../../list.js'
import { badge, button, callout, empty, hex, when } from '../../parts.js'

const BEST_MATCHES = 100
const PROFILE = '/notes/profile.md'
const LOST = {
  memory: 'It is no longer recalled.',
  note: 'The note is deleted from your pod, for every agent.',
  message: 'The message and its answer are deleted from the conversation.',
}

export default async function memories({ status }, { name }) {
  let remark

  async function load({ query, cursor = 0, limit }) {
    if (query) return search(query, cursor, limit)
    const asked = { agent: name, skip: cursor, limit }
    const { results, total, incomplete } = await get('v1/remembered', asked)
    remark = incomplete
    return { items: results, total, next: cursor + limit < total ? cursor + limit : null }
  }

  async function search(query, cursor, limit) {
    const order = { agent: name, query, limit: BEST_MATCHES }
    const { results, incomplete } = await send('POST', 'v1/remembered/search', order)
    const isCut = results.length === BEST_MATCHES
    remark = incomplete ?? (isCut && `These are the best ${BEST_MATCHES}. Add a word.`)
    // A long note may match in several places.
    const bestOfEach = [...Map.groupBy(results, identity).values()].map(([best]) => best)
    return fromArray(bestOfEach)({ query: '', cursor, limit })
  }

  const none = `Tell ${name} something worth keeping, and it shows here.`
  const found = await list({
    name: 'memories',
    one: 'memory',
    load,
    id: identity,
    row: each => row(name, each),
    tools: button('Your profile', () => editProfile(status.operator), 'primary'),
    empty: empty(none, null, { title: 'No memories', icon: 'knowledge' }),
  })
  return [found, remark && callout('plain', remark)]
}

const identity = ({ namespace, key }) => [namespace, key].filter(Boolean).join(' ')
const asText = value => (typeof value === 'string' ? value : JSON.stringify(value, null, 2))

function row(agent, memory) {
  const { key, kind, value, date, namespace, speaker } = memory
  const which = { agent, key, namespace }
  const said = speaker === 'operator' ? 'You said' : `${agent} said`
  const place = namespace?.startsWith('guest:') ? 'of a guest' : namespace
  const mark = kind === 'note' ? kind : place !== 'default' && place
  return item({
    title: [kind === 'message' ? said : key, ' ', mark && badge(mark, 'plain')],
    about: h('span.clamped', { dir: 'auto' }, asText(value).slice(0, 600)),
    aside: [
      date && when(date),
      kind !== 'message' && button('Open', () => open(which), 'secondary.small'),
      button('Delete', () => forget(which, memory), 'destructive.small'),
    ],
  })
}

async function open(which) {
  const { value } = await get('v1/remembered/whole', which)
  const isText = typeof value === 'string'
  formDialog({
    title: which.key,
    wide: true,
    key: `memory ${which.agent} ${identity(which)}`,
    fields: [{ name: 'text', label: isText ? 'What it remembers' : 'What it remembers, as JSON',
      type: 'textarea', rows: 12, required: true, dir: 'auto', value: asText(value) }],
    async onsubmit({ text }) {
      await send('PUT', 'v1/remembered', { ...which, value: isText ? text : parsed(text) })
      return 'It is corrected.'
    },
  })
}

async function editProfile(operator) {
  const url = `pods/${hex(operator)}${PROFILE}`
  const value = await request('GET', url).then(found => found.text(), error => {
    if (error.status !== 404) throw error
    return ''
  })
  formDialog({
    title: 'Your profile',
    wide: true,
    key: 'profile',
    fields: [{ name: 'text', label: 'What your agents should always know', type: 'textarea',
      rows: 8, required: true, dir: 'auto', value,
      placeholder: 'I am Ada. I live in Lisbon, and I cycle to work.',
      hint: 'Every agent gets up to 2,000 characters of this with each of your messages.' }],
    async onsubmit({ text }) {
      await request('PUT', url, new Blob([text], { type: 'text/markdown' }))
      return 'Your profile is saved.'
    },
  })
}

function parsed(text) {
  try {
    return JSON.parse(text)
  } catch (error) {
    throw new FieldError('text', `That is not JSON: ${error.message}`)
  }
}

async function forget(which, { kind, value }) {
  const text = [h('p.clamped', asText(value).slice(0, 600)), h('p', LOST[kind])]
  if (!(await confirm({ title: `Delete this ${kind}?`, text, action: 'Delete' }))) return
  await send('DELETE', withQuery('v1/remembered', which))
  return `The ${kind} is deleted.`
}
