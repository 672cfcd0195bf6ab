// What an agent did on the way: one line, which unfolds into its steps, and each into its details.

import { get } from '../../api.js'
import { codeBlock } from '../../code.js'
import { h, update } from '../../dom.js'
import { icon } from '../../icons.js'
import { count } from '../../parts.js'

const WORDS = new Map(Object.entries({
  kernel_exec: 'Ran code',
  memory_store: 'Stored a memory',
  memory_search: 'Searched its memory',
  notify: 'Sent you a notice',
  file_send: 'Sent a file',
  pod_read: 'Read from your pod',
  pod_write: 'Wrote to your pod',
  web_fetch: 'Read a web page',
  web_search: 'Searched the web',
  tool_search: 'Looked for a tool',
  skill_read: 'Read a skill',
}))
const NAMED = 3

const inWords = title => WORDS.get(title) ?? title

/** `add` and `settle` are for a running turn: a step has begun, and the last one has ended. */
export function steps(turn, known) {
  const titles = [...known]
  const line = h('span')
  const body = h('div.chat-step-list')
  const element = h('details.chat-steps', { ontoggle: load },
    h('summary', line, icon('right')), body)
  let isRunning = false
  let loads = 0

  function describe() {
    const names = [...new Set(titles.map(inWords))]
    const more = names.length > NAMED ? `, and ${names.length - NAMED} more` : ''
    const all = names.slice(0, NAMED).join(', ') + more
    line.textContent = isRunning ? inWords(titles.at(-1)) : all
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
  const detailed = new Set(kept.map(step => step.title))
  const bare = titles.filter(title => !detailed.has(title))
  return h('div.chat-step-list',
    total > kept.length && h('p', `${count(total - kept.length, 'earlier step')} not shown`),
    bare.map(title => h('p', inWords(title))),
    kept.map(step))
}

function step({ title, input, output }, at) {
  const first = input.split('\n').map(line => line.replace(/^\w+: ?/, '')).find(Boolean)
  const gist = !title.includes(first) && first
  const block = (label, text) =>
    h('div', { 'data-key': label, 'data-keep': true }, codeBlock(text, { label, wrap: true }))
  return h('details.chat-step', { 'data-key': at },
    h('summary', h('span', inWords(title), ' ', gist && h('code', gist)), icon('right')),
    input && block('Input', input),
    output !== null && block('Result', output || '(None was reported.)'))
}
