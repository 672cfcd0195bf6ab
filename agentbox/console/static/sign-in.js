// Signing in and out.

import { request, root, send } from './api.js'
import { h } from './dom.js'
import { eraseDrafts } from './drafts.js'
import { button } from './parts.js'
import { forgetSession, keepSession, session } from './session.js'

export function signInPage() {
  return h('main.sign-in', h('div.card',
    h('img', { src: 'icon.svg', alt: '' }),
    h('h1', 'Sign in'),
    h('p', 'On the box, run this. It gives a link that works once.'),
    h('pre', 'agentbox open'),
    button('Use a Nostr extension', signInByExtension)))
}

export async function signInByLink(code) {
  keepSession(await send('POST', 'v1/console/links/redeem', { code }))
}

/** NIP-07: the extension signs one NIP-98 request, which buys a session. */
async function signInByExtension() {
  if (!window.nostr) throw new Error('This browser has no Nostr extension.')
  const url = new URL('v1/console/sessions', root).href
  const tags = [['u', url], ['method', 'POST'], ['nonce', String(Math.random())]]
  const created_at = Math.floor(Date.now() / 1000)
  const event = await window.nostr.signEvent({ kind: 27235, created_at, tags, content: '' })
  const headers = { Authorization: `Nostr ${btoa(JSON.stringify(event))}` }
  keepSession(await (await request('POST', url, undefined, { headers })).json())
}

export async function signOut() {
  await send('POST', 'v1/console/sessions/end', { token: session().token })
  eraseDrafts()
  forgetSession()
}
