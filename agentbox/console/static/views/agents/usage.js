// What an agent's models have used, and its budgets.

import { get } from '../../api.js'
import { h } from '../../dom.js'
import { form } from '../../form.js'
import { section } from '../../parts.js'
import { dollars, modelUsage } from '../spending/models.js'
import { changeAgent, pathOf } from './shared.js'

export default async function usage(box, { name }) {
  const details = box.isOperator && (await get(pathOf(name)))
  const budget = details.settings?.daily_budget_usd
  return [
    await modelUsage(box, ['agents', name, 'usage'], { agent: name, budget }),
    section('Daily budgets', details
      ? budgets(name, details)
      : h('p.muted', 'A paired device cannot change them.')),
  ]
}

function budgets(name, { settings, spent_usd, unattended_spent_usd }) {
  function field(setting, label, spent, more) {
    const value = settings[setting]
    const isUsedUp = value !== null && spent >= value
    const hint = [`${dollars(spent)} counted today. `, isUsedUp && h('strong.bad', 'Used up.')]
    return { name: setting, label, value, hint, type: 'number', min: 0, step: 'any', ...more }
  }
  return form({
    key: `budget ${name}`,
    fields: [
      h('p.hint', 'At a budget it stops until 00:00 UTC. Tokens with no known price count too.'),
      field('daily_budget_usd', 'In all, in dollars', spent_usd, { placeholder: 'No limit' }),
      field('unattended_budget_usd', 'For triggers and tasks, in dollars', unattended_spent_usd,
        { required: true }),
    ],
    async onsubmit(values) {
      // With no change at all, the box would start the agent anew.
      const isChanged = Object.keys(values).some(key => values[key] !== settings[key])
      if (isChanged) await changeAgent(name, values)
      return 'The budgets are saved.'
    },
  })
}
