// The first run: from an assistant that has no model to the first message.

import { h } from '../dom.js'
import { empty, href, link, pageHeader } from '../parts.js'
import { connecting, ready } from './agents/connect.js'
import { hasRuntime, runtimeInWords } from './agents/shared.js'

export default async function welcome(box) {
  const { agents } = box
  const agent = agents.find(each => each.name === 'assistant') ?? agents[0]
  const title = 'Welcome to agentbox'
  if (!agent) {
    return [pageHeader(title), empty('This box has no agent.', link(['agents'], 'Add one'))]
  }
  // A program is saved before its test, and its form must stay to show a failure.
  if (box.state.tested || (hasRuntime(agent) && box.query.preset !== 'other')) {
    const { tested } = box.state
    const text = tested ? `Tested: ${tested}.` : `It runs on ${runtimeInWords(agent)}.`
    const settings = h('a.button', { href: href(['agents', agent.name]) }, 'Its settings')
    return [pageHeader(title), ready(agent.name, text, settings)]
  }
  const about = 'Your assistant needs a model to think with. Choose one; you can change it later.'
  return [pageHeader(title, { about }), await connecting(box, agent.name, ['welcome'])]
}
