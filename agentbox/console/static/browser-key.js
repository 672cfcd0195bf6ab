// The browser's signing key. It is kept in IndexedDB, and cannot be exported.

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' }
const utf8 = text => new TextEncoder().encode(text)
let loaded = null

// Another tab may have signed out and in again, with a new key.
addEventListener('storage', event => event.key === 'session' && (loaded = null))

/** {privateKey, jwk, thumbprint}. It is made at first use. */
export function browserKey() {
  return (loaded ??= navigator.locks.request('key', loadOrMake))
}

/** For signing in, which must not use a key that another tab has destroyed. */
export async function thumbprint() {
  loaded = null
  return (await browserKey()).thumbprint
}

export async function destroyBrowserKey() {
  await navigator.locks.request('key', () => inStore(store => store.delete('key')))
  loaded = null
}

export async function signedJwt({ privateKey, jwk }, claims) {
  const parts = [{ typ: 'dpop+jwt', alg: 'ES256', jwk }, claims]
  const text = parts.map(part => base64url(utf8(JSON.stringify(part)))).join('.')
  return `${text}.${base64url(await crypto.subtle.sign(ALGORITHM, privateKey, utf8(text)))}`
}

export async function digest(text) {
  return new Uint8Array(await crypto.subtle.digest('SHA-256', utf8(text)))
}

async function loadOrMake() {
  const found = await inStore(store => store.get('key'))
  if (found) return found
  const { privateKey, publicKey } = await crypto.subtle.generateKey(ALGORITHM, false, ['sign'])
  const { crv, kty, x, y } = await crypto.subtle.exportKey('jwk', publicKey)
  const jwk = { crv, kty, x, y } // RFC 7638 hashes these members, in this order.
  const made = { privateKey, jwk, thumbprint: base64url(await digest(JSON.stringify(jwk))) }
  await inStore(store => store.put(made, 'key'))
  return made
}

function inStore(ask) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open('agentbox')
    opening.onupgradeneeded = () => opening.result.createObjectStore('keys')
    opening.onerror = () => reject(opening.error)
    opening.onsuccess = () => {
      const transaction = opening.result.transaction('keys', 'readwrite')
      const asked = ask(transaction.objectStore('keys'))
      transaction.oncomplete = () => resolve(asked.result)
      transaction.onabort = () => reject(transaction.error)
      opening.result.close()
    }
  })
}

export function base64url(bytes) {
  const base64 = btoa(String.fromCharCode(...new Uint8Array(bytes)))
  return base64.replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '')
}
