// What the agents cost: their models, and what they buy.

import { get } from '../api.js'
import { pageHeader, tabs } from '../parts.js'
import { modelUsage } from './spending/models.js'
import { purchases } from './spending/purchases.js'

export default async function spending(box, page) {
  const budget = await get('v1/pay/budget')
  const showsPurchases = page ? page === 'purchases' : budget.enabled
  return [
    pageHeader('Spending'),
    tabs('Kinds of spending', showsPurchases ? 'Purchases' : 'Models', [
      ['Models', ['spending', 'models']],
      ['Purchases', ['spending', 'purchases']],
    ]),
    await (showsPurchases ? purchases(box, budget) : modelUsage(box, ['spending', 'models'])),
  ]
}
