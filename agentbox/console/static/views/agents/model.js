// What an agent runs on: testing it, and choosing another.

import { get, send } from '../../api.js'
import { h } from '../../dom.js'
import { item } from '../../list.js'
import { button, callout, section } from '../../parts.js'
import { connecting, ready } from './connect.js'
import { changeAgent, hasRuntime, pathOf, problem, runtimeInWords } from './shared.js'

const MODEL_SETTINGS = ['model', 'endpoint', 'api_key_secret', 'context_tokens']

export default async function model(box, agent) {
  const { state, query } = box
  if (state.tested) return ready(agent.name, `Tested: ${state.tested}.`)
  const isChoosing = !query.provider && !query.preset
  return [
    isChoosing && (hasRuntime(agent) ? await present(state, agent) : modelsInUse(box, agent)),
    await connecting(box, agent.name, ['agents', agent.name, 'model']),
  ]
}

const settingsOf = async agent => (await get(pathOf(agent.name))).settings

async function test(state, agent) {
  state.found = await send('POST', pathOf(agent.name, 'check'), { ask: true }, { slow: true })
}

/** So that a second agent needs no address, key or name typed again. */
function modelsInUse({ agents, state }, agent) {
  async function copyFrom(other) {
    const settings = await settingsOf(other)
    const chosen = MODEL_SETTINGS.map(name => [name, settings[name]])
    await changeAgent(agent.name, Object.fromEntries(chosen))
    await test(state, agent)
  }
  const choice = other => button(`${runtimeInWords(other)}, as ${other.name}`,
    () => copyFrom(other), 'secondary', { 'data-key': other.name })
  const withModels = agents.filter(other => other.runtime.startsWith('model '))
  const firstOfEach = [...Map.groupBy(withModels, runtimeInWords).values()].map(([first]) => first)
  return firstOfEach.length > 0 &&
    section('A model that you already use', h('div.row', firstOfEach.map(choice)))
}

async function present(state, agent) {
  const { endpoint } = await settingsOf(agent)
  const outcome = ({ ok, message }) =>
    (ok ? callout('good', `It works: ${message}.`) : problem(message))
  return h('section.card',
    item({
      title: runtimeInWords(agent),
      about: agent.credential ??
        `In use now${endpoint ? `, at ${endpoint}` : ''}. To change it, choose another below.`,
      icon: 'agents',
      aside: !agent.paused && button('Test', () => test(state, agent)),
    }),
    h('div', { role: 'status' }, state.found && outcome(state.found)))
}
