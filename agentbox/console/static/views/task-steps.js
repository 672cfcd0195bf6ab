// What the operator can do next in a task. The box names the steps, and this gives each a button.

import { send } from '../api.js'
import { copyButton } from '../code.js'
import { confirm } from '../dialog.js'
import { h } from '../dom.js'
import { icon } from '../icons.js'
import { button, link, sats } from '../parts.js'
import { askWhy, change, editTask, handIn, postTask, reassign } from './task-forms.js'

const ENDED = ['accepted', 'closed', 'cancelled']
const APPROVALS = ['approve', 'approve-by-device', 'deny']
const DEVICE_NOTE = 'A paired device cannot take this step. Use the box’s own computer.'
const OTHER_STEPS_NOTE = 'For the other steps, use the box’s own computer.'

const snapshotOf = ({ task }) => task.artifacts?.find(artifact => artifact.role === 'snapshot')

export function changeButtons(box, task) {
  if (!box.isOperator) return null
  const canEdit = !ENDED.includes(task.status) && task.next.some(step => step.kind === 'cancel')
  const canReassign = canEdit && ['open', 'assigned'].includes(task.status)
  const assign = task.worker ? 'Reassign' : 'Assign'
  return [
    snapshotOf(task) && button('New task on these files', () => postTask(box, task)),
    canReassign && button(assign, () => reassign(box, task), 'secondary', { 'data-key': assign }),
    canEdit && button([icon('edit'), 'Edit'], () => editTask(task)),
  ]
}

export function nextSteps(box, task) {
  const steps = task.next.filter(step => !isShownHere(task, step))
  const waiting = task.waiting_for.length > 0 &&
    `Waiting for ${task.waiting_for.join('; ').replace(/(by|from) operator\b(?!@)/g, '$1 you')}.`
  if (!steps.length && !waiting) return null
  const goesOn = task.next[0]?.kind === 'wait'
  const drawn = steps.map((step, at) => drawStep(box, task, step, at === 0 && !goesOn))
  return h('section.card.task-next', { 'aria-label': 'Next steps' },
    h('h2', goesOn ? 'Under way' : 'Next steps'),
    (task.stalled || waiting) && h('p.muted', task.stalled || waiting),
    drawn,
    drawn.includes(null) && h('p.muted', drawn.some(Boolean) ? OTHER_STEPS_NOTE : DEVICE_NOTE))
}

const isForAnother = (task, step) => Boolean(step.task) && step.task !== task.id

/** The page itself shows what these steps print. */
const isShownHere = (task, step) =>
  ['wait', 'look'].includes(step.kind) && !isForAnother(task, step)

function drawStep(box, task, step, isLikeliest) {
  const key = { 'data-key': `${step.command} ${task.attempt}` }
  const away = linkElsewhere(task, step)
  if (away) return h('p', key, away)
  const approval = approvalStep(box, task, step)
  const action = approval ?? taskStep(task, step) ?? boxStep(step)
  if (!action) return h('div', key, typed(step))
  if (!approval && !box.isOperator) return null
  const style = isLikeliest ? 'primary' : (action.style ?? 'secondary')
  return h('div', key,
    button(action.label, action.run, style),
    action.hint && h('p.hint', action.hint))
}

/** For a step about something that this page does not show. Nothing is decided unseen. */
function linkElsewhere(task, step) {
  if (isForAnother(task, step)) return link(['work', step.task], step.does)
  const isPayment = ENDED.includes(task.status) && APPROVALS.includes(step.kind)
  if (isPayment) return link(['now'], step.does)
  if (step.kind === 'add-agent') return link(['agents'], 'Add a worker.')
}

/** A step that needs the user's own files, or their phone. */
function typed({ command, does, kind }) {
  const shown = h('code', command)
  const where = kind === 'approve-by-device' ? '' : ' In a terminal:'
  return [h('p.hint', does + where), h('div.task-command', shown, copyButton(command, shown))]
}

function approvalStep(box, task, { kind, name: code }) {
  if (!APPROVALS.includes(kind) || (kind === 'approve-by-device' && box.isOperator)) return null
  const decide = (outcome, reasoning) =>
    send('POST', `v1/approvals/${code}/decide`, { outcome, reasoning })
  if (kind === 'deny') return sendBack(task, reason => decide('reject', reason))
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

function taskStep(task, { kind, does, fields }) {
  const post = (what, body) => change('POST', task, `/${what}`, body)
  const rule = ruling => reason => post('decision', { ruling, reason, attempt: task.attempt })
  const ending = (label, title, ruling, done) => ({
    label,
    run: () => askWhy(task, title, { text: does, submit: label, done }, rule(ruling)),
  })
  const label = does.replace(/\.$/, '')
  switch (kind) {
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
      return { label, run: () => post('assignment', fields) }
    case 'bid':
      return { label, run: () => post('bids', {}) }
    case 'submit':
      return { label, run: () => handIn(task, Boolean(snapshotOf(task))) }
    case 'edit':
      return { label, run: () => change('PATCH', task, '', fields) }
  }
}

function boxStep({ kind, does, name }) {
  const requests = {
    resume: ['POST', 'v1/system/resume'],
    'resume-agent': ['POST', `v1/agents/${encodeURIComponent(name)}/resume`],
    'join-space': ['PUT', `v1/work/spaces/${encodeURIComponent(name)}/membership`],
  }
  const [method, path] = requests[kind] ?? []
  return method && { label: does.replace(/\.$/, ''), run: () => send(method, path, {}) }
}
