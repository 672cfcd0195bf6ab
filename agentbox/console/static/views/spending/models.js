// What models have used over time: all agents', or one's.

import { get } from '../../api.js'
import { dayChart, lastDays } from '../../chart.js'
import { chooser } from '../../chooser.js'
import { h } from '../../dom.js'
import { fromArray, list } from '../../list.js'
import { empty, muted, number, section } from '../../parts.js'

const PERIODS = [7, 30, 90, 365]
const TOKEN_COUNTS = ['input_tokens', 'cached_tokens', 'output_tokens']
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })

export function dollars(amount) {
  const maximumFractionDigits = amount > 0 && amount < 0.01 ? 4 : 2
  return amount.toLocaleString('en', { style: 'currency', currency: 'USD', maximumFractionDigits })
}

const MEASURES = {
  cost: { title: 'Cost at list prices', of: row => row.cost_usd ?? 0, format: dollars },
  tokens: {
    title: 'Tokens',
    of: row => row.input_tokens + row.output_tokens,
    format: amount => `${compact.format(amount)} tokens`,
  },
}

const sum = (rows, of) => rows.reduce((total, row) => total + of(row), 0)

/** `route` is the page's own, whose query holds the period and the measure. */
export async function modelUsage({ query, status }, route, { agent, budget } = {}) {
  const period = PERIODS.includes(Number(query.days)) ? Number(query.days) : 30
  const rows = await get('v1/usage', { agent, days: period })
  const usual = rows.some(row => row.cost_usd) ? 'cost' : 'tokens'
  const shown = Object.hasOwn(MEASURES, query.show) ? query.show : usual
  const { title, of, format } = MEASURES[shown]
  const byDay = Map.groupBy(rows, row => row.day)
  const days = lastDays(period).map(day => ({ day, value: sum(byDay.get(day) ?? [], of) }))
  const here = { route, query }
  return [
    h('div.list-tools',
      chooser(here, 'Period', 'days', period, PERIODS.map(days => [days, `The last ${days} days`])),
      rows.length > 0 &&
        chooser(here, 'Measure', 'show', shown, [['cost', 'Cost'], ['tokens', 'Tokens']])),
    rows.length ? [
      dayChart({ title, days, format, limit: shown === 'cost' ? budget : null }),
      section('By model', await byModel(rows, !agent && status.agents)),
    ] : empty('No model was used in this time.', null, { icon: 'spending' }),
  ]
}

/** With `agents`, those that the box has now, it names each row's. */
function byModel(rows, agents) {
  const identity = row => `${row.agent} ${row.model}`
  const groups = [...Map.groupBy(rows, identity).values()]
  const { cost, tokens } = MEASURES
  groups.sort((a, b) => sum(b, cost.of) - sum(a, cost.of) || sum(b, tokens.of) - sum(a, tokens.of))
  const named = name => (Object.hasOwn(agents, name) ? name : `${name} (removed)`)
  const cells = group => [
    ...(agents ? [named(group[0].agent)] : []),
    group[0].model,
    ...TOKEN_COUNTS.map(kind => number(sum(group, row => row[kind]))),
    group.some(row => row.cost_usd !== null) ? dollars(sum(group, cost.of)) : muted('no price'),
  ]
  return list({
    name: 'models',
    load: fromArray(groups, ([row]) => identity(row)),
    id: ([row]) => identity(row),
    columns: [...(agents ? ['Agent'] : []), 'Model', 'Input', 'Cached', 'Output', 'Cost'],
    row: cells,
    search: groups.length > 10,
  })
}
