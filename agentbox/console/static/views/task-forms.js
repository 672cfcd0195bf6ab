// The dialogs that post a task and change one.

import { get, send, upload } from '../api.js'
import { formDialog } from '../dialog.js'
import { h } from '../dom.js'
import { FieldError } from '../form.js'
import { leadOn } from '../leading.js'
import { hex, href } from '../parts.js'

const PRIORITIES = ['0, the most urgent', '1, high', '2, usual', '3, low', 4, 5, 6, 7, 8, 9]
  .map((label, value) => [value, String(label)])
const [ANY_AGENT, NOBODY] = ['any agent', 'nobody']
const MOST_FILES = 7

/** Send a change, and follow the task if another has taken its place. */
export async function change(method, task, suffix, body) {
  const open = leadOn()
  const after = await send(method, `v1/work/tasks/${task.id}${suffix}`, body).catch(error => {
    error.message = error.message.split(' You can run:')[0] // The page shows those as buttons.
    throw error
  })
  if (after.id !== task.id) open(href(['work', after.id]))
}

/** With `like`, it starts from that task's files and checks. */
export async function postTask(box, like) {
  const [checks, used] = await Promise.all([get('v1/work/checks'), get('v1/work/snapshots')])
  const own = like?.task.artifacts.find(artifact => artifact.role === 'snapshot')
  const snapshots = own ? [{ snapshot: own, title: like.title, at: like.created_at }] : used

  async function onsubmit(values, { id }) {
    const { title, description, worker, files, reward, approval } = values
    const chosen = snapshots.find(({ snapshot }) => snapshot.sha256 === values.snapshot)
    const open = leadOn()
    const posted = await send('POST', 'v1/work/tasks', {
      title,
      description,
      priority: Number(values.priority ?? 2),
      artifacts: [...(await uploaded(files, 'file')), ...(chosen ? [chosen.snapshot] : [])],
      checks: values.checks,
      reward_sats: reward ?? 0,
      human_approval: approval || undefined,
      ...offerTo(worker, Boolean(files.length || chosen || reward)),
      ...(like && { space: like.task.space, domain: like.task.domain }),
      key: id,
    }, { slow: true })
    open(href(['work', posted.id]))
    return 'Posted.'
  }

  const workers = [[ANY_AGENT, 'Any agent that can'], ...workersOf(box), [NOBODY, 'Nobody yet']]
  const fields = ({ snapshot = own?.sha256, more }) => [
    ...wording({}),
    { name: 'worker', label: 'Who does it', type: 'select', options: workers },
    snapshotField(snapshots, own),
    snapshot && checksField(checks, like),
    { name: 'files', label: 'Files to go with it', type: 'file', multiple: true },
    { name: 'more', label: 'More options', type: 'checkbox' },
    ...(more ? terms({}) : []),
  ]
  const key = `new task ${own?.sha256 ?? ''}`
  return formDialog({ title: 'New task', key, fields, submit: 'Post', onsubmit })
}

/** A task with files or a reward is offered unless it is held. Any other is a plain to-do. */
function offerTo(worker, isWork) {
  if (worker === NOBODY) return isWork ? { offer: false } : {}
  return worker === ANY_AGENT ? { offer: true } : { workers: [worker] }
}

function workersOf({ status, peers }) {
  const ofPeer = ({ alias, agents }) =>
    Object.entries(agents).map(([name, key]) => [key, `${alias}/${name}`])
  const own = Object.entries(status.agents).map(([name, did]) => [hex(did), name])
  return [...own, ...peers.flatMap(ofPeer)]
}

function wording({ title, description }) {
  return [
    { name: 'title', label: 'Title', value: title, required: true, maxlength: 500 },
    { name: 'description', label: 'Description', type: 'textarea', value: description },
  ]
}

function terms({ priority = 2, reward_sats: reward = 0, policy = {} }) {
  return [
    { name: 'priority', label: 'Priority', type: 'select', options: PRIORITIES, value: priority },
    { name: 'reward', label: 'Reward, in sats', type: 'number', min: 0, value: reward },
    {
      name: 'approval', type: 'checkbox', value: Boolean(policy.human_approval),
      label: 'Ask me before it is accepted, even if its checks pass',
    },
  ]
}

function snapshotField(snapshots, own) {
  const choice = ({ snapshot, title, at }) =>
    [snapshot.sha256, `As for “${title}”, ${new Date(at * 1000).toLocaleDateString()}`]
  return snapshots.length > 0 && {
    name: 'snapshot', label: 'Code to work on', type: 'select', value: own?.sha256,
    options: [['', 'None'], ...snapshots.map(choice)],
    hint: ['An earlier task’s files, as they were then. For today’s files, run ',
      h('code', 'agentbox task post TITLE --repo .')],
  }
}

function checksField(checks, like) {
  const before = (like?.task.policy.checks ?? []).map(check => check.name)
  const options = Object.entries(checks)
    .map(([name, { command }]) => [name, name, command?.join(' ')])
  return options.length > 0 &&
    { name: 'checks', label: 'Checks it must pass', type: 'checkboxes', options, value: before }
}

async function uploaded(files, role) {
  if (files.length > MOST_FILES) {
    throw new FieldError('files', `Choose at most ${MOST_FILES} files, or one zip file.`)
  }
  const artifacts = []
  for (const file of files) {
    const stored = await (await upload('POST', 'v1/work/artifacts', file)).json()
    artifacts.push({ ...stored, name: file.name, role })
  }
  return artifacts
}

export function editTask(task) {
  const body = task.task
  async function onsubmit({ title, description, priority, reward, approval }) {
    const differing = (fresh, old) => (fresh === old ? undefined : fresh)
    await change('PATCH', task, '', {
      title: differing(title, task.title),
      description: differing(description, body.description ?? ''),
      priority: differing(Number(priority), task.priority),
      reward_sats: differing(reward ?? 0, body.reward_sats ?? 0),
      human_approval: differing(approval, Boolean(body.policy.human_approval)),
    })
    return 'Saved.'
  }
  return formDialog({
    title: 'Edit the task',
    text: 'A new reward or approval posts it again, under a new id.',
    key: `edit task ${task.id}`,
    fields: [...wording(body), ...terms(body)],
    onsubmit,
  })
}

export function reassign(box, task) {
  const isHeld = task.status === 'assigned'
  async function onsubmit({ worker }) {
    if (isHeld) await change('PATCH', task, '', { workers: [worker], restart: true })
    else await change('POST', task, '/assignment', { worker })
    return 'Assigned.'
  }
  const options = workersOf(box).filter(([key]) => key !== task.worker)
  return formDialog({
    title: isHeld ? 'Give it to someone else' : 'Assign the task',
    text: isHeld && 'The attempt under way is given up, and the task starts again under a new id.',
    key: `assign task ${task.id}`,
    fields: [{ name: 'worker', label: 'Worker', type: 'select', options, required: true }],
    submit: isHeld ? 'Reassign' : 'Assign',
    onsubmit,
  })
}

export function askWhy(task, title, { text, label = 'Why? (optional)', submit, done }, decide) {
  return formDialog({
    title,
    text,
    key: `${title} ${task.id}`,
    fields: [{ name: 'reason', label, type: 'textarea', maxlength: 4000 }],
    submit,
    onsubmit: ({ reason }) => decide(reason).then(() => done),
  })
}

export function handIn(task, isPatch) {
  async function onsubmit({ text, files }) {
    const artifacts = await uploaded(files, isPatch ? 'patch' : 'file')
    await change('POST', task, '/result', { text, artifacts })
    return 'Handed in.'
  }
  const label = isPatch ? 'The patch, from git diff --binary' : 'Files'
  return formDialog({
    title: 'Hand in the result',
    key: `hand in ${task.id}`,
    fields: [
      { name: 'files', label, type: 'file', multiple: true, required: true },
      { name: 'text', label: 'What you did (optional)', type: 'textarea' },
    ],
    submit: 'Hand in',
    onsubmit,
  })
}
