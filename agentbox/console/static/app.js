// The frame: signing in, choosing a view, and drawing it again whenever the box changes.

import { get, session, signInByExtension, signInByLink, signOut } from './api.js'
import { noteMoves } from './clicks.js'
import { h, update } from './dom.js'
import { button, empty, hex, href, notify } from './parts.js'
import chat from './views/chat.js'
import code from './views/code.js'
import knowledge from './views/knowledge.js'
import now from './views/now.js'
import peers from './views/peers.js'
import phones from './views/phones.js'
import pod from './views/pod.js'
import spending from './views/spending.js'
import work from './views/work.js'

const VIEWS = { now, chat, work, pod, knowledge, spending, peers, code, phones }
const capital = name => name[0].toUpperCase() + name.slice(1)
const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds))
const brand = () => h('span.brand', h('img', { src: 'icon.svg', alt: '' }), 'agentbox')

async function context() {
  const [status, peers, { approvals }] = await Promise.all([get('v1/status'), get('v1/peers'), get('v1/approvals')])
  const names = { [hex(status.operator)]: 'operator', [session().key]: 'you' }
  for (const [name, did] of Object.entries(status.agents)) names[hex(did)] = name
  for (const peer of peers) {
    names[peer.operator] = peer.alias
    for (const [name, key] of Object.entries(peer.agents)) names[key] = `${peer.alias}/${name}`
  }
  return { status, peers, approvals, names }
}

async function page() {
  const [asked, ...route] = location.hash.slice(2).split('/')
  const name = Object.hasOwn(VIEWS, asked) ? asked : 'now'
  let box, content
  try {
    box = await context()
    content = await VIEWS[name](box, ...route.map(decodeURIComponent))
  } catch (error) {
    if (!session()) return signIn()
    content = [h('h1', capital(name)), empty(error.message)]
  }
  const waiting = box?.approvals.length
  document.title = `${waiting ? `(${waiting}) ` : ''}${capital(name)} · agentbox`
  return h('div.frame',
    h('header', brand(),
      h('nav', { 'aria-label': 'Views' }, Object.keys(VIEWS).map(view =>
        h('a', { href: href([view]), 'aria-current': view === name && 'page' },
          capital(view), view === 'now' && waiting > 0 && [' ', h('span.count', waiting)]))),
      button('Sign out', signOut, 'quiet')),
    h('main', { 'data-key': name, tabindex: -1 }, content))
}

function signIn() {
  const byExtension = () => (window.nostr ? signInByExtension() : 'This browser has no NIP-07 extension.')
  return h('main.card.sign-in', brand(), h('h1', 'Sign in'),
    h('p', 'On the box, run this. It gives a link that works once.'), h('pre', 'agentbox open'),
    h('p', 'Or sign with the operator’s key, or a paired one.'),
    button('Use a Nostr extension', byExtension, 'primary'))
}

let begun = 0, shown = 0
async function draw() {
  const [turn, hash] = [++begun, location.hash]
  const fresh = h('div', { id: 'app' }, session() ? await page() : signIn())
  if (turn < shown || hash !== location.hash) return // A slow answer must not undo a later one.
  shown = turn
  noteMoves(() => update(document.getElementById('app'), fresh))
}

async function arrive() {
  const [, code] = location.hash.match(/^#code=(.+)/) ?? []
  if (code) {
    history.replaceState(null, '', location.pathname)
    await signInByLink(code).catch(error => notify(error.message))
  }
  await draw()
}

addEventListener('hashchange', async () => {
  await arrive()
  if (document.activeElement === document.body) document.querySelector('main').focus({ preventScroll: true })
})
addEventListener('refresh', draw)
await arrive()
for (let after = -1; ; await pause(250)) {
  if (!session() || document.hidden) continue
  after = await get('v1/console/changes', { after }).catch(() => pause(2000).then(() => -1))
  await draw()
}
