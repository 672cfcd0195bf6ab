// An agent's instructions and settings, and removing it.

import { get, send } from '../../api.js'
import { confirm } from '../../dialog.js'
import { h } from '../../dom.js'
import { form } from '../../form.js'
import { button, section } from '../../parts.js'
import { go } from '../../router.js'
import { changeAgent, hasRuntime, lines, pathOf } from './shared.js'

const EFFORTS = [['', 'As it chooses'], 'none', 'minimal', 'low', 'medium', 'high', 'xhigh']
const listField = (name, label, hint) => ({ name, label, hint, type: 'textarea', rows: 2 })

const FOR_ALL = [
  { name: 'instructions', label: 'Instructions', type: 'textarea', rows: 7,
    hint: 'It is given these before each conversation.' },
  listField('network', 'Sites that it may reach without asking',
    'One to a line: example.com, *.example.com, or “public” for all.'),
  { name: 'recall_tokens', label: 'Memory in each turn, in tokens', type: 'number', min: 0,
    max: 100_000, hint: 'With 0 it recalls nothing by itself.' },
]
const FOR_MODELS = [
  { name: 'reasoning_effort', label: 'Reasoning', type: 'select', options: EFFORTS },
  { name: 'fallback_model', label: 'Fallback model', placeholder: 'ollama:llama3.2',
    hint: 'It is asked when the first one fails.' },
  { name: 'context_tokens', label: 'Context window, in tokens', type: 'number', min: 1024,
    hint: 'Leave it empty, and the box finds it out.' },
]
const FOR_PROGRAMS = [
  listField('read_paths', 'Folders that it may read', 'Full paths, one to a line.'),
  listField('write_paths', 'Folders that it may change', 'Full paths, one to a line.'),
  { ...listField('env', 'Keys that it is given', 'The names of stored keys, one to a line.'),
    secret: true },
]

export default async function settings(_, agent) {
  const { name } = agent
  const present = (await get(pathOf(name))).settings
  const own = agent.runtime.startsWith('model ') ? FOR_MODELS : FOR_PROGRAMS
  const shown = value => (Array.isArray(value) ? value.join('\n') : value)
  const fields = [...FOR_ALL, ...(hasRuntime(agent) ? own : [])]
    .map(field => ({ ...field, value: shown(present[field.name]) }))

  async function onsubmit(values) {
    const changes = changesTo(present, values)
    if (!changes.length) return 'Nothing was changed.'
    await changeAgent(name, Object.fromEntries(changes))
    return 'Saved. It holds from the next message.'
  }

  const busy = agent.running > 0 && h('p.hint', 'Saving stops what it is doing now.')
  return [
    form({ key: `settings ${name}`, fields: [...fields, busy], onsubmit }),
    section('Remove this agent',
      h('p.muted', 'Its memories and files stay, and return if you add the same name again.'),
      button(`Remove ${name}`, () => remove(name), 'destructive')),
  ]
}

/** Only these are sent, so that what was changed elsewhere meanwhile stays. */
function changesTo(present, values) {
  function asStored([name, typed]) {
    if (Array.isArray(present[name])) return [name, lines(typed)]
    return [name, typed === '' && name !== 'instructions' ? null : typed]
  }
  const differs = ([name, value]) => JSON.stringify(value) !== JSON.stringify(present[name])
  return Object.entries(values).map(asStored).filter(differs)
}

async function remove(name) {
  const text = 'It stops at once, and loses its settings, servers, triggers and access.'
  if (!(await confirm({ title: `Remove ${name}?`, text, action: 'Remove' }))) return
  await send('DELETE', pathOf(name))
  go(['agents'], {}, { replace: true })
  return `${name} is removed.`
}
