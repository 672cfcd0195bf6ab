// Giving an agent a model or a coding agent: choose, fill in, and see it tested.

import { get, send } from '../../api.js'
import { h } from '../../dom.js'
import { icon } from '../../icons.js'
import { href } from '../../parts.js'
import { choices, PROVIDERS } from './choices.js'
import { modelForm } from './model-form.js'
import { presetForm, programForm } from './program-forms.js'
import { pathOf, PRESET_NAMES, sentence } from './shared.js'

/** `route` is the page's own. Once an answer has come, `box.state.tested` says what it was. */
export async function connecting(box, agent, route) {
  const runtimes = await get('v1/runtimes')
  const provider = runtimes.providers.find(each => (each.name || 'other') === box.query.provider)
  const preset = runtimes.presets.find(each => each.name === box.query.preset)

  async function connect(order) {
    const { ok, message } = await send('POST', pathOf(agent, 'runtime'), order, { slow: true })
    if (!ok) throw new Error(`The test failed, so nothing was changed.\n${sentence(message)}`)
    box.state.tested = message
  }

  const step = (title, content) =>
    h('section.connect',
      h('a.back', { href: href(route) }, icon('left'), 'Other choices'),
      h('div.card', h('h2', title), content))
  if (provider) {
    return step(PROVIDERS[provider.name].label, modelForm(box, agent, provider, connect))
  }
  if (preset) return step(PRESET_NAMES[preset.name], presetForm(agent, preset, connect))
  if (box.query.preset === 'other') return step('Another program', programForm(box, agent))
  return choices(runtimes, route)
}

/** What follows a test that passed. */
export function ready(agent, text, ...more) {
  const focusOnce = element => element.focus()
  return h('section.card.connected', { role: 'status' },
    icon('check'), h('h2', `${agent} is ready`), h('p.muted', text),
    h('div.row',
      h('a.button.primary', { href: href(['chat', agent]), onmount: focusOnce }, 'Start chatting'),
      more))
}
