// The forms for a well-known coding agent, and for any other program.

import { send } from '../../api.js'
import { codeBlock } from '../../code.js'
import { h } from '../../dom.js'
import { form } from '../../form.js'
import { button } from '../../parts.js'
import { changeAgent, pathOf, PRESET_NAMES, sentence } from './shared.js'

const SUBSCRIPTIONS = {
  'claude-code': {
    name: 'My Claude subscription',
    label: 'Token',
    how: ['Run ', h('code', 'claude setup-token'), ' on any computer, and paste what it prints.'],
  },
  codex: {
    name: 'My ChatGPT subscription',
    label: 'Sign-in',
    how: ['Run ', h('code', 'export CODEX_HOME=$(mktemp -d); codex-acp cli login --device-auth'),
      ', and paste the text of ', h('code', '$CODEX_HOME/auth.json'), '.'],
  },
  gemini: {
    name: 'My Google account',
    how: ['Run ', h('code', 'gemini'), ' as the box’s user, and sign in with Google.'],
  },
}

export function presetForm(agent, preset, connect) {
  if (!preset.installed) return howToInstall(preset)
  const { name, sign_ins } = preset
  const subscription = SUBSCRIPTIONS[name]
  const wayOf = kind => sign_ins.find(each => each.kind === kind) ?? sign_ins[0]
  const options = sign_ins.map(({ kind }) =>
    (kind === 'key' ? [kind, 'An API key, billed by use'] : [kind, subscription.name]))
  const usual = sign_ins.find(each => each.has_key) ?? sign_ins[0]
  return form({
    key: `connect ${agent} ${name} program`,
    fields: ({ credential }) => [
      options.length > 1 &&
        { name: 'credential', label: 'Pay with', type: 'radio', options, value: usual.kind },
      secretField(name, wayOf(credential)),
      name === 'goose'
        ? { name: 'model', label: 'Model', required: true,
          hint: 'With its provider, as in anthropic/claude-sonnet-4-5.' }
        : { name: 'model', label: 'Model', hint: 'Leave it empty for its usual one.' },
    ],
    submit: 'Test and use',
    onsubmit({ credential = 'key', model, ...typed }) {
      return connect({ preset: name, credential, model, key: typed[credential] })
    },
  })
}

/** Each way has a field of its own, so that what was pasted for one is never sent as the other. */
function secretField(preset, { kind, secret, has_key }) {
  const kept = has_key
    ? 'The box has one. Leave this empty to use it.'
    : 'It is kept on the box, and never shown again.'
  const field = { name: kind, type: 'password', required: Boolean(secret) && !has_key }
  if (kind === 'key') return { ...field, label: 'API key', hint: kept }
  const { label, how } = SUBSCRIPTIONS[preset]
  const steps = how.map(part => part.cloneNode?.(true) ?? part)
  if (!secret) return h('p.hint', has_key ? 'Gemini CLI is signed in.' : steps)
  return { ...field, label, hint: [steps, ' ', kept] }
}

function howToInstall({ name, install }) {
  const isCommand = install.startsWith('npm ')
  return [
    h('p', `${PRESET_NAMES[name]} is not installed where the box can find it. Install it on the `,
      `box’s computer${isCommand ? ':' : `, with ${install}.`}`),
    isCommand && codeBlock(install, { wrap: true }),
    button('Look again', () => {}),
  ]
}

export function programForm({ state }, agent) {
  return form({
    key: `connect ${agent} program`,
    fields: [
      { name: 'kind', label: 'It is', type: 'radio', value: 'acp', options: [
        ['acp', 'An agent that speaks the Agent Client Protocol'],
        ['command', 'A command that reads a message, and prints an answer'],
      ] },
      { name: 'line', label: 'Command line', required: true, placeholder: 'my-agent --acp',
        autocapitalize: 'none', spellcheck: 'false', secret: true,
        hint: 'It runs in the sandbox. Give it keys, folders and hosts under Settings.' },
    ],
    submit: 'Save and test',
    async onsubmit({ kind, line }) {
      await changeAgent(agent, { [kind]: line })
      const found = await send('POST', pathOf(agent, 'check'), { ask: true }, { slow: true })
      if (!found.ok) throw new Error(`It is saved, but failed.\n${sentence(found.message)}`)
      state.tested = found.message
    },
  })
}
