// The code that agents have run, and what they have kept from it.

import { get } from '../api.js'
import { chooser } from '../chooser.js'
import { codeBlock } from '../code.js'
import { h, useStyles } from '../dom.js'
import { item, list } from '../list.js'
import { capital } from '../navigation.js'
import { badge, count, empty, pageHeader, tabs, when, who } from '../parts.js'
import { drawnOnce } from './agents/shared.js'
import { cellCard, cellPage } from './code/cell.js'

await useStyles(new URL('code/code.css', import.meta.url))

const LISTS = { cells, skills, lessons }

export default async function code(box, page, id) {
  if (page === 'cells' && id) return cellPage(box, id)
  const shown = Object.hasOwn(LISTS, page) ? page : 'cells'
  const choices = Object.keys(LISTS).map(name => [capital(name), ['code', name]])
  return [
    pageHeader('Code', { about: 'What your agents ran in their sandbox, and what they learned.' }),
    tabs('Kinds of record', capital(shown), choices),
    await LISTS[shown](box),
  ]
}

function loader(path, name, filters) {
  return async ({ query, cursor, limit }) => {
    const page = await get(path, { ...filters, query, before: cursor, limit })
    return { ...page, items: page[name] }
  }
}

function cells({ query, status }) {
  const { agent = '', failed = '' } = query
  const here = { route: ['code', 'cells'], query }
  const agents = Object.keys(status.agents).map(name => [name, name])
  const none = agent || failed
    ? empty('No cell fits these choices.')
    : empty('Ask an agent to work something out or to draw a chart, and its code shows here.', null,
      { title: 'No code has run yet', icon: 'code' })
  return list({
    name: 'cells',
    load: loader('v1/cells', 'cells', { agent, failed }),
    id: cell => cell.id,
    row: cellCard,
    cards: true,
    limit: 20,
    tools: [
      chooser(here, 'Run by', 'agent', agent, [['', 'Anyone'], ['operator', 'You'], ...agents]),
      chooser(here, 'Outcome', 'failed', failed, [['', 'Any outcome'], ['true', 'Failed']]),
    ],
    empty: none,
  })
}

function skills({ names }) {
  const row = skill => h('article.card',
    item({
      title: [h('code', skill.name), ' ', badge(`version ${skill.version}`)],
      about: skill.embed_text,
      aside: [`${who(skill.owner_did, names)} · ${count(skill.usage_count, 'use')} · verified`,
        when(skill.verified_at)],
    }),
    h('details.cell-source', h('summary', 'Source'),
      drawnOnce(skill.skill_urn, () => codeBlock(skill.body_python, { language: 'python' }))))
  return list({
    name: 'skills',
    load: loader('v1/learned/skills', 'skills'),
    id: skill => skill.skill_urn,
    row,
    cards: true,
    limit: 20,
    empty: empty('An agent can keep a function for later, once its examples pass.', null,
      { title: 'No skills', icon: 'code' }),
  })
}

function lessons({ names }) {
  const row = lesson => item({
    title: lesson.rule,
    about: [who(lesson.owner_did, names), ' · ', when(lesson.created_at),
      lesson.error && !lesson.rule.includes(lesson.error) && h('code.clamped', lesson.error)],
    aside: badge(lesson.active ? `${Math.round(100 * lesson.confidence)}% sure` : 'retired'),
  })
  return list({
    name: 'lessons',
    load: loader('v1/learned/lessons', 'lessons'),
    id: lesson => lesson.lesson_urn,
    row,
    empty: empty('When an agent repairs a cell that failed, the lesson shows here.', null,
      { title: 'No lessons', icon: 'knowledge' }),
  })
}
