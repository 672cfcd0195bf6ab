import { get } from '../api.js'
import { h } from '../dom.js'
import { badge, empty, href, muted, section, table, when, who } from '../parts.js'
import task from './task.js'

const COLUMNS = {
  'Open': ['open'],
  'In progress': ['assigned', 'failed', 'conflict', 'exhausted'],
  'In review': ['completed', 'verified'],
  'Done': ['accepted', 'closed', 'cancelled'],
}

export default async function work(box, id, matcher) {
  if (id) return task(box, id, matcher)
  const [tasks, participants] = await Promise.all([get('v1/work/tasks', { limit: 200 }), get('v1/work/participants')])
  const names = { ...Object.fromEntries(participants.map(each => [each.key, each.name])), ...box.names }
  const roles = [...new Set(participants.flatMap(each => each.roles))]
  const holders = role => participants.filter(each => each.roles.includes(role)).map(each => who(each.key, names)).join(', ')
  return [
    h('h1', 'Work'),
    section('Board', tasks.length
      ? h('div.board', Object.entries(COLUMNS).map(([title, states]) => column(title, tasks.filter(each => states.includes(each.status)), names)))
      : empty('No task has been posted.', 'agentbox task post "Fix the date parser" --repo . --check pytest')),
    section('Participants', roles.length ? table(['Role', 'Held by'], roles.map(role => [role, holders(role)]))
      : empty('Roles appear with the first task.')),
  ]
}

const column = (title, tasks, names) =>
  h('div', h('h3', title, ' ', muted(tasks.length)), tasks.map(each =>
    h('a.card', { href: href(['work', each.id]) }, h('strong', each.title),
      h('p', badge(each.status), ' ', each.paid && badge('paid')),
      h('small', each.worker && `${who(each.worker, names)} · `, when(each.updated_at)))))
