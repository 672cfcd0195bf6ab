// Signing in by a link, a pairing code or a Nostr extension, and signing out.

import { root, send, syncWithBox } from './api.js'
import { digest, thumbprint } from './browser-key.js'
import { confirm } from './dialog.js'
import { h } from './dom.js'
import { eraseDrafts } from './drafts.js'
import { form } from './form.js'
import { button, callout } from './parts.js'
import { endedSession, forgetSession, keepSession, session } from './session.js'

const BROWSERS = { Edge: /Edg/, Firefox: /Firefox|FxiOS/, Chrome: /Chrom|CriOS/, Safari: /Safari/ }
const SYSTEMS = ['iPhone', 'iPad', 'Android', 'Windows', 'Mac', 'Linux']
const SIGN_OUT_WAIT_MS = 2000

/** Why the last link did not work, and the link's code if it is worth another try. */
let failed = null

const inAddress = name => location.hash.match(`^#${name}=(.+)`)?.[1]
export const isPairing = () => Boolean(inAddress('pair'))

/** Use the sign-in link in the address, if there is one. A used one signs nobody out. */
export async function followLink() {
  const code = inAddress('code')
  if (!code || !isSecureContext) return
  await tryLink(code)
  if (inAddress('code')) history.replaceState(null, '', location.pathname)
}

export function signInPage() {
  const content = !isSecureContext ? insecure() : isPairing() ? pairing() : waysIn()
  return h('main.sign-in', h('div.card', h('img', { src: 'icon.svg', alt: '' }), content))
}

export async function signOut() {
  const { token, is_operator } = session()
  const question = {
    title: 'Sign out of this device?',
    text: 'You will have to pair it again to come back.',
    action: 'Sign out',
  }
  if (!is_operator && !(await confirm(question))) return
  const signal = AbortSignal.timeout(SIGN_OUT_WAIT_MS)
  await send('POST', 'v1/console/sessions/end', { token }, { signal }).catch(() => {})
  eraseDrafts()
  sessionStorage.clear()
  await forgetSession()
}

function waysIn() {
  const wasPaired = endedSession()?.is_operator === false
  const isLocal = location.protocol === 'http:'
  return [
    h('h1', 'Sign in to agentbox'),
    failed && callout('wait', h('p', failed.message),
      failed.code && button('Try again', () => tryLink(failed.code))),
    !failed && endedSession() && callout('wait', 'This browser is no longer signed in.'),
    h('p', 'On the computer that runs the box, enter this command. It opens the console.'),
    h('pre', isLocal ? 'agentbox open' : 'agentbox open --public'),
    h('details', { open: wasPaired }, h('summary', 'Pair this device with a code'), pairingForm()),
    h('details', h('summary', 'Sign in with a Nostr key'),
      h('p.muted', 'It must be the operator’s key, or a paired one.'),
      button('Use a Nostr extension', signInByExtension)),
  ]
}

function pairing() {
  return [
    h('h1', 'Pair this device'),
    h('p.muted', 'It can then chat with your agents and decide what they ask for. ',
      'It stays signed in until you unpair it.'),
    session()?.is_operator && callout('wait',
      'You are signed in here with all rights, and pairing would leave you fewer. ',
      h('a', { href: '#/' }, 'Stay as you are')),
    pairingForm(inAddress('pair')),
  ]
}

function pairingForm(codeInLink) {
  async function onsubmit({ code = codeInLink, name }) {
    await redeem(code, name)
    location.replace('#/')
  }
  const hint = 'In a console that is signed in, open Phones and choose “Pair a phone”.'
  const code = { name: 'code', label: 'Pairing code', hint, autocapitalize: 'characters' }
  return form({
    key: 'pairing',
    fields: [
      !codeInLink && { ...code, required: true, maxlength: 100 },
      { name: 'name', label: 'Name of this device', value: browserName(), maxlength: 80 },
    ],
    submit: 'Pair',
    onsubmit,
  })
}

function insecure() {
  const port = location.port || 80
  return [
    h('h1', 'This address is not secure'),
    h('p', 'Over plain http, others on the network could read and change what you do here, ',
      'so the console does not sign in.'),
    h('p', 'Put the box behind https, for example with Tailscale. Or open a tunnel from this ',
      `computer, and use http://localhost:${port}:`),
    h('pre', `ssh -L ${port}:${location.hostname}:${port} ${location.hostname}`),
  ]
}

async function tryLink(code) {
  try {
    await redeem(code, browserName())
  } catch (error) {
    if (!session()) failed = { message: error.message, code: error.status === 0 && code }
  }
}

async function redeem(code, name) {
  await start('v1/console/links/redeem', { code, name, thumbprint: await thumbprint() })
}

/** NIP-07: the extension signs one NIP-98 request, which buys a session. */
async function signInByExtension() {
  if (!window.nostr) throw new Error('This browser has no Nostr extension.')
  const url = new URL('v1/console/sessions', root).href
  const body = { thumbprint: await thumbprint(), name: browserName() }
  const payload = hexOf(await digest(JSON.stringify(body)))
  const tags = Object.entries({ u: url, method: 'POST', payload, nonce: crypto.randomUUID() })
  const created_at = Math.floor(Date.now() / 1000)
  const event = await window.nostr.signEvent({ kind: 27235, created_at, tags, content: '' })
  await start(url, body, { Authorization: `Nostr ${btoa(JSON.stringify(event))}` })
}

async function start(path, body, headers) {
  await syncWithBox()
  keepSession(await send('POST', path, body, { headers, unsigned: true }))
  failed = null
}

function browserName() {
  const { userAgent } = navigator
  const browser = Object.keys(BROWSERS).find(name => BROWSERS[name].test(userAgent))
  const system = SYSTEMS.find(name => userAgent.includes(name))
  return [browser ?? 'A browser', system].filter(Boolean).join(' on ')
}

const hexOf = bytes => Array.from(bytes, byte => byte.toString(16).padStart(2, '0')).join('')
