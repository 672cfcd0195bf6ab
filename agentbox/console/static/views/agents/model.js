// What an agent runs on: testing it, and choosing another.

import { send } from '../../api.js'
import { h } from '../../dom.js'
import { item } from '../../list.js'
import { button, callout } from '../../parts.js'
import { connecting, ready } from './connect.js'
import { hasRuntime, pathOf, problem, runtimeInWords } from './shared.js'

export default async function model(box, agent) {
  const { state, query } = box
  if (state.tested) return ready(agent.name, `Tested: ${state.tested}.`)
  const isChoosing = !query.provider && !query.preset
  return [
    isChoosing && hasRuntime(agent) && present(state, agent),
    await connecting(box, agent.name, ['agents', agent.name, 'model']),
  ]
}

function present(state, agent) {
  async function test() {
    state.found = await send('POST', pathOf(agent.name, 'check'), { ask: true }, { slow: true })
  }
  const outcome = ({ ok, message }) =>
    (ok ? callout('good', `It works: ${message}.`) : problem(message))
  return h('section.card',
    item({
      title: runtimeInWords(agent),
      about: agent.credential ?? 'In use now. To change it, choose another below.',
      icon: 'agents',
      aside: !agent.paused && button('Test', test),
    }),
    h('div', { role: 'status' }, state.found && outcome(state.found)))
}
