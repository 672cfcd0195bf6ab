// This browser's session, which all its tabs share. Its token is useless without the browser's
// key, which signs each request (DPoP, RFC 9449) and which no script can read.

import { base64url, browserKey, destroyBrowserKey, digest, signedJwt } from './browser-key.js'

export const root = new URL('..', location.href) // The box may be served under a sub-path.

const CLOCK_TOLERANCE_SECONDS = 30
const stored = name => JSON.parse(localStorage.getItem(name))
let ended = null

/** {token, key, id, is_operator}, or null. */
export const session = () => stored('session')

/** The last session, if the box ended it and not the user. */
export const endedSession = () => ended

export function keepSession(made) {
  ended = null
  localStorage.setItem('session', JSON.stringify(made))
  navigator.storage.persist() // Or a browser that is short of space may drop the key.
}

export function keepNonce({ nonce, now, base }) {
  localStorage.setItem('nonce', JSON.stringify({ nonce, base, ahead: now - Date.now() / 1000 }))
}

/** Differs once the proofs that were made before have become unacceptable. */
export function proofTerms() {
  const { nonce, ahead } = stored('nonce') ?? {}
  return `${session()?.id} ${nonce} ${Math.round(ahead / CLOCK_TOLERANCE_SECONDS)}`
}

/** With the key gone, nobody can use the session, even if the box never hears of it. */
export async function forgetSession() {
  localStorage.removeItem('session')
  await destroyBrowserKey()
  dispatchEvent(new Event('refresh'))
}

export function endedByTheBox(refused) {
  if (session()?.token !== refused.token) return // Another tab has signed in meanwhile.
  ended = refused
  localStorage.removeItem('session')
  dispatchEvent(new Event('refresh'))
}

/** The headers that prove a request to be this session's. */
export async function credentials(method, url) {
  const token = session()?.token
  if (!token) return {}
  const { nonce, base, ahead = 0 } = stored('nonce') ?? {}
  const claims = {
    jti: crypto.randomUUID(),
    htm: method,
    // By the box's own name for itself, so that a tunnel from another port works too.
    htu: `${base}/${url.pathname.slice(root.pathname.length)}`,
    iat: Math.round(Date.now() / 1000 + ahead),
    ath: base64url(await digest(token)),
    nonce,
  }
  return { Authorization: `DPoP ${token}`, DPoP: await signedJwt(await browserKey(), claims) }
}
