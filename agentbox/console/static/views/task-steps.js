// What the operator can do next in a task. The box names each step as a command, for every
// interface alike, and this gives it a button.

import { send } from '../api.js'
import { copyButton } from '../code.js'
import { confirm } from '../dialog.js'
import { h } from '../dom.js'
import { icon } from '../icons.js'
import { button, link, sats } from '../parts.js'
import { askWhy, change, editTask, handIn, postTask, reassign } from './task-forms.js'

const ENDED = ['accepted', 'closed', 'cancelled']
/** The page itself shows what these commands print. */
const SHOWN_HERE = /^agentbox (task (get|wait) |approvals$|trace )/
const APPROVAL = /^(agentbox approve|agentbox deny|\/approve) (\S+)$/
const DEVICE_NOTE = 'A paired device cannot take this step. Use the box’s own computer.'

export function changeButtons(box, task) {
  if (!box.isOperator) return null
  const canEdit = !ENDED.includes(task.status) && task.next.some(isCancelling)
  const snapshot = task.task.artifacts?.find(artifact => artifact.role === 'snapshot')
  const canReassign = canEdit && ['open', 'assigned'].includes(task.status)
  const assign = task.worker ? 'Reassign' : 'Assign'
  return [
    snapshot && button('New task on these files', () => postTask(box, task)),
    canReassign && button(assign, () => reassign(box, task), 'secondary', { 'data-key': assign }),
    canEdit && button([icon('edit'), 'Edit'], () => editTask(task)),
  ]
}

const isCancelling = ({ command }) => command.startsWith('agentbox task cancel ')

export function nextSteps(box, task) {
  const steps = task.next.filter(step => !SHOWN_HERE.test(step.command))
  const waiting = task.waiting_for.length > 0 &&
    `Waiting for ${task.waiting_for.join('; ').replace(/(by|from) operator\b(?!@)/g, '$1 you')}.`
  if (!steps.length && !waiting) return null
  const goesOn = task.next[0]?.command.startsWith('agentbox task wait ')
  const drawn = steps.map((step, at) => drawStep(box, task, step, at === 0 && !goesOn))
  return h('section.card.task-next', { 'aria-label': 'Next steps' },
    h('h2', goesOn ? 'Under way' : 'Next steps'),
    (task.stalled || waiting) && h('p.muted', task.stalled || waiting),
    drawn,
    drawn.includes(null) && h('p.muted', DEVICE_NOTE))
}

function drawStep(box, task, step, isLikeliest) {
  const key = { 'data-key': `${step.command} ${task.attempt}` }
  const [, verb, options] = step.command.match(/^agentbox task (\w+) \w+ ?(.*)/) ?? []
  const route = elsewhere(task, step)
  if (route) return h('p', key, link(route, step.does.replace(/ `.*/, '')))
  const approval = approvalStep(box, task, step)
  const action = approval ?? (verb ? taskStep(box, task, verb, options, step) : boxStep(step))
  if (!action) return h('div', key, typed(step))
  if (!approval && !box.isOperator) return null
  const style = isLikeliest ? 'primary' : (action.style ?? 'secondary')
  return h('div', key,
    button(action.label, action.run, style),
    action.hint && h('p.hint', action.hint))
}

/** The page for a step about something that this one does not show. Nothing is decided unseen. */
function elsewhere(task, { command, does }) {
  const [, blocker] = does.match(/^For (\w+), its blocker/) ?? []
  const [, other = task.id] = command.match(/^agentbox task \w+ (\w+)/) ?? []
  if (blocker || !task.id.startsWith(other)) return ['work', blocker ?? other]
  if (ENDED.includes(task.status) && APPROVAL.test(command)) return ['now'] // It is a payment.
  if (command.startsWith('agentbox agent add ')) return ['agents']
}

/** A step that needs the user's own files, or their phone. */
function typed({ command, does }) {
  const shown = h('code', command)
  const where = command.startsWith('/') ? '' : ' In a terminal:'
  return [h('p.hint', does + where), h('div.task-command', shown, copyButton(command, shown))]
}

function approvalStep(box, task, { command }) {
  const [, verb, code] = command.match(APPROVAL) ?? []
  if (!verb || (verb === '/approve' && box.isOperator)) return null
  const decide = (outcome, reasoning) =>
    send('POST', `v1/approvals/${code}/decide`, { outcome, reasoning })
  if (verb === 'agentbox deny') return sendBack(task, reason => decide('reject', reason))
  return accept(task, () => decide('approve'))
}

function accept(task, decide) {
  const reward = task.task.reward_sats
  async function run() {
    const text = `This pays ${sats(reward ?? 0)}.`
    const question = { title: 'Accept and pay?', text, action: 'Pay', destructive: false }
    if (reward && !(await confirm(question))) return
    await decide()
    return 'Accepted.'
  }
  return { label: 'Accept', run, hint: reward && `Pays ${sats(reward)}.` }
}

function sendBack(task, decide) {
  const words = { label: 'What must change?', submit: 'Send back', done: 'Sent back.' }
  return { label: 'Send back', run: () => askWhy(task, 'Send it back', words, decide) }
}

function taskStep(box, task, verb, options, { does }) {
  if (/--(repo|as)\b/.test(options)) return null
  const post = (what, body) => change('POST', task, `/${what}`, body)
  const rule = ruling => reason => post('decision', { ruling, reason, attempt: task.attempt })
  const ending = (label, title, ruling, done) => ({
    label,
    run: () => askWhy(task, title, { text: does, submit: label, done }, rule(ruling)),
  })
  const label = does.replace(/\.$/, '')
  switch (verb) {
    case 'accept':
      return accept(task, rule('accept'))
    case 'rework':
      if (task.completed) return sendBack(task, rule('rework'))
      return ending('Take it back', 'Take the task back?', 'rework', 'Taken back.')
    case 'close':
      if (task.completed || task.status === 'exhausted') {
        return ending('Close without accepting', 'Close the task?', 'close', 'Closed.')
      }
      return { label, run: () => rule('close')().then(() => 'Marked as done.') }
    case 'cancel':
      return { ...ending('Cancel task', 'Call it off?', 'cancel', 'Cancelled.'), style: 'quiet' }
    case 'retry':
      return { label: 'Try again', hint: does, run: () => post('retry', {}) }
    case 'assign':
      return { label, run: () => post('assignment', { worker: options || undefined }) }
    case 'bid':
      return { label, run: () => post('bids', {}) }
    case 'submit':
      return { label, run: () => handIn(task, options.includes('--patch')) }
    case 'edit':
      return { label, run: () => change('PATCH', task, '', editsIn(options)) }
  }
}

function editsIn(options) {
  const checks = [...options.matchAll(/--check (\S+)/g)].map(([, check]) => check)
  return {
    ...(options.includes('--unblock') && { blocked_by: [] }),
    ...(options.includes('--risk low') && { risk: 'low' }),
    ...(options.includes('--needs') && { capabilities: [] }),
    ...(options.includes('--restart') && { restart: true }),
    ...(checks.length > 0 && { checks }),
  }
}

function boxStep({ command, does }) {
  const name = encodeURIComponent(command.split(' ').at(-1))
  const requests = [
    [/^agentbox resume$/, 'POST', 'v1/system/resume'],
    [/^agentbox agent resume /, 'POST', `v1/agents/${name}/resume`],
    [/^agentbox space join /, 'PUT', `v1/work/spaces/${name}/membership`],
  ]
  const [, method, path] = requests.find(([pattern]) => pattern.test(command)) ?? []
  return method && { label: does.replace(/\.$/, ''), run: () => send(method, path, {}) }
}
