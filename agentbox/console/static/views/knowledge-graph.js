// A concept among its neighbours. They are ordinary links in a list, so a keyboard and a screen
// reader walk the graph as a pointer does. The lines are only drawn behind them.

import { h } from '../dom.js'
import { href, number } from '../parts.js'

export const MOST_DRAWN = 12

/** Across, the graph is measured in hundredths of its width. Down, it is measured in rem. */
const WIDE = { edge: 31, bow: 5, row: 4.1, above: 0 }
const NARROW = { edge: 41, bow: 0, row: 4.1, above: 4.5 }

export const conceptHref = id => href(['knowledge'], { concept: id })

const spoken = relation => relation.replaceAll('-', ' ')

export function sentence(term, link) {
  const [from, to] = link.is_outgoing ? [term, link.term] : [link.term, term]
  return `${from} → ${spoken(link.relation)} → ${to}`
}

export function graph(id, { term, links, total }) {
  const [left, right] = sides(links)
  const rows = Math.max(left.length, right.length, 1)
  const [wide, narrow] = [WIDE, NARROW].map(shape => arrange(shape, left, right, rows))
  const node = (link, at) => neighbour(term, link, wide.spots[at], narrow.spots[at])
  const style = { '--wide-height': `${wide.height}rem`, '--narrow-height': `${narrow.height}rem` }
  return [
    h('div.kg-graph', { 'data-key': id, style },
      lines(wide, 'kg-wide'),
      lines(narrow, 'kg-narrow'),
      h('div.kg-centre', { 'data-concept': id, 'aria-hidden': 'true' }, h('bdi', term)),
      h('ul', { 'aria-label': `Links of ${term}` }, [...left, ...right].map(node))),
    !total && h('p.kg-note', 'Nothing is linked to it yet.'),
    total > links.length && h('p.kg-note',
      `${links.length} of its ${number(total)} links are drawn. All are listed below.`),
  ]
}

/** What leads here is on the left and where it leads on the right, until a side is too long. */
function sides(links) {
  const incoming = links.filter(link => !link.is_outgoing)
  const ordered = [...incoming, ...links.filter(link => link.is_outgoing)]
  const longest = Math.max(4, Math.ceil(links.length / 2))
  const onTheLeft = Math.min(longest, Math.max(incoming.length, links.length - longest))
  return [ordered.slice(0, onTheLeft), ordered.slice(onTheLeft)]
}

function arrange({ edge, bow, row, above }, left, right, rows) {
  const height = above + Math.max(rows, above ? 1 : 3) * row
  const middle = (above + height) / 2
  const spotsOf = (side, isLeft) => side.map((_, at) => {
    const offset = at - (side.length - 1) / 2
    const inset = edge + bow * (offset / Math.max(1, (rows - 1) / 2)) ** 2
    return { isLeft, inset, x: isLeft ? inset : 100 - inset, y: middle + offset * row }
  })
  const centre = above ? above / 2 : middle
  const spots = [...spotsOf(left, true), ...spotsOf(right, false)]
  return { height, centre, isTree: above > 0, spots }
}

function lines({ height, centre, isTree, spots }, className) {
  function curve({ x, y }) {
    if (isTree) return `M50 ${centre}V${y - 1.5}Q50 ${y} ${x} ${y}`
    return `M50 ${centre}C50 ${y} ${(50 + x) / 2} ${y} ${x} ${y}`
  }
  const frame = { viewBox: `0 0 100 ${height}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' }
  return h(`svg.kg-lines.${className}`, frame, spots.map(spot => h('path', { d: curve(spot) })))
}

function neighbour(term, link, wide, narrow) {
  const style = {
    '--wide-inset': `${wide.inset}%`,
    '--wide-top': `${wide.y}rem`,
    '--narrow-inset': `${narrow.inset}%`,
    '--narrow-top': `${narrow.y}rem`,
  }
  const kinds = [
    wide.isLeft ? 'is-left' : 'is-right',
    link.is_outgoing ? 'is-outgoing' : 'is-incoming',
    link.is_described ? 'is-described' : 'is-undescribed',
  ]
  const [relation, name] = [h('small', spoken(link.relation)), h('bdi', link.term)]
  const key = `${link.is_outgoing} ${link.predicate} ${link.id}`
  const about = { href: conceptHref(link.id), title: sentence(term, link), 'data-concept': link.id }
  return h('li.kg-spot', { 'data-key': key, class: kinds.join(' '), style },
    h('a.kg-node', about, link.is_outgoing ? [relation, ' ', name] : [name, ' ', relation]))
}
