// The board of tasks, and who takes part in them.

import { get } from '../api.js'
import { h, useStyles } from '../dom.js'
import { icon } from '../icons.js'
import { fromArray, item, list, searchBox, searched } from '../list.js'
import { badge, button, count, empty, href, number, pageHeader, tabs, when, who } from '../parts.js'
import { recall, refresh, remember } from '../router.js'
import { postTask } from './task-forms.js'
import { standing, taskPage } from './task-page.js'

await useStyles(new URL('work.css', import.meta.url))

export const layout = 'wide'

const COLUMNS = {
  'Open': ['open'],
  'In progress': ['assigned', 'failed'],
  'In review': ['completed', 'verified'],
  'Done': ['accepted', 'closed', 'cancelled'],
}
/** Nothing happens to these until the operator steps in. */
const STUCK = ['exhausted', 'conflict']
const CARDS_IN_A_COLUMN = 20

export default async function work(box, id) {
  if (id) return taskPage(box, id)
  const isBoard = box.query.tab !== 'participants'
  return [
    pageHeader('Work', {
      about: !box.isOperator &&
        'A paired device can follow tasks and answer approvals, but cannot post or change them.',
      actions: postButton(box),
    }),
    tabs('Work', isBoard ? 'Board' : 'Participants',
      [['Board', ['work']], ['Participants', ['work'], { query: { tab: 'participants' } }]]),
    await (isBoard ? board(box) : participants()),
  ]
}

function postButton(box, label = 'New task') {
  return box.isOperator && button([icon('add'), label], () => postTask(box), 'primary')
}

async function board(box) {
  const query = searched('tasks')
  const [stuck, ...columns] = await Promise.all([
    group(box, 'Stuck', STUCK, { query, limit: 5, row: stuckRow }),
    ...Object.entries(COLUMNS).map(([title, statuses]) =>
      group(box, title, statuses, { query, cards: true })),
  ])
  const total = columns.reduce((sum, column) => sum + column.total, stuck.total)
  if (!total && !query) {
    const text = 'Describe a piece of work, and an agent takes it up. You decide on the result.'
    return empty(text, postButton(box, 'Post the first'), { title: 'No tasks yet', icon: 'work' })
  }
  const filled = columns.filter(column => column.total)
  const chosen = filled.find(({ title }) => title === recall('column')) ?? filled[0]
  return [
    h('div.list-tools', searchBox('tasks'),
      h('span.list-count', { role: 'status' }, count(total, 'task'))),
    stuck.total > 0 && h('div.work-stuck', heading(stuck), stuck.tasks),
    !total && empty(`No tasks match “${query}”. Try fewer words.`),
    chosen && h('div.work-switch', columns.map(column => switchTo(column, chosen))),
    chosen && h('div.work-board', columns.map(column =>
      h('div.work-column', { 'data-key': column.title, class: column === chosen && 'is-chosen' },
        heading(column), column.total ? column.tasks : h('p.work-none', 'None')))),
  ]
}

async function group(box, title, statuses, options) {
  let total
  async function load({ query, cursor, limit }) {
    const status = statuses.join(',')
    const page = await get('v1/work/search', { query, status, limit, before: cursor })
    total = page.total
    return { ...page, items: page.tasks }
  }
  const name = `tasks ${title.toLowerCase()}`
  const row = task => card(box, task)
  const id = task => task.id
  const tasks = await list({ name, load, id, row, limit: CARDS_IN_A_COLUMN, ...options })
  return { title, total, tasks }
}

const heading = ({ title, total }) => h('h2', title, ' ', h('span.tally', number(total)))

/** A narrow screen shows one column at a time. */
function switchTo(column, chosen) {
  function onclick() {
    remember('column', column.title)
    refresh()
  }
  const state = { 'aria-pressed': String(column === chosen), disabled: !column.total }
  return h('button', { type: 'button', 'data-harmless': true, onclick, ...state },
    h('strong', number(column.total)), ' ', column.title)
}

function card({ names }, task) {
  return h('a.card.work-card', { href: href(['work', task.id]) },
    h('bdi.work-title', task.title),
    h('span.row',
      standing(task),
      task.paid && badge('paid'),
      task.priority < 2 && badge(`P${task.priority}`, 'wait')),
    h('small', task.worker && `${who(task.worker, names)} · `, when(task.updated_at)))
}

function stuckRow(task) {
  const aside = [standing(task), when(task.updated_at)]
  return item({ title: h('bdi', task.title), href: href(['work', task.id]), aside })
}

async function participants() {
  const all = await get('v1/work/participants')
  const domains = ({ capabilities }) => Object.keys(capabilities.worker ?? {}).join(', ')
  return list({
    name: 'participants',
    load: fromArray(all, one => [one.name, ...one.roles, domains(one)].join(' ')),
    id: one => one.key,
    columns: ['Name', 'Roles', 'Kinds of work', 'Where'],
    row: one => [one.name, one.roles.join(', '), domains(one), one.local ? 'This box' : 'A peer'],
    empty: empty('Those who assign, do and check work appear here with the first task.'),
  })
}
