// The box's API, under this tab's session.

const root = new URL('..', location.href) // The box may be served under a sub-path.

export class Refusal extends Error {
  constructor(status, message) {
    super(message)
    this.status = status
  }
}

export const session = () => JSON.parse(sessionStorage.getItem('session'))

export async function request(method, path, body, authorization) {
  authorization ??= session() && `Bearer ${session().token}`
  const response = await fetch(new URL(path, root), {
    method,
    body: body instanceof Blob ? body : body && JSON.stringify(body),
    headers: { 'Content-Type': body instanceof Blob ? body.type : 'application/json', ...(authorization && { Authorization: authorization }) },
    cache: 'no-store',
  }).catch(() => {
    throw new Refusal(0, 'The box does not answer. Is it running?')
  })
  if (response.ok) return response
  if (response.status === 401) sessionStorage.removeItem('session')
  const failure = await response.json().catch(() => ({ message: `HTTP ${response.status}` }))
  throw new Refusal(response.status, failure.message)
}

export async function get(path, query = {}) {
  return (await request('GET', `${path}?${new URLSearchParams(query)}`)).json()
}

export async function send(method, path, body) {
  return (await request(method, path, body)).json()
}

/** The start of a body as text, however large the body is. */
export async function preview(path, most = 200_000) {
  const reader = (await request('GET', path)).body.pipeThrough(new TextDecoderStream()).getReader()
  let text = ''
  for (let part; text.length <= most && !(part = await reader.read()).done; ) text += part.value
  reader.cancel()
  return text.length > most ? `${text.slice(0, most)}\n… (the rest is not shown)` : text
}

export async function signInByLink(code) {
  keep(await send('POST', 'v1/console/links/redeem', { code }))
}

/** NIP-07: the extension signs one NIP-98 request, which buys a session. */
export async function signInByExtension() {
  const url = new URL('v1/console/sessions', root).href
  const tags = [['u', url], ['method', 'POST'], ['nonce', String(Math.random())]]
  const created_at = Math.floor(Date.now() / 1000)
  const event = await window.nostr.signEvent({ kind: 27235, created_at, tags, content: '' })
  keep(await (await request('POST', url, undefined, `Nostr ${btoa(JSON.stringify(event))}`)).json())
}

export async function signOut() {
  await send('POST', 'v1/console/sessions/end', { token: session().token })
  sessionStorage.removeItem('session')
}

function keep(made) {
  sessionStorage.setItem('session', JSON.stringify(made))
}
