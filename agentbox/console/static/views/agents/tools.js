// An agent's tools: those of its MCP servers, and the box's own.

import { get } from '../../api.js'
import { h } from '../../dom.js'
import { fromArray, item, list } from '../../list.js'
import { button, callout, empty, section, withCode } from '../../parts.js'
import { addServer, serverCard } from './servers.js'
import { changeAgent, pathOf } from './shared.js'

const firstSentence = text => text.split(/(?<=\.) /)[0]

export default async function tools({ state }, { name }) {
  const [details, servers] = await Promise.all([get(pathOf(name)), get(pathOf(name, 'mcp'))])
  const isOn = details.settings.tools
  state.problems ??= {}

  async function toggle() {
    await changeAgent(name, { tools: !isOn })
    return `Its tools are ${isOn ? 'off' : 'on'}.`
  }

  const none = 'An MCP server gives it more tools, such as your calendar, GitHub or a database.'
  return [
    !isOn && callout('wait', h('div.row.spread', 'Its tools are off, so it can only talk.',
      button('Turn tools on', toggle, 'secondary.small'))),
    section('MCP servers', await list({
      name: 'servers',
      load: fromArray(servers),
      id: server => server.name,
      row: server => serverCard(name, server, state.problems),
      cards: true,
      search: servers.length > 3,
      tools: button('Add a server', () => addServer(name, state.problems), 'primary'),
      empty: empty(none),
    })),
    section('The box’s own tools', await list({
      name: 'tools',
      load: fromArray(details.tools),
      id: tool => tool.name,
      row: ({ name, description }) =>
        item({ title: h('code', name), about: withCode(firstSentence(description)) }),
      limit: 10,
      tools: isOn && button('Turn all tools off', toggle),
    })),
  ]
}
