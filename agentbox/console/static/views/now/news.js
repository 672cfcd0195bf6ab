// What the operator was told, and what has happened.

import { get } from '../../api.js'
import { h } from '../../dom.js'
import { icon } from '../../icons.js'
import { list, searched } from '../../list.js'
import { formatted } from '../../markdown.js'
import { empty, href, link, section, when } from '../../parts.js'

const NOTICES = 5
const HAPPENINGS = 20
/** A notice about a task ends with a command, for those who read it in a terminal. */
const SHOW_TASK = /\nagentbox task show ([0-9a-f]{12})$/
const ICONS = {
  chat: 'chat', approval: 'check', task: 'work', pod: 'file', money: 'spending', agent: 'agents',
  box: 'key',
}

export async function notices() {
  let total
  async function load({ query, cursor, limit }) {
    const page = await get('v1/attention/notices', { query, before: cursor, limit })
    total = page.total
    return { ...page, items: page.notices }
  }
  const shown = await list({ name: 'notices', limit: NOTICES, load, id: n => n.id, row: notice })
  return (total > 0 || searched('notices')) && section('Notices', shown)
}

function notice({ at, agent, reason, text }) {
  const [words, task] = reason.startsWith('a task ') ? text.split(SHOW_TASK) : [text]
  const from = { 'a script': 'From a script', 'an agent': agent }[reason] ?? `${agent} · ${reason}`
  return h('div',
    h('div.row.spread.item-about', h('span', from), when(at)),
    formatted(words, { class: 'now-notice' }),
    task && link(['work', task], 'Open the task'))
}

export async function lately({ isOperator }) {
  let isCut
  async function load({ query, cursor, limit }) {
    const page = await get('v1/attention/lately', { query, before: cursor, limit })
    isCut = page.is_cut && page.next === null
    return { ...page, items: page.happenings }
  }
  function row({ at, text, topic, subject, failed }) {
    const place = subject && placeOf(topic, subject, isOperator)
    return h('div.now-happening', { class: failed && 'failed' },
      icon(failed ? 'warning' : ICONS[topic]),
      place ? h('a.item-title', { href: href(place) }, text) : h('span', text),
      when(at))
  }
  const shown = await list({
    name: 'events',
    limit: HAPPENINGS,
    load,
    id: happening => happening.seq,
    row,
    empty: empty('What you and your agents do shows here.'),
  })
  return section('Lately', shown,
    isCut && h('p.muted', 'Earlier events are in the activity log: ', h('code', 'agentbox events')))
}

function placeOf(topic, subject, isOperator) {
  const inPod = isOperator && ['pod', ...subject.split('/').slice(1).map(decodeURIComponent)]
  const places = { chat: ['chat', subject], task: ['work', subject], agent: ['agents', subject] }
  return topic === 'pod' ? inPod : places[topic]
}
