// One MCP server, and the forms that add and change one.

import { get, send } from '../../api.js'
import { confirm, formDialog } from '../../dialog.js'
import { h } from '../../dom.js'
import { FieldError } from '../../form.js'
import { item } from '../../list.js'
import { badge, button, count, facts } from '../../parts.js'
import { changeAgent, commandLine, lines, pathOf, problem } from './shared.js'

const PATHS = 'Full paths, one to a line.'
const LISTS = [
  { name: 'network', label: 'May reach', hint: 'Hosts, one to a line.', isForPrograms: true },
  { name: 'read_paths', label: 'May read', hint: PATHS, isForPrograms: true },
  { name: 'write_paths', label: 'May change', hint: PATHS, isForPrograms: true },
  { name: 'only_tools', label: 'Only these tools', hint: 'One to a line. Leave it empty for all.' },
  { name: 'hidden_tools', label: 'Hidden tools', hint: 'One to a line; * stands for any text.' },
]

/** `problems` holds, by name, what each server's last test on this page found. */
export function serverCard(agent, server, problems) {
  const { name, settings, tools } = server

  async function test() {
    const found = await send('POST', pathOf(agent, 'mcp', name, 'check'), {}, { slow: true })
    problems[name] = found.problem
    if (!found.problem) return `${name} works, and has ${count(found.tools.length, 'tool')}.`
  }

  const reach = LISTS.filter(each => settings[each.name]?.length)
  return h('article.card.server',
    item({
      title: [name, ' ', stateBadge(server, problems[name])],
      about: h('code', settings.url ?? commandLine(settings.command)),
      aside: [
        button('Test', test, 'secondary.small'),
        button('Change', () => change(agent, server), 'secondary.small'),
        button('Remove', () => remove(agent, name), 'destructive.small'),
      ],
    }),
    h('div', { role: 'status' }, problems[name] && problem(problems[name])),
    reach.length > 0 && facts(reach.map(each => [each.label, settings[each.name].join(', ')])),
    tools &&
      h('details', h('summary', count(tools.length, 'tool')), h('ul.rows', tools.map(toolRow))))
}

function stateBadge({ running, tools }, hasFailed) {
  if (hasFailed) return badge('failed')
  if (!tools) return badge('has never answered', 'bad')
  return running ? badge('running', 'good') : badge('starts when needed')
}

function toolRow({ name, description, asks }) {
  const rule = asks ? badge('asks you first', 'wait') : badge('read-only')
  const about = [description.slice(0, 300), description.length > 300 && '…',
    asks.includes('changed') && h('p.wait', 'It is new or has changed. Test accepts it.')]
  return h('li', item({ title: h('code', name), about, aside: rule }))
}

export function addServer(agent, problems) {
  // Any of these may hold a key, so none is kept as a draft.
  const typed = { secret: true, autocapitalize: 'none', spellcheck: 'false' }
  const main = { ...typed, name: 'text', required: true }
  const named = { name: 'server', label: 'Name', hint: 'Leave it empty, and the box chooses one.' }
  const fieldsFor = {
    paste: [{ ...main, label: 'Settings', type: 'textarea', rows: 9,
      placeholder: '{\n  "mcpServers": {\n    "name": { "command": "npx", "args": ["…"] }\n  }\n}',
      hint: 'JSON or YAML, from a README or another client. Keys in it are stored as secrets.' }],
    url: [{ ...main, label: 'URL', type: 'url', placeholder: 'https://example.com/mcp' },
      { name: 'token', label: 'Token, if it needs one', type: 'password' }, named],
    command: [{ ...main, label: 'Command line', placeholder: 'npx -y some-mcp-server' },
      { ...typed, name: 'env', label: 'Variables', type: 'textarea', rows: 2,
        hint: 'NAME=value, one to a line. Keys are stored as secrets.' }, named],
  }
  const options = [['paste', 'Pasted settings'], ['url', 'A URL'], ['command', 'A command']]
  formDialog({
    title: 'Add an MCP server',
    key: `new server ${agent}`,
    fields: ({ way = 'paste' }) =>
      [{ name: 'way', label: 'From', type: 'select', options }, ...fieldsFor[way]],
    submit: 'Add and test',
    async onsubmit({ text, server, token, env = '' }) {
      const headers = token ? { Authorization: `Bearer ${token.replace(/^Bearer /i, '')}` } : {}
      const order = { text, server, headers, env: variables(env) }
      const added = await send('POST', pathOf(agent, 'mcp'), order, { slow: true })
      for (const each of added.servers) problems[each.name] = each.problem
      const leftOut = added.turned_off.map(name => `${name} is turned off, so it is left out.`)
      return [...added.servers.map(outcome), ...leftOut].join('\n')
    },
  })
}

function outcome({ name, problem, tools }) {
  return problem ? `${name} is saved, but failed.` : `${name} has ${count(tools.length, 'tool')}.`
}

function variables(text) {
  function pair(line) {
    const [, name, , value] = line.match(/^(?:export +)?(\w+) *= *(["']?)(.*)\2$/) ?? []
    if (!name) throw new FieldError('env', 'Write each variable as NAME=value.')
    return [name, value]
  }
  return Object.fromEntries(lines(text).map(pair))
}

function change(agent, { name, settings }) {
  const field = ({ isForPrograms, ...rest }) => !(isForPrograms && settings.url) &&
    { ...rest, type: 'textarea', rows: 2, value: settings[rest.name]?.join('\n') }
  formDialog({
    title: `Change ${name}`,
    key: `server ${agent} ${name}`,
    fields: LISTS.map(field),
    async onsubmit(values) {
      const servers = await get(pathOf(agent, 'mcp'))
      const mcp = Object.fromEntries(servers.map(each => [each.name, each.settings]))
      if (!mcp[name]) throw new Error(`${name} has been removed meanwhile.`)
      for (const [list, text] of Object.entries(values)) mcp[name][list] = lines(text)
      await changeAgent(agent, { mcp })
      return `${name} is changed.`
    },
  })
}

async function remove(agent, name) {
  const text = `${agent} loses its tools, and any rule that allowed them. Its keys stay.`
  if (!(await confirm({ title: `Remove ${name}?`, text, action: 'Remove' }))) return
  await send('DELETE', pathOf(agent, 'mcp', name))
  return `${name} is removed.`
}
