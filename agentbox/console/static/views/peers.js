// The other boxes that this one talks to.

import { get, send } from '../api.js'
import { codeBlock } from '../code.js'
import { confirm, dialog, formDialog } from '../dialog.js'
import { h } from '../dom.js'
import { FieldError } from '../form.js'
import { fromArray, item, list } from '../list.js'
import {
  badge, button, callout, count, empty, facts, muted, pageHeader, section, table, when,
} from '../parts.js'

const STATES = {
  up: ['connected', 'good'],
  waiting: ['not answering', 'wait'],
  down: ['unreachable', 'bad'],
  off: ['not dialled', 'plain'],
}
const pathOf = alias => `v1/peers/${encodeURIComponent(alias)}`

export default async function peers({ peers, isOperator }) {
  const relays = await get('v1/mesh/relays')
  const actions = isOperator &&
    [button('This box’s card', showCard), button('Add a peer', add, 'primary')]
  const about = 'Other people’s boxes, with which your agents can share mail and work.'
  const none = 'To connect two boxes, each operator adds the other’s card.'
  const relayRow = relay => [relay.url, badge(...STATES[relay.state]), relay.last_error]
  return [
    pageHeader('Peers', { about, actions }),
    peers.some(peer => peer.state === 'off') && callout('wait',
      'This box dials no peer, so only those that dial it can be reached. To change that, run ',
      h('code', 'agentbox config set federation.mode client'), ' and restart it.'),
    await list({
      name: 'peers',
      load: fromArray(peers, ({ alias, agents, urls }) => `${alias} ${Object.keys(agents)} ${urls}`),
      id: peer => peer.operator,
      row: peer => card(peer, isOperator),
      cards: true,
      empty: empty(none, null, { title: 'No peers', icon: 'peers' }),
    }),
    relays.length > 0 &&
      section('Other relays', table(['Relay', 'State', 'Last error'], relays.map(relayRow))),
  ]
}

function card(peer, isOperator) {
  const { alias, state, agents, backlog, last_heard, round_trip_ms, last_error } = peer
  const isUp = state === 'up'
  return h('article.card', h('div.stack',
    item({
      title: [alias, ' ', badge(...STATES[state])],
      icon: 'peers',
      about: peer.urls.join(', '),
      aside: isOperator && button('Remove', () => remove(peer), 'destructive.small'),
    }),
    facts([
      ['Agents', Object.keys(agents).join(', ') || muted('none')],
      ['Last heard', last_heard ? when(last_heard) : muted('not yet')],
      isUp && round_trip_ms !== null && ['Round trip', `${Math.ceil(round_trip_ms)} ms`],
      backlog > 0 && ['Waiting for it', count(backlog, 'message')],
    ]),
    !isUp && last_error && callout('bad', last_error),
    !isUp && !last_heard && h('p.hint', 'Its operator must add this box’s card too.')))
}

async function showCard() {
  const signed = await get('v1/mesh/card')
  const isLoopback = url => /^(localhost|127\..*|\[::1\])$/.test(new URL(url).hostname)
  dialog('This box’s card', () => [
    h('p', 'Send it to the other operator. It holds this box’s addresses and public keys.'),
    JSON.parse(signed.content).relays.every(isLoopback) && callout('wait',
      'Its address works on this computer only, so this box must be the one that dials.'),
    codeBlock(JSON.stringify(signed), { label: 'Card', wrap: true }),
  ], { wide: true })
}

function add() {
  formDialog({
    title: 'Add a peer',
    key: 'new peer',
    fields: [
      { name: 'alias', label: 'What to call it', required: true, maxlength: 32, placeholder: 'bob',
        autocapitalize: 'none' },
      { name: 'card', label: 'Its card', type: 'textarea', required: true, rows: 6,
        spellcheck: 'false', hint: 'Its operator finds it under Peers, as “This box’s card”.' },
    ],
    submit: 'Add',
    async onsubmit({ alias, card }) {
      const added = await send('PUT', pathOf(alias), { card: parsed(card) })
      return `${added.alias} is a peer. Its operator must add this box’s card too.`
    },
  })
}

function parsed(card) {
  try {
    return JSON.parse(card.replace(/\s/g, '')) // A card has no white space; a mail program adds it.
  } catch {
    throw new FieldError('card', 'That is no card. Paste all of it, from { to }.')
  }
}

async function remove({ alias, backlog }) {
  const lost = backlog ? ` ${count(backlog, 'message')} for it will not be sent.` : ''
  const text = `It and its agents lose all access to this box.${lost}`
  if (!(await confirm({ title: `Remove ${alias}?`, text, action: 'Remove' }))) return
  await send('DELETE', pathOf(alias))
  return `${alias} is no longer a peer.`
}
