// Agents at work: each action draws a brief line from its actor to what it touched.
// The box turns its log into actions in one place, for this page and for the host alike.

import { get, Refusal } from '../api.js'
import { h, update } from '../dom.js'
import { icon } from '../icons.js'
import { onChange } from '../live.js'
import { hex, refresh, section, when } from '../parts.js'
import { conceptHref } from './knowledge-graph.js'

/** A line lasts longer than its action says, which is too short for a person to follow. */
const LINGER_MS = 1500
const MOST_AT_ONCE = 8
const VERBS = {
  query: 'looked at', update: 'changed', create: 'added to', delete: 'deleted from',
  link: 'linked', transform: 'worked in',
}
/** Where a line leads if its target is not drawn: [name, icon, which actions]. The first fits. */
const PLACES = [
  ['Concepts', 'knowledge', ({ object_urn, kind }) => isConcept(object_urn) || kind === 'elevate'],
  ['Chat', 'chat', ({ object_urn, kind }) => /\/sessions\//.test(object_urn) || kind === 'answer'],
  ['Files', 'pod', ({ object_urn }) => object_urn.startsWith('/pods/')],
  ['Memory', 'clock', ({ object_urn }) => object_urn.includes(':memory:')],
  ['Work', 'work', ({ record }) => Boolean(record)],
  ['Web', 'peers', ({ object_urn }) => /^https?:/.test(object_urn)],
  ['Tools', 'code', () => true],
]

const isConcept = thing => /^\/pods\/\w+\/kg\/.*\.ttl$/.test(thing)

/** The graph, with the actors above it and the other places that they touch below. */
export function stage(box, graph) {
  const { state, status, signal } = box
  if (!state.actions) {
    state.actions = []
    onChange(entries => entries.length && follow(state, entries).catch(letPass), signal)
  }
  state.box = box
  const actor = ([name, did]) => h('li', { 'data-key': did, 'data-actor': hex(did) },
    h('span.kg-avatar', icon(did === status.operator ? 'person' : 'agents')), name)
  const place = ([name, picture]) => h('li', { 'data-place': name }, icon(picture), name)
  const actors = [['you', status.operator], ...Object.entries(status.agents)]
  return h('div.card.kg-stage',
    h('ul.kg-actors', { 'aria-label': 'Actors' }, actors.map(actor)),
    graph,
    h('ul.kg-places', { 'aria-hidden': 'true' }, PLACES.map(place)),
    h('svg.kg-beams', { 'data-keep': true, 'aria-hidden': 'true' }))
}

/** The same in words, for those who do not see the lines or have missed one. */
export function latestActions({ state }) {
  const named = ({ id, term }) => h('a', { href: conceptHref(id) }, term)
  const row = ({ id, actor, type, concept, place, at }) => h('li', { 'data-key': id },
    h('strong', actor), ' ',
    concept ? [type === 'delete' ? 'deleted' : 'wrote', ' ', named(concept)] : VERBS[type],
    !concept && ` ${place}`,
    ' ', h('small', when(at)))
  return state.actions.length > 0 &&
    section('Just now', h('ul.kg-actions', state.actions.map(row)))
}

/** A line that is missed for want of a connection is no loss. */
function letPass(error) {
  if (!(error instanceof Refusal)) throw error
}

async function follow(state, entries) {
  const { status } = state.box
  const page = { since: entries[0].seq - 1, limit: entries.length }
  const { events } = await get('v1/agent-events', page)
  const agents = Object.values(status.agents).map(hex)
  const isShown = ({ pubkey, payload }) =>
    agents.includes(pubkey) || (pubkey === hex(status.operator) && isConcept(payload.object_urn))
  const shown = events.filter(isShown).slice(-MOST_AT_ONCE)
  if (!shown.length) return
  const actions = await Promise.all(shown.map(event => described(state.box, event)))
  state.actions = [...actions, ...state.actions].sort((a, b) => b.id - a.id).slice(0, MOST_AT_ONCE)
  refresh()
  actions.forEach(drawBeam)
}

async function described({ status, names }, event) {
  const { id, pubkey, payload, kind, ts: at, action_type_name: type, duration_ms } = event
  const [place] = PLACES.find(([, , fits]) => fits({ ...payload, kind }))
  const action = { id, pubkey, actor: names[pubkey], type, place, at, duration_ms }
  const pod = `/pods/${hex(status.operator)}/`
  if (!isConcept(payload.object_urn) || !payload.object_urn.startsWith(pod)) return action
  const iri = `${status.pod}${payload.object_urn.slice(pod.length)}#it`
  const { term } = await get('v1/kg/neighbourhood', { id: iri, limit: 1 })
  return { ...action, concept: { id: iri, term } }
}

/** The page may change while a line shows, so its ends are looked up for each frame. */
function drawBeam(action) {
  const lasts = LINGER_MS + Math.min(action.duration_ms, LINGER_MS)
  const target = action.concept?.term ?? action.place
  const about = { 'data-to': target, style: { '--lasts': `${lasts}ms` } }
  const beam = h(`g.kg-beam.is-${action.type}`, about)
  document.querySelector('.kg-beams')?.append(beam)
  setTimeout(() => beam.remove(), lasts)
  function aim() {
    if (!beam.isConnected) return
    update(beam, h(`g.kg-beam.is-${action.type}`, about, shapes(beam.ownerSVGElement, action)))
    requestAnimationFrame(aim)
  }
  aim()
}

function shapes(canvas, { pubkey, concept, place }) {
  const find = (name, value) =>
    canvas.parentNode.querySelector(`[data-${name}="${CSS.escape(value)}"]`)
  const actor = find('actor', pubkey)?.firstChild
  const target = (concept && find('concept', concept.id)) ?? find('place', place)
  if (!actor) return null
  const origin = canvas.getBoundingClientRect()
  const [from, to] = [actor, target].map(each => each.getBoundingClientRect())
  const [x1, y1] = [from.x + from.width / 2 - origin.x, from.bottom - origin.y]
  const [x2, y2] = [to.x + to.width / 2 - origin.x, to.top - origin.y]
  const bend = (y1 + y2) / 2
  const curve = `M${x1} ${y1}C${x1} ${bend} ${x2} ${bend} ${x2} ${y2}`
  return [h('path', { d: curve, pathLength: 1 }), ring(from, origin), ring(to, origin)]
}

function ring({ x, y, width, height }, origin) {
  const corner = width === height ? width / 2 : 12
  const place = { x: x - origin.x - 1, y: y - origin.y - 1 }
  return h('rect', { ...place, width: width + 2, height: height + 2, rx: corner + 1 })
}
