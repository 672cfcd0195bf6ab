import { get } from '../api.js'
import { h } from '../dom.js'
import { badge, empty, muted, section, table, who } from '../parts.js'

const [HEIGHT, MARGIN] = [440, 45]
const width = () => Math.min(900, innerWidth - 60)
// A link may lead to a concept that nobody has described yet.
const lastWord = iri => iri.replace(/(\.\w+)?#it$/, '').split(/[/#:]/).at(-1)

export default async function knowledge({ names }) {
  const [graph, proposals] = await Promise.all([get('v1/kg/graph', { limit: 100 }), get('v1/kg-elevation/proposals')])
  if (!graph.concepts.length) {
    return [h('h1', 'Knowledge'), empty('Concepts that agents add to /kg/ are drawn here.', 'agentbox kg --help')]
  }
  return [
    h('h1', 'Knowledge'),
    h('div.card', picture(graph)),
    graph.truncated && h('p', muted('Only the first concepts are drawn. agentbox kg query reaches all.')),
    section('Concepts', table(['Term', 'Definition', 'Domain', 'By'], graph.concepts.map(each =>
      [h('strong', each.term), each.definition, each.domain, each.authors.map(key => who(key, names)).join(', ')]))),
    proposals.length > 0 && section('Proposed to the host project',
      table(['Term', 'State'], proposals.map(each => [each.term, badge(each.state)]))),
  ]
}

function picture({ concepts, links }) {
  const terms = new Map(concepts.map(each => [each.id, each.term]))
  const ids = [...new Set([...terms.keys(), ...links.flatMap(each => [each.source, each.target])])]
  const at = layout(ids, links)
  const edge = ({ source, target, relation }) => {
    const [a, b] = [at.get(source), at.get(target)]
    const [x, y] = [a.x + 0.72 * (b.x - a.x), a.y + 0.72 * (b.y - a.y)]
    const turn = (Math.atan2(b.y - a.y, b.x - a.x) * 180) / Math.PI
    return h('g.edge', h('line', { x1: a.x, y1: a.y, x2: b.x, y2: b.y }),
      h('path', { d: 'M6 0L-4 4V-4z', transform: `translate(${x} ${y}) rotate(${turn})` }),
      links.length < 40 && h('text', { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 - 6 }, relation))
  }
  const node = id => h('g.node', h('circle', { cx: at.get(id).x, cy: at.get(id).y, r: 8 }),
    h('text', { x: at.get(id).x, y: at.get(id).y + 25 }, (terms.get(id) ?? lastWord(id)).slice(0, 24)))
  return h('svg.graph', { viewBox: `0 0 ${width()} ${HEIGHT}`, role: 'img', 'aria-label': `${ids.length} concepts and ${links.length} links` },
    links.map(edge), ids.map(node))
}

/** Nodes push each other away and links pull. It starts from a spiral, so it always ends the same. */
function layout(ids, links) {
  const points = ids.map((_, n) => ({ x: Math.sqrt(n + 1) * Math.cos(2.4 * n), y: Math.sqrt(n + 1) * Math.sin(2.4 * n) }))
  const at = new Map(ids.map((id, n) => [id, points[n]]))
  const pull = (a, b, share) => {
    const [dx, dy] = [share * (b.x - a.x), share * (b.y - a.y)]
    ;[a.x, a.y, b.x, b.y] = [a.x + dx, a.y + dy, b.x - dx, b.y - dy]
  }
  for (let heat = 0.1; heat > 0.002; heat *= 0.97) {
    points.forEach((a, n) => points.slice(0, n).forEach(b => pull(a, b, -heat / (0.05 + (a.x - b.x) ** 2 + (a.y - b.y) ** 2))))
    links.forEach(each => pull(at.get(each.source), at.get(each.target), heat))
    points.forEach(point => pull(point, { x: 0, y: 0 }, heat / 4))
  }
  for (const [axis, size] of [['x', width()], ['y', HEIGHT]]) {
    const [low, high] = [Math.min, Math.max].map(extreme => extreme(...points.map(point => point[axis])))
    points.forEach(point => (point[axis] = MARGIN + (size - 2 * MARGIN) * (high > low ? (point[axis] - low) / (high - low) : 0.5)))
  }
  return at
}
