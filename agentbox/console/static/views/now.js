// What needs the operator, and what has happened lately.

import { get, send } from '../api.js'
import { approvalCard } from '../approval.js'
import { isNew } from '../box.js'
import { confirm } from '../dialog.js'
import { h, useStyles } from '../dom.js'
import { fromArray, item, list, searched } from '../list.js'
import { badge, button, callout, empty, href, link, pageHeader, sats } from '../parts.js'
import { section, when } from '../parts.js'
import { lately, notices } from './now/news.js'
import { panels } from './now/panels.js'

await useStyles(new URL('now.css', import.meta.url))

const FEW = 10
const COVERS = {
  models: 'its daily budget',
  'unattended turns': 'its daily budget for work that nobody started',
  payments: 'its daily budget for payments',
}
const JOBS = {
  turn: 'Answering a message',
  'task-step': 'A step of a task',
  'copy-to-pod': 'Saving a copy in your pod',
  alert: 'Sending an alert',
  'end-conversation': 'Ending a conversation',
}

export default async function now(box) {
  const waiting = await get('v1/attention')
  const parts = await Promise.all([
    waiting.on_hold && onHold(box),
    box.approvals.length > 0 && approvals(box),
    waiting.decisions > 0 && decisions(waiting.decisions),
    waiting.failed_jobs > 0 && failedJobs(waiting.failed_jobs),
    waiting.budgets.length > 0 && budgets(waiting.budgets, box),
    waiting.count === 0 && box.approvals.length === 0 && (isNew(box) ? noModel() : allClear()),
    waiting.rules.length > 0 && rules(waiting.rules),
    panels(box),
    notices(),
    lately(box),
  ])
  return [pageHeader('Now'), parts]
}

function noModel() {
  const text = 'Until then, your agents only know commands such as /note.'
  return empty(text, link(['welcome'], 'Set up a model'), { title: 'Choose a model', icon: 'agents' })
}

function allClear() {
  const text = 'When an agent needs your approval, or a task your decision, it shows here.'
  return empty(text, link(['chat'], 'Go to Chat'), { title: 'Nothing needs you', icon: 'check' })
}

/** A short list has no search, unless something is typed in it. */
const shortList = (total, options) =>
  list({ limit: FEW, search: total > FEW || searched(options.name) !== '', ...options })

function onHold({ isOperator }) {
  const resume = () => send('POST', 'v1/system/resume').then(() => 'The box is at work again.')
  return callout('wait', h('h2', 'On hold after a restore'),
    h('p', 'Payments and messages wait, since the backup may list a device or a peer that you ',
      'have removed since. Look over Phones and Peers, and then resume.'),
    isOperator ? button('Resume', resume, 'primary') : h('p', 'A paired device cannot resume it.'))
}

async function approvals({ approvals: all }) {
  return section('Approvals', await shortList(all.length, {
    name: 'approvals',
    load: fromArray(all, ({ agent, title, details }) => JSON.stringify([agent, title, details])),
    id: asked => asked.request_event_id,
    row: approvalCard,
    cards: true,
  }))
}

const pageOf = (path, name) => async ({ query, cursor, limit }) => {
  const page = await get(path, { query, before: cursor, limit })
  return { ...page, items: page[name] }
}

async function decisions(total) {
  return section('Tasks that wait for you', await shortList(total, {
    name: 'tasks',
    load: pageOf('v1/work/waiting', 'tasks'),
    id: task => task.id,
    row: ({ id, title, why, since }) =>
      item({ title, about: why, href: href(['work', id]), icon: 'work', aside: when(since) }),
  }))
}

async function failedJobs(total) {
  return section('Failed jobs', await shortList(total, {
    name: 'jobs',
    load: pageOf('v1/attention/jobs', 'jobs'),
    id: job => job.id,
    row: failedJob,
  }))
}

function failedJob({ id, kind, error, created_at }) {
  const title = JOBS[kind] ?? `The job “${kind.replaceAll('-', ' ')}”`
  const retry = () => send('POST', `v1/jobs/${id}/retry`).then(() => 'Trying again.')
  async function drop() {
    const text = 'What it was to do will not be done.'
    if (!(await confirm({ title: 'Drop this job?', text, action: 'Drop' }))) return
    await send('DELETE', `v1/jobs/${id}`)
    return 'Dropped.'
  }
  return item({
    title,
    about: error,
    icon: 'warning',
    aside: [
      when(created_at),
      button('Retry', retry, 'secondary.small'),
      button('Drop', drop, 'quiet.small'),
    ],
  })
}

function budgets(all, { isOperator }) {
  const midnight = new Date().setUTCHours(24, 0, 0, 0) / 1000
  function row({ agent, covers, spent, limit, unit }) {
    const amount = unit === 'sats' ? sats : usd => `$${usd.toFixed(2)}`
    const isSpent = spent >= limit
    const place = unit === 'sats' ? ['spending'] : isOperator && ['agents', agent, 'usage']
    return item({
      title: `${agent ?? 'The box'} has ${isSpent ? 'used' : 'nearly used'} ${COVERS[covers]}`,
      about: [`${amount(spent)} of ${amount(limit)}. It starts afresh `, when(midnight), '.'],
      href: place && href(place),
      icon: 'spending',
      aside: badge(`${Math.floor((100 * spent) / (limit || spent))}%`, isSpent ? 'bad' : 'wait'),
    })
  }
  const id = ({ agent, covers }) => `${agent} ${covers}`
  const shown = shortList(all.length, { name: 'budgets', load: fromArray(all), id, row })
  return shown.then(rows => section('Budgets', rows))
}

async function rules(all) {
  function row({ agent, tool, reach, until }) {
    const path = `v1/agents/${agent}/rules?${new URLSearchParams({ tool })}`
    const end = () => send('DELETE', path).then(() => `${agent} will ask again.`)
    return item({
      title: `${agent} may ${reach}`,
      about: until && ['Ends ', when(until)],
      icon: 'key',
      aside: button('End now', end, 'secondary.small'),
    })
  }
  const id = ({ agent, tool }) => `${agent} ${tool}`
  return section('Allowed without asking',
    await shortList(all.length, { name: 'rules', load: fromArray(all), id, row }))
}
