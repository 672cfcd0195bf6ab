// Adding to the graph, and proposing a concept to the host's shared ontology.

import { get, send } from '../api.js'
import { formDialog } from '../dialog.js'
import { h } from '../dom.js'
import { leadOn } from '../leading.js'
import { item, list } from '../list.js'
import { badge, button, link, section } from '../parts.js'
import { conceptHref } from './knowledge-graph.js'

const PROPOSALS = 'v1/kg-elevation/search'
const STATES = {
  pending: 'Waits for your approval',
  approved: 'Approved, and on its way',
  sent: 'Sent to the host',
}

/** Or change the definition of one that is there. */
export function addConcept(old) {
  async function onsubmit({ term = old.term, definition, domain = old.domain }) {
    // An empty field must not wipe the definition of a concept that turns out to exist.
    const order = { term, domain: domain || undefined, definition: definition || (old && '') }
    const open = leadOn()
    const { concept } = await send('POST', 'v1/kg/concepts', order)
    open(conceptHref(concept.id))
    return `Saved ${concept.term}.`
  }
  return formDialog({
    title: old ? `Edit ${old.term}` : 'New concept',
    key: `concept ${old?.id ?? ''}`,
    fields: [
      !old && { name: 'term', label: 'Term', required: true, maxlength: 200 },
      { name: 'definition', label: 'Definition', type: 'textarea', value: old?.definition },
      !old && { name: 'domain', label: 'Field', value: 'personal', maxlength: 60 },
    ],
    onsubmit,
  })
}

export function addLink({ id, term, domain }) {
  async function onsubmit({ relation, target }) {
    const { concepts } = await get('v1/kg/search', { query: target })
    const named = concepts.filter(each => each.term.toLowerCase() === target.toLowerCase())
    const known = named.find(each => each.domain === domain) ?? named[0]
    const links = [{ relation, target: known?.id ?? target }]
    await send('POST', 'v1/kg/concepts', { term, domain, links })
    return 'Linked.'
  }
  return formDialog({
    title: `Link ${term}`,
    key: `link ${id}`,
    fields: [
      {
        name: 'relation', label: 'Relation', value: 'related', required: true,
        hint: 'Such as broader, part of or causes.',
      },
      { name: 'target', label: 'To', required: true, hint: 'Another term, or a web address.' },
    ],
    submit: 'Link',
    onsubmit,
  })
}

export async function elevation({ term, domain, definition }) {
  const [{ proposals: alike }, host] =
    await Promise.all([get(PROPOSALS, { query: term }), get('v1/host')])
  const isThis = one => one.term === term && one.domain === domain && one.definition === definition
  const { state } = alike.find(isThis) ?? {}
  if (STATES[state]) {
    return h('span.muted', state === 'pending' ? link(['now'], STATES[state]) : STATES[state])
  }
  if (!host.url) return null
  async function propose() {
    await send('POST', 'v1/kg-elevation/proposals', { term, domain })
    return 'Proposed. Nothing is sent until you approve it.'
  }
  return button('Propose to the host', propose)
}

export async function proposals() {
  let isNeeded
  async function load({ query, cursor, limit }) {
    const page = await get(PROPOSALS, { query, limit, before: cursor })
    isNeeded = page.total > 0 || query !== ''
    return { ...page, items: page.proposals }
  }
  const rows = await list({
    name: 'proposals',
    load,
    id: one => one.proposal_urn,
    row: one => item({ title: one.term, about: one.answer, aside: badge(one.state) }),
    limit: 10,
  })
  return isNeeded && section('Proposed to the host', rows)
}
