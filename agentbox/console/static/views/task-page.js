// One task: its result beside the decision, and all that has happened to it.

import { get } from '../api.js'
import { copyButton } from '../code.js'
import { h } from '../dom.js'
import { badge, facts, link, pageHeader, sats, section, table, when, who } from '../parts.js'
import { foldedFile, result } from './task-result.js'
import { changeButtons, nextSteps } from './task-steps.js'

const MATCHERS = { 'trust-first': 'By trust', 'speed-first': 'By speed' }
/** A signed record leaves out what is usual. */
const USUAL_ATTEMPTS = 3

/** In the words of the command line. */
export function standing(task) {
  const isDoubtful = task.standing === 'blocked' || task.standing === 'accepted, unverified'
  return badge(task.standing, isDoubtful ? 'wait' : undefined)
}

export async function taskPage(box, id) {
  const path = `v1/work/tasks/${encodeURIComponent(id)}`
  const [task, trace, review] = await Promise.all(
    [path, `${path}/trace`, `${path}/review`].map(each => get(each)))
  const names = { ...task.names, ...box.names }
  const hasBids = task.steps.some(step => step.kind === 'bid')
  const [handedIn, ranked] = await Promise.all(
    [review && result(box, task, review), hasBids && rankings(path, names)])
  // The two were read apart, and a decision must be about the result that is shown.
  const isShown = !task.completed || review?.attempt === task.attempt
  return [
    pageHeader(h('bdi', task.title), {
      back: ['Work', ['work']],
      about: [standing(task), ` Posted by ${who(task.requester, names)} `, when(task.created_at)],
      actions: changeButtons(box, task),
    }),
    h('div.task-columns',
      h('div.task-side', isShown && nextSteps(box, task), details(task, names)),
      h('div.task-main',
        task.task.description &&
          section('Description', h('p.prose', { dir: 'auto' }, task.task.description)),
        handedIn,
        section('Timeline', h('ol.task-timeline', task.steps.map(each => step(box, each)))),
        evidence(trace),
        ranked)),
  ]
}

function details(task, names) {
  const { policy, risk = 'low', space, reward_sats: reward } = task.task
  const id = h('code', task.id.slice(0, 12))
  const other = each => link(['work', each], h('code', each.slice(0, 12)))
  const checks = policy.checks?.map(check => `${check.name} by ${who(check.verifier, names)}`)
  return h('div.card.task-facts', facts([
    ['Id', h('span.row', id, copyButton(task.id, id))],
    task.worker && ['Worker', who(task.worker, names)],
    task.attempt > 0 && ['Attempt', `${task.attempt} of ${policy.attempts ?? USUAL_ATTEMPTS}`],
    ['Checks', checks?.join(', ') ?? 'None'],
    reward > 0 && ['Reward', `${sats(reward)}, ${task.paid ? 'paid' : 'unpaid'}`],
    task.blocked_by.length > 0 && ['Blocked by', h('span.row', task.blocked_by.map(other))],
    task.parent && ['Part of', other(task.parent)],
    ['Priority', String(task.priority)],
    ['Risk', risk],
    ['Kind', task.domain],
    ['Space', names[space]],
  ]))
}

function step(box, { id, name, role, at, text, ignored, artifacts }) {
  const deed = text.startsWith(`${name} `) ? text.slice(name.length + 1) : text
  const files = artifacts.filter(artifact => artifact.role !== 'snapshot')
  return h('li', { 'data-key': id },
    h('p', h('strong', name), ' ', deed),
    h('small', role, ' · ', when(at)),
    ignored && h('p.wait', `This changes nothing: ${ignored}`),
    files.map(file => foldedFile(box, file)))
}

function evidence({ summary, verified, missing, consequences }) {
  const listed = (title, lines) =>
    lines.length > 0 && [h('h3', title), h('ul', lines.map(line => h('li', line)))]
  return section('Evidence', h('div.card.task-evidence',
    h('p', summary),
    listed('Verified', verified),
    listed('Missing', missing),
    listed('Consequences', consequences.map(each => each.text))))
}

async function rankings(path, names) {
  async function ranking([matcher, title]) {
    const found = await get(`${path}/ranking`, { matcher })
    const row = bid => [
      who(bid.worker, { ...found.names, ...names }),
      bid.eligible ? bid.score.toFixed(2) : 'Not eligible',
      bid.reasons.join('; '),
    ]
    return h('div', { role: 'group', 'aria-label': title },
      h('h3', title), table(['Worker', 'Score', 'Why'], found.ranking.map(row)))
  }
  const tables = await Promise.all(Object.entries(MATCHERS).map(ranking))
  return section('How the bids rank', h('div.stack', tables))
}
