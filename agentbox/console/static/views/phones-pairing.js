// Showing a pairing code. The box says whether it still works, so a dead one is never shown.

import { get, send } from '../api.js'
import { h } from '../dom.js'
import { button, callout, empty, pageHeader, refresh, tabs, when } from '../parts.js'
import { recall, remember } from '../router.js'

const PATHS = { browser: 'v1/devices/browser-invitation', app: 'v1/devices/invitation' }
const TABS = { browser: 'In its browser', app: 'In a Nostr app' }
const QUIET_ZONE = 4

export async function startPairing(kind) {
  await send('POST', PATHS[kind])
}

export async function pairingPage({ status, state }, asked) {
  const kind = asked === 'app' ? 'app' : 'browser'
  const [invitation, { devices }] = await Promise.all([
    get(PATHS[kind]),
    get('v1/devices', { paired: true, limit: 1000 }),
  ])
  clearTimeout(state.expiry)
  if (invitation) {
    if (recall('shown')?.code !== invitation.code) {
      remember('shown', { code: invitation.code, paired: devices.map(stamp) })
    }
    state.expiry = setTimeout(refresh, Math.max(invitation.expires_at * 1000 - Date.now(), 1000))
  }
  const choices = Object.entries(TABS).map(([name, label]) => [label, ['phones', 'pair', name]])
  return [
    pageHeader('Pair a phone', { back: ['Phones', ['phones']] }),
    tabs('Ways to pair', TABS[kind], choices),
    !status.relay.startsWith('wss:') && unreachable(),
    invitation ? await steps(kind, invitation) : withoutCode(kind, devices),
  ]
}

const stamp = device => `${device.id} ${device.since}`

function withoutCode(kind, devices) {
  const shown = recall('shown')
  const fresh = shown && devices.find(device => !shown.paired.includes(stamp(device)))
  if (fresh) {
    return empty('It can now chat with your agents and decide what they ask for.',
      h('a.button.primary', { href: '#/phones' }, 'Done'),
      { title: `${fresh.name} is paired`, icon: 'check' })
  }
  const show = label => button(label, () => startPairing(kind), 'primary')
  if (shown) {
    return empty('It ran out, or the box has restarted.', show('Show a new code'),
      { title: 'That code no longer works', icon: 'clock' })
  }
  const about = kind === 'app'
    ? 'Message your agents from any Nostr app that has private messages, such as Amethyst.'
    : 'The phone gets this console, and can keep it on its home screen.'
  return empty(about, show('Show a pairing code'), { icon: 'phones' })
}

function unreachable() {
  return callout('wait',
    h('p', h('strong', 'A phone cannot reach this box yet. '),
      'It needs an https address, from Tailscale or a reverse proxy. Name that address on the ',
      'box’s computer, and restart the box:'),
    h('code', 'agentbox config set server.public_urls https://box.example'))
}

async function steps(kind, invitation) {
  const isApp = kind === 'app'
  const picture = await qrCode(isApp ? `nostr:${invitation.nprofile}` : invitation.url)
  const instructions = isApp ? appSteps(invitation) : browserSteps(invitation)
  return h('div.card.phones-steps', picture, h('div',
    h('ol', instructions.map(step => h('li', step))),
    h('p.figure.phones-code', invitation.code),
    h('p.muted', 'The code works once, and runs out ', when(invitation.expires_at), '.')))
}

const browserSteps = ({ url }) => [
  'Scan this with the phone’s camera, and tap Pair.',
  'To install it, choose “Add to Home Screen” in the browser’s menu.',
  ['On an iPhone, install it first, from ', h('code', url.split('#')[0]),
    '. Then open the app and type this code:'],
]

const appSteps = ({ relay, agent }) => [
  ['In the app, add the relay ', h('code', relay), '.'],
  `Scan this to find ${agent}.`,
  'Send it this code as a private message:',
]

async function qrCode(text) {
  const rows = await send('POST', 'v1/render/qr', { text })
  const square = (x, y) => `M${x + QUIET_ZONE} ${y + QUIET_ZONE}h1v1h-1z`
  const dark = rows.flatMap((row, y) => [...row].map((bit, x) => (bit === '1' ? square(x, y) : '')))
  const size = rows.length + 2 * QUIET_ZONE
  const attributes = { viewBox: `0 0 ${size} ${size}`, role: 'img', 'aria-label': 'QR code' }
  return h('svg.phones-qr', attributes, h('path', { d: dark.join('') }))
}
