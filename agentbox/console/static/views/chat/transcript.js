// The stretch of a conversation that is shown, and the buttons that widen it.

import { get } from '../../api.js'
import { h } from '../../dom.js'
import { button, number } from '../../parts.js'
import { keepPlace } from './scroller.js'

const FIRST = 40
const MORE = 200
/** Past this, messages leave at the other end, so that the page stays quick. */
const MOST = 3 * MORE

const read = (name, id, query) => get(`v1/agents/${name}/conversations/${id}`, query)

/** The box is asked for the last messages only. Earlier ones stay as they were loaded. */
export async function loadTranscript({ state, query }, name, id) {
  if (!('end' in state)) state.end = /^\d+$/.test(query.at) ? Number(query.at) + FIRST / 2 : null
  const loaded = await read(name, id, { before: state.end, limit: state.limit ?? FIRST })
  state.limit = null
  const [first] = loaded.messages
  const isSame = state.id === loaded.id && state.total <= loaded.total
  const kept = isSame && first ? state.messages.filter(each => each.number < first.number) : []
  const joins = first && kept.at(-1)?.number === first.number - 1
  state.messages = [...(joins ? kept : []), ...loaded.messages].slice(-MOST)
  Object.assign(state, { id: loaded.id, total: loaded.total })
  if (state.end >= loaded.total) state.end = null
  const hasLater = state.end !== null
  return { ...loaded, messages: state.messages, hasLater }
}

export function earlierButton(box, name, { id, messages }) {
  const before = messages[0]?.number
  async function showEarlier() {
    const earlier = await read(name, id, { before, limit: MORE })
    const { state } = box
    if (state.messages[0]?.number !== before) return
    keepPlace(state, 0)
    const all = [...earlier.messages, ...state.messages]
    state.messages = all.slice(0, MOST)
    if (all.length > MOST) state.end = all[MOST].number
  }
  return before > 0 && more('earlier', before, showEarlier)
}

export function laterButton({ state }, { hasLater, total }) {
  function showLater() {
    keepPlace(state, -1)
    state.end += MORE
    state.limit = MORE
  }
  return hasLater && more('later', total - state.end, showLater)
}

function more(which, left, show) {
  const label = `Show ${which} messages (${number(left)})`
  return h('div.chat-more', { 'data-key': which },
    button(label, show, 'quiet.small', { 'data-harmless': true }))
}
