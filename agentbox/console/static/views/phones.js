// The devices that reach the box, and what agents may do without asking them.

import { get, send, withQuery } from '../api.js'
import { confirm, formDialog } from '../dialog.js'
import { h, useStyles } from '../dom.js'
import { icon } from '../icons.js'
import { fromArray, item, list } from '../list.js'
import { badge, button, empty, link, pageHeader, section, when } from '../parts.js'
import { go } from '../router.js'
import { session } from '../session.js'
import { pairingPage, startPairing } from './phones-pairing.js'

await useStyles(new URL('phones.css', import.meta.url))

const SEARCH_FROM = 6
const LAPTOP = 'M5 6.5q0-1 1-1h12q1 0 1 1v9H5zM2.5 18.5h19'
const ICONS = { app: 'chat', browser: 'phones', session: LAPTOP }

export default async function phones(box, page, kind) {
  if (page === 'pair') return pairingPage(box, kind)
  const rules = await ruleList(box.attention.rules)
  if (!box.isOperator) return thisDevice(rules)
  const [paired, sessions] = await Promise.all([pairedList(), sessionList()])
  return [
    pageHeader('Phones', {
      about: 'Chat with your agents and decide what they ask for, wherever you are.',
      actions: button([icon('add'), 'Pair a phone'], pair, 'primary'),
    }),
    section('Paired devices', paired),
    section('Standing approvals', rules),
    section('Signed-in browsers', sessions,
      h('p.muted', 'Other websites that you let into your pod are under ', link(['apps'], 'Apps'),
        '.')),
  ]
}

function thisDevice(rules) {
  return [
    pageHeader('Phones', {
      about: 'This device is paired. To pair or unpair others, use the box’s own computer.',
    }),
    section('Standing approvals', rules),
  ]
}

async function pair() {
  await startPairing('browser')
  go(['phones', 'pair', 'browser'])
}

function loadDevices(paired) {
  return async ({ query, cursor, limit }) => {
    const page = await get('v1/devices', { query, paired, limit, after: cursor })
    return { ...page, items: page.devices }
  }
}

function pairedList() {
  return list({
    name: 'devices',
    searchFrom: SEARCH_FROM,
    load: loadDevices(true),
    id: device => device.id,
    row: device => deviceRow(device, button('Unpair', () => unpair(device), 'destructive.small')),
    empty: empty('Choose “Pair a phone”, and scan the code with its camera.', null,
      { title: 'No phone is paired yet', icon: 'phones' }),
  })
}

function sessionList() {
  const ending = browser => browser.id === session().id
    ? badge('This browser', 'good')
    : button('Revoke', () => revoke(browser), 'destructive.small')
  return list({
    name: 'browsers',
    searchFrom: SEARCH_FROM,
    load: loadDevices(false),
    id: browser => browser.id,
    row: browser => deviceRow(browser, ending(browser)),
  })
}

function deviceRow(device, ending) {
  return item({
    icon: ICONS[device.kind],
    title: h('bdi', device.name),
    about: [
      device.used_at ? ['Last used ', when(device.used_at)] : 'Not used yet',
      device.until && [' · Ends ', when(device.until)],
      device.npub && h('code.phones-npub', device.npub),
    ],
    aside: [button('Rename', () => rename(device), 'quiet.small'), ending],
  })
}

async function rename({ id, name }) {
  await formDialog({
    title: `Rename ${name}`,
    key: `name of ${id}`,
    fields: [{ name: 'name', label: 'Name', value: name, required: true, maxlength: 80 }],
    onsubmit: values => send('PATCH', `v1/devices/${id}`, values),
  })
}

async function unpair({ id, name }) {
  const text = 'It is shut out at once. Its running messages and standing approvals end too.'
  if (!(await confirm({ title: `Unpair ${name}?`, text, action: 'Unpair' }))) return
  await end(`v1/devices/${id}`)
  return `${name} is unpaired.`
}

async function revoke({ id, name }) {
  const text = 'Do this if someone else may have used it. It is signed out, and what it ' +
    'asked of your agents is stopped. Check your agents, triggers and paired devices afterwards.'
  if (!(await confirm({ title: `Revoke ${name}?`, text, action: 'Revoke' }))) return
  await end(`v1/tokens/${id}`)
  return `${name} is signed out.`
}

function ruleList(rules) {
  async function askAgain({ agent, tool }) {
    await end(withQuery(`v1/agents/${agent}/rules`, { tool }))
    return `${agent} must ask again.`
  }
  return list({
    name: 'standing approvals',
    searchFrom: SEARCH_FROM,
    load: fromArray(rules, rule => `${rule.agent} ${rule.reach}`),
    id: rule => `${rule.agent} ${rule.tool}`,
    row: rule => item({
      icon: 'check',
      title: `${rule.agent} may ${rule.reach}`,
      about: ['Without asking', rule.until && [' · Ends ', when(rule.until)]],
      aside: button('End now', () => askAgain(rule), 'destructive.small'),
    }),
    empty: empty('When you let an agent use a tool without asking, you can end that here.'),
  })
}

/** If another tab has ended it already, that is just as good. */
async function end(path) {
  await send('DELETE', path).catch(error => {
    if (error.status !== 404) throw error
  })
}
