// The panels that agents publish (ACSP): their state, and the buttons that answer them.

import { get, send } from '../../api.js'
import { h } from '../../dom.js'
import { badge, button, facts, hex, json, muted, section, table, when, who } from '../../parts.js'

const STYLES = new Set(['primary', 'secondary', 'destructive'])

export async function panels(box) {
  // The box makes this one for each of its agents, and Agents says more.
  const own = new Set(box.agents.map(agent => hex(agent.did)))
  const isStatus = ({ id, author }) => id === 'agent-status' && own.has(hex(author))
  const all = (await get('v1/acsp/panels')).filter(each => !isStatus(each))
  return all.length > 0 && section('Panels', h('div.grid', all.map(each => panel(each, box))))
}

function panel({ id, author, definition, state }, { names, isOperator }) {
  const { title, description, fields, actions, layout } = definition
  // A table or a board shows the first list in the state, each item by the same fields.
  const isList = value => Array.isArray(value) && value.length && value.every(Object.isExtensible)
  const items = Object.values(state).find(isList)
  const isListed = items && !fields.some(field => state[field.name] === items)

  async function answer(action) {
    const events = await get('v1/acsp/events', { kind: 31400, d: id })
    const tags = [['e', events.find(event => event.pubkey === hex(author)).id], ['p', hex(author)]]
    const content = { action: action.id, outcome: action.id, reasoning: '' }
    await send('POST', 'v1/acsp/events', { kind: 31403, d: id, tags, content })
    return `Sent “${action.label}” to ${who(author, names)}.`
  }

  const press = action =>
    button(action.label, () => answer(action), STYLES.has(action.style) ? action.style : undefined)
  return h('article.card', { 'data-key': author + id, class: isListed && 'now-wide' },
    h('h3', title),
    h('p.muted', who(author, names), description && ` · ${description}`),
    isListed ? listed(layout, fields, items) : described(fields, state),
    actions.length > 0 && (isOperator
      ? h('div.row', actions.map(press))
      : h('p.muted', 'A paired device cannot use this panel’s buttons.')))
}

function listed(layout, fields, items) {
  if (layout === 'inbox-table') {
    const cells = item => fields.map(field => value(field, item))
    return table(fields.map(field => field.label), items.map(cells))
  }
  const cards = some => some.map(item => h('div.card', described(fields, item)))
  const stage = layout === 'kanban' && fields.find(field => field.field_type === 'enum')
  if (!stage) return h('div.grid', cards(items))
  const columns = Map.groupBy(items, item => String(item[stage.name]))
  return h('div.grid', [...columns].map(([name, some]) => h('div', h('h4', name), cards(some))))
}

const described = (fields, item) => facts(fields.map(field => [field.label, value(field, item)]))

function value({ name, field_type }, item) {
  const found = Object.hasOwn(item, name) ? item[name] : null
  if (found === null) return muted('none')
  if (typeof found === 'object') return json(found)
  if (field_type === 'bool') return found ? 'yes' : 'no'
  if (field_type === 'enum') return badge(String(found))
  return field_type === 'timestamp' ? when(found) : String(found)
}
