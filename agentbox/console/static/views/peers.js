import { get } from '../api.js'
import { h } from '../dom.js'
import { badge, empty, muted, section, table, when } from '../parts.js'

export default async function peers({ peers }) {
  const [relays, meta] = await Promise.all([get('v1/mesh/relays'), get('v1/meta')])
  const alone = meta.federation_mode === 'standalone' && peers.length > 0
  return [
    h('h1', 'Peers'),
    alone && empty('The box stands alone, and dials none of its peers.', 'agentbox config set federation.mode client'),
    peers.length ? h('div.grid', peers.map(peer))
      : empty('To connect two boxes, give each the other’s card.', 'agentbox peer card'),
    relays.length > 0 && section('Other relays', table(['Relay', 'State', 'Last error'], relays.map(each => [each.url, badge(each.state), each.last_error]))),
  ]
}

function peer({ alias, state, agents, backlog, last_heard, round_trip_ms, last_error, links }) {
  const facts = {
    'Agents': Object.keys(agents).join(', ') || muted('none'),
    'Backlog': backlog,
    'Last heard': last_heard ? when(last_heard) : muted('never'),
    'Round trip': round_trip_ms === null ? muted('not measured') : `${Math.round(round_trip_ms)} ms`,
    'Links': links.map(each => h('p', badge(each.state), ' ', each.url)),
  }
  return h('article.card', h('h3', alias, ' ', badge(state)),
    h('dl', Object.entries(facts).map(([name, fact]) => [h('dt', name), h('dd', fact)])),
    state !== 'up' && last_error && h('p.warning', last_error))
}
