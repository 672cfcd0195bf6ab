// A bar for each day. Whoever cannot see it gets its summary, and the same figures as a table.

import { h, useStyles } from './dom.js'
import { table } from './parts.js'

await useStyles(new URL('chart.css', import.meta.url))

const dayName = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', timeZone: 'UTC' })
const named = day => dayName.format(new Date(day))

/** `days` are {day: '2026-03-01', value}, oldest first. `limit` is a daily budget, if any. */
export function dayChart({ title, days, format, limit }) {
  const highest = days.reduce((best, each) => (each.value > best.value ? each : best))
  const total = days.reduce((sum, each) => sum + each.value, 0)
  // A budget far above all use would flatten every bar.
  const showsLimit = limit > 0 && limit <= 4 * highest.value
  const top = Math.max(highest.value, showsLimit ? limit : 0) || 1
  const share = value => `${(100 * value) / top}%`
  const bar = ({ day, value }) =>
    h('div.chart-day', { title: `${named(day)}: ${format(value)}` },
      h('i', { class: value > 0 && 'used', style: { height: share(value) } }))
  const most = total ? `The most was ${format(highest.value)}, on ${named(highest.day)}.` : ''
  const used = days.filter(each => each.value > 0).reverse()
  return h('figure.card.chart',
    h('figcaption', h('span.muted', title), h('p.figure', format(total))),
    h('div.chart-plot', { role: 'img', 'aria-label': `A bar for each day. ${most}` },
      days.map(bar),
      total > 0 && h('span.chart-top', { class: showsLimit && top === limit && 'unseen' },
        format(top)),
      showsLimit && h('span.chart-limit', { style: { bottom: share(limit) } },
        `Budget: ${format(limit)}`)),
    h('div.row.spread', h('small', named(days[0].day)), h('small', 'Today (UTC)')),
    total > 0 && h('details', h('summary', 'Show as a table'),
      table(['Day', 'Amount'], used.map(each => [named(each.day), format(each.value)]))))
}

/** The last so many UTC days, oldest first. */
export function lastDays(many) {
  const ago = days => new Date(Date.now() - days * 86_400_000).toISOString().slice(0, 10)
  return Array.from({ length: many }, (_, at) => ago(many - 1 - at))
}
