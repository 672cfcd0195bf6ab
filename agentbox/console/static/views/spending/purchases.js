// What the agents have bought, against the budget, and every receipt.

import { get } from '../../api.js'
import { dayChart } from '../../chart.js'
import { chooser } from '../../chooser.js'
import { h } from '../../dom.js'
import { item, list } from '../../list.js'
import { badge, callout, empty, link, muted, sats, section, table, when } from '../../parts.js'

const OUTCOMES = {
  paid: ['paid', 'good'],
  'pending-approval': ['needs approval', 'wait'],
  pending: ['outcome unknown', 'wait'],
  denied: ['denied', 'bad'],
  failed: ['failed', 'bad'],
}
/** What becomes of one that needed approval, while its buyer does not come back. */
const SINCE_APPROVED = {
  approved: ['approved, not paid yet', 'wait'],
  'approval-unused': ['approved, never paid', 'plain'],
}

export async function purchases(box, budget) {
  const [days, any, listed] = await Promise.all(
    [get('v1/pay/spending'), get('v1/pay/receipts', { limit: 1 }), receipts(box)])
  if (!budget.enabled && !any.length) {
    const text = 'Agents can pay for services, within a budget. To allow it, run this and restart.'
    return empty(text, 'agentbox config set payments.consumer.enabled true',
      { title: 'Purchases are off', icon: 'spending' })
  }
  const figure = (label, amount) => h('div.card', muted(label), h('p.figure', sats(amount)))
  const payers = budget.payers.filter(payer => payer.spent_sats > 0)
  return [
    !budget.enabled && callout('wait', 'Purchases are off now.'),
    h('div.stack',
      h('div.figures',
        figure('Spent today', budget.spent_sats), figure('Left today', budget.left_sats),
        figure('Most for one call', budget.max_sats_per_call),
        figure('Asks you above', budget.approval_threshold_sats)),
      budget.held_sats > 0 &&
        callout('wait', `${sats(budget.held_sats)} is held until some outcomes are known.`),
      dayChart({
        title: 'The last 30 days',
        days: days.map(each => ({ day: each.day, value: each.sats })),
        format: sats,
        limit: budget.daily_budget_sats,
      })),
    payers.length > 0 && section('Today', table(['Payer', 'Spent', 'Left'], payers.map(payer =>
      [payerName(box, payer.agent), sats(payer.spent_sats), sats(payer.left_sats)]))),
    section('Receipts', listed),
  ]
}

function payerName({ status }, agent) {
  if (!agent) return 'You'
  return Object.hasOwn(status.agents, agent) ? agent : `${agent} (removed)`
}

function receipts(box) {
  const outcome = Object.hasOwn(OUTCOMES, box.query.outcome) ? box.query.outcome : ''

  async function load({ query, cursor, limit }) {
    const page = await get('v1/pay/history', { query, outcome, before: cursor, limit })
    return { ...page, items: page.receipts }
  }

  const here = { route: ['spending', 'purchases'], query: box.query }
  const options = Object.entries(OUTCOMES).map(([value, [words]]) => [value, words])
  return list({
    name: 'receipts',
    load,
    id: receipt => `${receipt.urn} ${receipt.created_at}`,
    row: receipt => receiptRow(box, receipt),
    tools: chooser(here, 'Outcome', 'outcome', outcome, [['', 'Any outcome'], ...options]),
    empty: empty(outcome ? 'No receipt has that outcome.' : 'Each payment leaves a receipt.'),
  })
}

function receiptRow(box, receipt) {
  const { agent, memo, origin, amount_sats, fee_sats, outcome, reason, message } = receipt
  const state = SINCE_APPROVED[reason] ?? OUTCOMES[outcome]
  let why = outcome !== 'paid' && message
  if (reason === 'pending-approval') why = link(['now'], 'Decide it')
  if (reason === 'approved') why = 'It is paid if the buyer asks again within an hour of that.'
  return item({
    title: memo || origin,
    about: [payerName(box, agent), ' · ', when(receipt.created_at),
      fee_sats > 0 && ` · with a fee of ${sats(fee_sats)}`, why && h('div', why)],
    aside: [badge(...state), h('strong', sats(amount_sats + fee_sats))],
  })
}
