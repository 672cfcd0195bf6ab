import { get } from '../api.js'
import { h } from '../dom.js'
import { badge, empty, muted, sats, section, table, when } from '../parts.js'

export default async function spending() {
  const [budget, days, receipts] = await Promise.all([get('v1/pay/budget'), get('v1/pay/spending'), get('v1/pay/receipts', { limit: 50 })])
  const figure = (label, count) => h('div.card', muted(label), h('p.figure', sats(count)))
  return [
    h('h1', 'Spending'),
    budget.enabled || receipts.length ? [
      !budget.enabled && h('p.warning', 'Spending is off now.'),
      h('div.figures', figure('Spent today', budget.spent_sats), figure('Left today', budget.left_sats),
        figure('Most per call', budget.max_sats_per_call), figure('Asks you above', budget.approval_threshold_sats)),
      section('The last 30 days', h('div.card', chart(days, budget.daily_budget_sats))),
      section('Today', table(['Payer', 'Spent', 'Left'], budget.payers.map(each => [each.agent ?? 'operator', sats(each.spent_sats), sats(each.left_sats)]))),
    ] : empty('This box pays for nothing until you allow it.', 'agentbox config set payments.consumer.enabled true'),
    section('Receipts', receipts.length
      ? table(['When', 'Payer', 'For', 'Amount', 'Outcome'], receipts.map(each => [when(each.created_at), each.agent ?? 'operator',
        each.memo || each.origin, sats(each.amount_sats + each.fee_sats), [badge(each.outcome), each.outcome !== 'paid' && h('p', muted(each.message))]]))
      : empty('Every attempt to pay leaves a receipt here.', 'agentbox fetch URL')),
  ]
}

function chart(days, budget) {
  const most = Math.max(1, budget, ...days.map(day => day.sats))
  const y = count => 100 - (98 * count) / most
  const bar = ({ day, sats: count }, n) =>
    h('rect', { x: n + 0.15, width: 0.7, y: Math.min(y(count), 99), height: 100 }, h('title', `${day}: ${sats(count)}`))
  return [
    h('small', `Daily budget: ${sats(budget)}`),
    h('svg.chart', { viewBox: `0 0 ${days.length} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': 'Sats spent each day, against the budget' },
      days.map(bar), h('line', { x1: 0, x2: days.length, y1: y(budget), y2: y(budget) })),
    h('div.row.spread', h('small', days[0].day), h('small', 'today')),
  ]
}
