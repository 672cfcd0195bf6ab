// What the pages about agents have in common.

import { send } from '../../api.js'
import { formDialog } from '../../dialog.js'
import { h, useStyles } from '../../dom.js'
import { button, callout } from '../../parts.js'

await useStyles(new URL('agents.css', import.meta.url))

export const PRESET_NAMES = {
  'claude-code': 'Claude Code', codex: 'Codex', gemini: 'Gemini CLI', goose: 'goose',
}

export const pathOf = (agent, ...rest) =>
  ['v1/agents', ...[agent, ...rest].map(encodeURIComponent)].join('/')

export const changeAgent = (agent, settings) => send('PATCH', pathOf(agent), { settings })
export const hasRuntime = agent => agent.runtime !== 'built-in'

export function runtimeInWords(agent) {
  if (!hasRuntime(agent)) return 'No model yet'
  return PRESET_NAMES[agent.runtime] ?? agent.runtime.replace(/^model /, '')
}

export const lines = text => text.split('\n').map(line => line.trim()).filter(Boolean)

/** A command's words as a line that the box splits into the same words. */
export function commandLine(words) {
  const quoted = word => `'${word.replaceAll("'", `'"'"'`)}'`
  return words.map(word => (/^[\w@%+=:,./-]+$/.test(word) ? word : quoted(word))).join(' ')
}

/** The box's messages start in lower case where the command puts words before them. */
export const sentence = text => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, '.')

/** A problem as the box tells it. Where its cure is to store a key, a button does that here. */
export function problem(message, ...cures) {
  const [, secret] = message.match(/`agentbox secret set (\w+)`/) ?? []
  const sentences = sentence(message).split(/(?<=\.) (?=[A-Z`])/)
  const cause = sentences.filter(each => !each.includes('`agentbox ')).join(' ')
  const actions = [secret && button(`Enter ${secret}`, () => askForKey(secret), 'secondary.small'),
    ...cures].filter(Boolean)
  return callout('bad', h('p.prose', cause || sentence(message)),
    actions.length > 0 && h('div.row', actions))
}

/** Store a secret: a new one, or the one with this name. */
export function askForKey(name) {
  formDialog({
    title: name ? `Enter ${name}` : 'Add a key',
    text: 'It is kept on the box, and never shown again.',
    key: `key ${name ?? ''}`,
    fields: [
      !name && { name: 'name', label: 'Name', required: true, secret: true,
        placeholder: 'GITHUB_TOKEN', pattern: '\\s*[A-Za-z_]\\w{0,63}\\s*',
        hint: 'Letters, digits and _.' },
      { name: 'value', label: 'Key', type: 'password', required: true },
    ],
    submit: 'Store',
    async onsubmit(values) {
      const stored = await send('PUT', 'v1/secrets', { name, ...values })
      return `${stored.name} is stored.`
    },
  })
}

/** Drawn once for each key, so that a redraw asks the box for no colours again. */
export const drawnOnce = (key, draw) =>
  h('div', { 'data-key': key, 'data-keep': true, onmount: element => element.append(draw()) })
