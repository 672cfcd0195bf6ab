import { get, send } from '../api.js'
import { h } from '../dom.js'
import { button, empty, section, table, when, who } from '../parts.js'

let invitation

export default async function phones({ status, names }) {
  const [devices, rules] = await Promise.all(['device', 'rule'].map(role => get('v1/grants', { role })))
  const used = invitation && devices.some(device => !invitation.before.includes(device.proof))
  if (used || invitation?.expires_at < Date.now() / 1000) invitation = undefined

  async function invite() {
    const made = await send('POST', 'v1/devices/invitation')
    const rows = await get('v1/console/qr', { text: `nostr:${made.nprofile}` })
    invitation = { ...made, rows, before: devices.map(device => device.proof) }
  }
  const revoke = rule => () => send('DELETE', `v1/agents/${names[rule.key]}/rules?${new URLSearchParams({ tool: rule.scope })}`)
  return [
    h('h1', 'Phones'),
    section('Pair a phone', h('div.card',
      !status.relay.startsWith('wss:') && h('p.warning', `A phone cannot use ${status.relay}. Serve the box over TLS, and name that URL in server.public_urls.`),
      invitation ? steps(invitation) : [h('p', 'The phone keeps its own key, in any Nostr app with private messages.'), button('Show a pairing code', invite, 'primary')])),
    section('Paired', devices.length
      ? table(['Key', 'Ends', ''], devices.map(device => [h('code', who(device.key, names)), device.expires_at ? when(device.expires_at) : 'never',
        h('span', { 'data-key': device.key }, button('Unpair', () => send('DELETE', `v1/devices/${device.key}`), 'destructive'))]))
      : empty('No phone is paired yet.')),
    section('Standing approvals', rules.length
      ? table(['Agent', 'Tool', 'Ends', ''], rules.map(rule => [who(rule.key, names), h('code', rule.scope), when(rule.expires_at), button('Revoke', revoke(rule), 'destructive')]))
      : empty('No tool is approved in advance.')),
  ]
}

function steps({ rows, relay, agent, code, expires_at }) {
  const size = rows.length + 8
  const squares = rows.flatMap((row, y) => [...row].map((bit, x) => (bit === '1' ? `M${x + 4} ${y + 4}h1v1h-1z` : '')))
  return h('div.row.top',
    h('svg.qr', { viewBox: `0 0 ${size} ${size}`, role: 'img', 'aria-label': `QR code of ${agent}’s profile` }, h('path', { d: squares.join('') })),
    h('ol', h('li', 'In your app, add the relay ', h('code', relay), '.'), h('li', `Scan this to find ${agent}.`),
      h('li', 'Send it this message. The code runs out ', when(expires_at), '.', h('p.figure', code))))
}
