// What needs the operator now: approvals, notices, and the agents' panels.

import { get, send } from '../api.js'
import { h } from '../dom.js'
import { badge, button, empty, hex, json, muted, section, table, visible, when, who } from '../parts.js'

const NOTICES = 20

export default async function now({ approvals, status, names }) {
  const [panels, notices] = await Promise.all([get('v1/acsp/panels'), get('v1/notices', { limit: NOTICES })])
  return [
    h('h1', 'Now'),
    status.on_hold && h('div.card.attention', h('h3', 'On hold after a restore'),
      h('p', 'Spending, mail and federation wait until you have reviewed the grants.'),
      button('Resume', () => send('POST', 'v1/system/resume'), 'primary')),
    section('Approvals', approvals.length ? approvals.map(approval)
      : empty('Nothing waits for you. When an agent needs permission, its exact action shows here.')),
    section('Notices', notices.length ? notices.map(notice) : empty('Agents, tasks and scripts tell you things here.', 'agentbox notify hello'),
      notices.length === NOTICES && empty(`These are the latest ${NOTICES}.`, `agentbox notices --before ${notices.at(-1).id}`)),
    section('Panels', panels.length ? h('div.grid', panels.map(each => panel(each, names)))
      : empty('No agent has published a panel.', 'agentbox agent add NAME')),
  ]
}

export function approval(asked) {
  const decide = (outcome, always_seconds) => async () => {
    await send('POST', `v1/approvals/${asked.request_event_id}/decide`, { outcome, always_seconds })
    return `${outcome === 'approve' ? 'Approved' : 'Denied'}: ${asked.title}`
  }
  return h('article.card.attention', { 'data-key': asked.request_event_id },
    h('h3', visible(asked.title), ' ', asked.priority !== 'medium' && badge(asked.priority)),
    h('p', muted(asked.agent, ' asks to use ', h('code', visible(asked.tool)), '. With no answer, it is refused ', when(asked.expires_at), '.')),
    asked.summary ? h('pre', { tabindex: 0 }, asked.summary) : json(asked.details),
    h('div.row', button('Approve', decide('approve'), 'primary'), button('Deny', decide('reject'), 'destructive'),
      button('Allow this tool for a day', decide('approve', 86400), 'quiet')))
}

const notice = ({ id, at, agent, reason, text }) =>
  h('article.card', { 'data-key': id }, h('p', muted(agent, ' · ', reason, ' · ', when(at))), h('p.prose', visible(text)))

function panel({ id, author, definition, state }, names) {
  const { title, description, fields, actions, layout } = definition
  // A table or a board shows the first list in the state, each item by the same fields.
  const items = Object.values(state).find(value => Array.isArray(value) && value.length && value.every(Object.isExtensible))
  const listed = items && !fields.some(field => state[field.name] === items)
  const answer = action => async () => {
    const events = await get('v1/acsp/events', { kind: 31400, d: id })
    const tags = [['e', events.find(event => event.pubkey === hex(author)).id], ['p', hex(author)]]
    await send('POST', 'v1/acsp/events', { kind: 31403, d: id, tags, content: { action: action.id, outcome: action.id, reasoning: '' } })
    return `Sent “${action.label}” to ${who(author, names)}.`
  }
  return h(`article.card${listed ? '.wide' : ''}`, { 'data-key': author + id },
    h('h3', title), h('p', muted(who(author, names), description && ` · ${description}`)),
    listed ? list(layout, fields, items) : facts(fields, state),
    actions.length > 0 && h('div.row', actions.map(action => button(action.label, answer(action), action.style))))
}

function list(layout, fields, items) {
  if (layout === 'inbox-table') {
    return table(fields.map(field => field.label), items.map(item => fields.map(field => value(field, item))))
  }
  const stage = layout === 'kanban' && fields.find(field => field.field_type === 'enum')
  const cards = some => some.map(item => h('div.card', facts(fields, item)))
  if (!stage) return h('div.grid', cards(items))
  const stages = [...new Set(items.map(item => String(item[stage.name])))]
  return h('div.grid', stages.map(name => h('div', h('h4', name), cards(items.filter(item => String(item[stage.name]) === name)))))
}

const facts = (fields, item) => h('dl', fields.map(field => [h('dt', field.label), h('dd', value(field, item))]))

function value({ name, field_type }, item) {
  const found = Object.hasOwn(item, name) ? item[name] : null
  if (found === null) return muted('none')
  if (typeof found === 'object') return json(found)
  const show = { bool: yes => (yes ? 'yes' : 'no'), enum: word => badge(String(word)), timestamp: when }
  return (show[field_type] ?? String)(found)
}
