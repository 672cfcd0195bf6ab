// What an agent did on the way: one line, which unfolds into its steps, and each into its details.

import { get } from '../../api.js'
import { codeBlock } from '../../code.js'
import { h, update } from '../../dom.js'
import { icon } from '../../icons.js'
import { count } from '../../parts.js'

/** Each verb as a step that runs, and as one that is done. */
const VERBS = {
  run: ['Running', 'Ran'],
  store: ['Storing', 'Stored'],
  search: ['Searching', 'Searched'],
  send: ['Sending', 'Sent'],
  read: ['Reading', 'Read'],
  write: ['Writing', 'Wrote'],
  look: ['Looking', 'Looked'],
  use: ['Using', 'Used'],
}
const DEEDS = new Map(Object.entries({
  kernel_exec: ['run', 'code'],
  memory_store: ['store', 'a memory'],
  memory_search: ['search', 'its memory'],
  notify: ['send', 'you a notice'],
  file_send: ['send', 'a file'],
  pod_read: ['read', 'from your pod'],
  pod_write: ['write', 'to your pod'],
  web_fetch: ['read', 'a web page'],
  web_search: ['search', 'the web'],
  tool_search: ['look', 'for a tool'],
  skill_read: ['read', 'a skill'],
}))
const UNDONE = /^(Failed|Denied|Stopped): /
const NAMED = 3

/** A coding agent's titles are in words already. */
function deedOf(tool) {
  const [, server, name] = tool.match(/^([\w-]+?)__([\w-]+)$/) ?? []
  return server ? ['use', `${name} on ${server}`] : DEEDS.get(tool)
}

function inWords(title, { isRunning = false } = {}) {
  const [verb, object] = deedOf(title.replace(UNDONE, '')) ?? []
  if (!verb) return title
  const [running, done] = VERBS[verb]
  if (title.startsWith('Failed: ')) return `Could not ${verb} ${object}`
  if (title.startsWith('Denied: ')) return `Was not allowed to ${verb} ${object}`
  if (title.startsWith('Stopped: ')) return `Did not finish ${running.toLowerCase()} ${object}`
  return `${isRunning ? running : done} ${object}`
}

/** `add` and `settle` are for a running turn: a step has begun, and the last one has ended. */
export function steps(turn, known) {
  const titles = [...known]
  const isLive = known.length === 0
  const line = h('span')
  const body = h('div.chat-step-list')
  const element = h('details.chat-steps', { ontoggle: load },
    h('summary', line, icon('right')), body)
  let isRunning = false
  let loads = 0

  /** Whether a step worked is known only from the turn's record. */
  const progress = () =>
    (isRunning ? inWords(titles.at(-1), { isRunning }) : count(titles.length, 'step'))

  function describe() {
    const names = [...new Set(titles.map(title => inWords(title)))]
    const more = names.length > NAMED ? ` · ${names.length - NAMED} more` : ''
    const all = names.slice(0, NAMED).join(' · ') + more
    line.textContent = isLive ? progress() : all
    element.hidden = titles.length === 0
  }

  async function load() {
    if (!element.open) return
    const mine = ++loads
    const kept = await get(`v1/tasks/${turn}/steps`).catch(() => ({ steps: [], total: 0 }))
    if (mine === loads) update(body, stepList(kept, titles))
  }

  function change(running) {
    isRunning = running
    describe()
    load()
  }

  describe()
  return {
    element,
    add: title => titles.push(title) && change(true),
    settle: () => isRunning && change(false),
  }
}

function stepList({ steps: kept, total }, titles) {
  const detailed = new Set(kept.flatMap(({ title }) => [title, title.replace(UNDONE, '')]))
  const bare = titles.filter(title => !detailed.has(title))
  return h('div.chat-step-list',
    total > kept.length && h('p', `${count(total - kept.length, 'earlier step')} not shown`),
    bare.map(title => h('p', inWords(title))),
    kept.map(step))
}

function step({ title, input, output }, at) {
  const first = input.split('\n').map(line => line.replace(/^\w+: ?/, '')).find(Boolean)
  const gist = !title.includes(first) && first
  const words = inWords(title, { isRunning: output === null })
  const block = (label, text) =>
    h('div', { 'data-key': label, 'data-keep': true }, codeBlock(text, { label, wrap: true }))
  return h('details.chat-step', { 'data-key': at },
    h('summary', h('span', words, ' ', gist && h('code', gist)), icon('right')),
    input && block('Input', input),
    output !== null && block('Result', output || '(None was reported.)'))
}
