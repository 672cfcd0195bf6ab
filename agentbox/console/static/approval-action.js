// The action of a request, in the form in which a person can judge it. Only here are characters
// that hide or turn text around spelled out.

import { get, request } from './api.js'
import { noteMoves } from './clicks.js'
import { codeBlock } from './code.js'
import { diff } from './diff.js'
import { h } from './dom.js'
import { badge, callout, count, facts, link, sats } from './parts.js'

const INVISIBLE = /([^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/gu
const LANGUAGES = { command: 'bash', cmd: 'bash', script: 'bash', code: 'python', sql: 'sql' }
/** A program's diff shows what these fields of its edit say. */
const IN_THE_DIFF = ['old_string', 'new_string', 'content', 'edits', 'changes', 'file_path']
const LONGEST_PATCH = 2_000_000

const escape = character => `\\u{${character.codePointAt(0).toString(16)}}`
const escaped = text => text.replace(INVISIBLE, escape)
const isObject = value => value?.constructor === Object

export function spelled(text) {
  const mark = character => h('mark', { title: 'An invisible character' }, escape(character))
  return text.split(INVISIBLE).map((piece, at) => (at % 2 ? mark(piece) : piece))
}

/** In a file with Windows line ends, an escape on every line would bury the ones that matter. */
function spelledLine(line) {
  if (!line.endsWith('\r')) return spelled(line)
  return [spelled(line.slice(0, -1)), h('small', { title: 'A Windows line end' }, ' CR')]
}

/** The box names the tool, so an agent cannot dress its request up as another kind. */
export function actionOf(asked) {
  const { tool, details, summary } = asked
  if (tool === 'work.accept') return finishedTask(asked)
  if (tool.startsWith('pay:')) return payment(asked)
  if (summary) return h('p.prose', spelled(summary))
  if (tool.startsWith('acp:')) return programsCall(asked)
  if (tool.startsWith('mcp:')) {
    return h('div', fields(details.arguments), fields(without(details, 'arguments')))
  }
  return fields(details)
}

export function exactly({ tool, title, details }) {
  const text = escaped(JSON.stringify({ tool, title, details }, null, 2))
  return h('details.approval-exact', h('summary', 'The exact request'),
    codeBlock(text, { label: 'JSON', wrap: true }))
}

function payment({ agent, details }) {
  const means = details.by === 'agentbox-ledger' ? 'from your credit there' : 'by Lightning'
  return h('p', `${agent} will pay `, h('strong', sats(details.sats)), ' to ',
    h('strong', spelled(details.to)), ` ${means}`,
    details.for && [', for ', h('bdi', spelled(details.for))], '.')
}

/** Some programs give a command only as the title, and others there too. */
export function isTitleACommand({ tool, title, details, reach }) {
  if (!tool.startsWith('acp:')) return false
  const { command } = details.rawInput ?? {}
  if (!command) return reach === 'run any command' && !details.rawInput
  return title.includes('\n') || title.includes(command)
}

function programsCall(asked) {
  const given = isTitleACommand(asked) ? { command: asked.title } : undefined
  const { rawInput = given, content = [], locations = [] } = asked.details
  const edits = content.filter(item => item.type === 'diff')
  const others = content.filter(item => item.type !== 'diff')
  const input = edits.length && isObject(rawInput) ? without(rawInput, ...IN_THE_DIFF) : rawInput
  const told = JSON.stringify([rawInput, edits.map(edit => edit.path)])
  const untold = text => !told.includes(JSON.stringify(text))
  const paths = locations.map(place => place.path).filter(untold)
  return h('div',
    edits.map(({ path, lines }) => diff(lines.join('\n'), { name: path, spell: spelledLine })),
    input !== undefined && fields(input),
    paths.length > 0 && fields({ files: paths.join(', ') }),
    others.map(item => item.content?.text ?? item).filter(untold).map(remark))
}

const remark = said =>
  typeof said === 'string' ? h('p.muted.prose', spelled(said)) : fields(said)

const without = (object, ...names) =>
  Object.fromEntries(Object.entries(object).filter(([name]) => !names.includes(name)))

/** Short values by their names, and commands and long texts as code. */
function fields(value) {
  if (!isObject(value)) return block('', value)
  const entries = Object.entries(value).filter(([, each]) => each !== '' && each !== null)
  const isBlock = ([name, each]) =>
    Object.hasOwn(LANGUAGES, name) || /\n|.{200}/.test(asText(each))
  const short = entries.filter(entry => !isBlock(entry))
  return h('div',
    entries.filter(isBlock).map(([name, each]) => block(name, each)),
    short.length > 0 && facts(short.map(([name, each]) => [spelled(name), spelled(asText(each))])))
}

function asText(value) {
  if (typeof value === 'string') return value
  const compact = JSON.stringify(value)
  return compact.length < 60 ? compact : JSON.stringify(value, null, 2)
}

function block(name, value) {
  const isCode = Object.hasOwn(LANGUAGES, name)
  const isWords = isCode && Array.isArray(value) && value.every(word => typeof word === 'string')
  const text = isWords ? value.map(shellWord).join(' ') : asText(value)
  const shown = escaped(text)
  const language = isCode ? LANGUAGES[name] : ''
  return h('div',
    codeBlock(shown, { language, label: escaped(name), wrap: true }),
    shown !== text && callout('wait', 'This holds invisible characters, shown here as \\u{…}.'))
}

function shellWord(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`
}

function finishedTask(asked) {
  const element = h('div', h('p.muted', 'Loading the changes and the tests…'))
  review(asked.details)
    .catch(() => h('pre', { tabindex: 0 }, asked.summary))
    .then(shown => noteMoves(() => element.replaceChildren(shown)))
  return element
}

async function review({ task, why, reward_sats, artifacts }) {
  const { worker, result, checks } = await get(`v1/work/tasks/${task}/review`)
  const files = result.artifacts ?? []
  if (String(files.map(file => file.sha256)) !== String(artifacts)) {
    throw new Error('The task has a newer result than the one to approve.')
  }
  return h('div',
    h('p', h('strong', spelled(worker)), ' did the work. ',
      reward_sats > 0 && ['Accepting it pays ', h('strong', sats(reward_sats)), '. '],
      link(['work', task], 'Open the task')),
    result.text && h('blockquote.prose', spelled(result.text)),
    why && callout('wait', why),
    checks.length ? checks.map(tests) : h('p.muted', 'No tests were run: the task has no check.'),
    await Promise.all(files.map(artifact)))
}

function tests({ verifier, verification: { check, verdict, reason, unproven, tests = {} } }) {
  const kinds = { 'Now pass': 'fixed', Added: 'added', Broken: 'broken', Flaky: 'flaky' }
  const named = Object.entries(kinds).filter(([, key]) => tests?.[key]?.length)
  return h('div',
    h('p', unproven ? badge('unproven', 'wait') : badge(verdict), ' ', h('strong', spelled(check)),
      ', run by ', spelled(verifier), reason && [': ', spelled(reason)]),
    named.length > 0 && facts(named.map(([kind, key]) => [kind, spelled(tests[key].join(', '))])))
}

async function artifact({ role, name, size, sha256 }) {
  if (role !== 'patch' || size > LONGEST_PATCH) {
    return h('p.muted', `The ${role} `, spelled(name ?? ''), `, ${count(size, 'byte')}, `,
      'is on the task’s page.')
  }
  const patch = await request('GET', `v1/work/artifacts/${sha256}`)
  return diff(await patch.text(), { spell: spelledLine })
}
