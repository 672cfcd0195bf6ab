// The concepts: a list to search, and one of them among its neighbours while agents work.

import { get } from '../api.js'
import { h, useStyles } from '../dom.js'
import { icon } from '../icons.js'
import { item, list } from '../list.js'
import { badge, button, count, empty, pageHeader, section, when, who } from '../parts.js'
import { recall, remember } from '../router.js'
import { addConcept, addLink, elevation, proposals } from './knowledge-actions.js'
import { conceptHref, graph, MOST_DRAWN, sentence } from './knowledge-graph.js'
import { latestActions, stage } from './knowledge-live.js'

await useStyles(new URL('knowledge.css', import.meta.url))

export const layout = 'wide'

const LIST_MEMORY = ['search concepts', 'list concepts']
/** What the list showed last, which stays as the user walks from concept to concept. */
const carried = {}

export default async function knowledge(box) {
  carryListOver(box.state)
  const { state, query } = box
  const [concepts, proposed] = await Promise.all([conceptList(box), proposals()])
  const id = query.concept ?? state.latest
  const near = id && (await get('v1/kg/neighbourhood', { id, limit: MOST_DRAWN }))
  const [about, links] = await Promise.all(
    [near && summary(box, near), near?.total > MOST_DRAWN && linkList(id, near.term)])
  const add = box.isOperator && button([icon('add'), 'New concept'], () => addConcept(), 'primary')
  const shape = query.concept ? 'has-choice' : !near && 'is-bare'
  return [
    pageHeader('Knowledge', {
      about: 'Concepts and their links, from you and your agents.',
      actions: add,
    }),
    h('div.kg-columns', { class: shape, onclick: noteList },
      h('div.kg-list', concepts),
      h('div.kg-main',
        about,
        stage(box, near ? graph(id, near) : nothingYet()),
        links && section('All its links', links),
        latestActions(box),
        proposed)),
  ]
}

function carryListOver(state) {
  for (const name of state.hasBegun ? [] : LIST_MEMORY) {
    if (recall(name) === null) remember(name, carried[name] ?? null)
  }
  state.hasBegun = true
}

function noteList() {
  for (const name of LIST_MEMORY) carried[name] = recall(name)
}

function conceptList({ state, query: address }) {
  async function load({ query, cursor, limit }) {
    const page = await get('v1/kg/search', { query, limit, after: cursor })
    state.latest ??= page.latest
    return { ...page, items: page.concepts }
  }
  function row({ id, term, definition }) {
    const isShown = id === (address.concept ?? state.latest)
    const shown = item({ title: h('bdi', term), about: definition, href: conceptHref(id) })
    return h('div', { class: isShown && 'kg-shown' }, shown)
  }
  return list({ name: 'concepts', load, id: concept => concept.id, row })
}

function nothingYet() {
  const text = 'Ask an agent to add what it learns to your knowledge graph, or start it yourself.'
  return empty(text, null, { title: 'No concepts yet', icon: 'knowledge' })
}

async function summary(box, { term, concept, total }) {
  const authors = concept?.authors.map(author => who(author, box.names)).join(', ')
  const edit = button('Edit', () => addConcept(concept))
  return h('div.kg-summary',
    h('a.back.kg-back', { href: '#/knowledge' }, icon('left'), 'All concepts'),
    h('div.row', { 'aria-live': 'polite' },
      h('h2', h('bdi', term)),
      concept && badge(concept.domain)),
    concept?.definition
      ? h('p.prose', { dir: 'auto' }, concept.definition)
      : h('p.muted', 'Nobody has described this yet.'),
    concept?.alt_terms.length > 0 && h('p.muted', `Also called ${concept.alt_terms.join(', ')}`),
    h('p', h('small', count(total, 'link'), authors && ` · by ${authors}`,
      concept?.modified && [' · changed ', when(concept.modified)])),
    box.isOperator && concept && h('div.row',
      isEditable(concept) && [edit, button('Add a link', () => addLink(concept))],
      await elevation(concept)))
}

/** The box writes a concept to a document of its own. One from elsewhere is edited there. */
const isEditable = ({ id }) => /\/kg\/[^/]+\/[^/]+\.ttl#it$/.test(id)

function linkList(id, term) {
  async function load({ query, cursor, limit }) {
    const page = await get('v1/kg/neighbourhood', { id, query, limit, after: cursor })
    return { ...page, items: page.links }
  }
  return list({
    name: 'links',
    load,
    id: link => `${link.is_outgoing} ${link.predicate} ${link.id}`,
    row: link =>
      item({ title: link.term, about: sentence(term, link), href: conceptHref(link.id) }),
  })
}
