// The box's API, under this browser's session. Paths have no leading slash: 'v1/status'.

import { h } from './dom.js'
import { credentials, endedByTheBox, keepNonce, proofTerms, root, session } from './session.js'

export { root }

/** A browser has six connections to a host for all its tabs. Slow requests may hold this many. */
const SLOW_LANES = 3
let checking = null

/** A failed request. The status is 0 if no answer came, and then it may or may not have acted. */
export class Refusal extends Error {
  constructor(status, message, code) {
    super(message)
    this.status = status
    this.code = code
  }
}

/** Gives the Response. A Blob is sent as it is, and any other body as JSON. */
export async function request(method, path, body, options = {}) {
  const url = new URL(path, root)
  if (url.origin !== root.origin) throw new Refusal(400, `${url.origin} is not this box.`)
  const signedWith = proofTerms()
  let response = await attempt(method, url, body, options)
  if (response.status === 401 && !options.unsigned && (await isStillSignedIn())) {
    // With sound terms, the browser itself has sent it twice, and the first may have acted.
    const isSafe = method === 'GET' || proofTerms() !== signedWith
    if (isSafe) response = await attempt(method, url, body, options)
  }
  if (response.ok) return response
  const failure = await response.json().catch(() => ({}))
  const message = failure.message ?? `The box answered with HTTP ${response.status}.`
  throw new Refusal(response.status, message, failure.error)
}

async function attempt(method, url, body, { signal, headers, unsigned } = {}) {
  const isFile = body instanceof Blob
  const type = isFile ? body.type || 'application/octet-stream' : 'application/json'
  const proof = unsigned ? {} : await credentials(method, url)
  return fetch(url, {
    method,
    signal,
    body: isFile ? body : JSON.stringify(body),
    headers: { ...(body !== undefined && { 'Content-Type': type }), ...proof, ...headers },
    cache: 'no-store',
  }).catch(noAnswer)
}

/** Learn what proofs must say. It changes when the box restarts, or a clock is set. */
export async function syncWithBox() {
  keepNonce(await get('v1/console/nonce', {}, { unsigned: true }))
}

/** A 401 may only mean a stale proof, so a fresh one decides whether the session has ended. */
function isStillSignedIn() {
  async function check() {
    const checked = session()
    if (!checked) return false
    await syncWithBox()
    const { status } = await attempt('GET', new URL('v1/status', root))
    if (status === 401) endedByTheBox(checked)
    return session() !== null
  }
  return (checking ??= check().finally(() => (checking = null)))
}

/** JSON. Parameters that are null, undefined or '' are left out. */
export async function get(path, query, options) {
  return send('GET', withQuery(path, query), undefined, options)
}

/** JSON both ways. Pass `slow: true` if the answer may take more than a few seconds. */
export async function send(method, path, body, { slow, ...options } = {}) {
  async function ask() {
    const response = await request(method, path, body, options)
    const text = await response.text().catch(noAnswer)
    return text ? JSON.parse(text) : null
  }
  return slow ? inSlowLane(ask) : ask()
}

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== '')
  return given.length ? `${path}?${new URLSearchParams(given)}` : path
}

/** Send a file's bytes. Gives the Response. */
export function upload(method, path, file, options) {
  return inSlowLane(() => request(method, path, file, options))
}

/** A `blob:` URL for an <img> or <audio>. Never pass SVG or HTML: it would be a console page. */
export async function blobUrl(path, type) {
  const bytes = await inSlowLane(async () => (await request('GET', path)).blob().catch(noAnswer))
  return URL.createObjectURL(new Blob([bytes], { type }))
}

/** Save what a path serves as a file. */
export async function download(path, name) {
  const href = await blobUrl(path, 'application/octet-stream')
  h('a', { href, download: name }).click()
  setTimeout(() => URL.revokeObjectURL(href), 60_000)
}

/** The start of a body as text, however large the body is. */
export async function preview(path, most = 200_000) {
  let text = ''
  for await (const piece of textOf(await request('GET', path))) {
    text += piece
    if (text.length > most) return `${text.slice(0, most)}\n… (the rest is not shown)`
  }
  return text
}

/** Call `onevent(name, data)` for each server-sent event, until the stream ends. */
export function stream(method, path, body, { onevent, ...options }) {
  return inSlowLane(async () => readEvents(await request(method, path, body, options), onevent))
}

export async function readEvents(response, onevent) {
  let unfinished = ''
  for await (const piece of textOf(response)) {
    const blocks = (unfinished + piece).split('\n\n')
    unfinished = blocks.pop()
    for (const block of blocks) {
      const lines = block.split('\n')
      const field = name => lines.find(line => line.startsWith(name))?.slice(name.length)
      if (field('data: ')) onevent(field('event: ') ?? 'message', JSON.parse(field('data: ')))
    }
  }
}

async function* textOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader()
  try {
    for (;;) {
      const { done, value } = await reader.read().catch(noAnswer)
      if (done) return
      yield value
    }
  } finally {
    reader.cancel().catch(() => {})
  }
}

/** Queue for every lane, and work in the first that comes free. */
function inSlowLane(work) {
  const queuing = new AbortController()
  return new Promise((resolve, reject) => {
    async function enter() {
      if (queuing.signal.aborted) return
      queuing.abort()
      await work().then(resolve, reject)
    }
    for (let lane = 0; lane < SLOW_LANES; lane++) {
      navigator.locks.request(`lane ${lane}`, { signal: queuing.signal }, enter).catch(() => {})
    }
  })
}

function noAnswer(error) {
  if (error.name === 'AbortError') throw error
  throw new Refusal(0, 'The box does not answer. Check your connection, and that it is running.')
}
