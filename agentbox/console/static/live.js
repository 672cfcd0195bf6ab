// The one stream of changes. One tab of the browser reads it, and tells the others.

import { readEvents, request } from './api.js'
import { session } from './session.js'

const RETRY_MS = { first: 250, longest: 4000 }
/** The box sends something every 15 seconds, so a longer silence is a dead connection. */
const SILENCE_MS = 40_000

const tabs = new BroadcastChannel('changes')
const listeners = new Set()
let leading = new AbortController()
let online = true

tabs.onmessage = event => hear(event.data)

export const isOnline = () => online

/**
 * Call `listener(entries)` whenever the box has changed, until the signal aborts. The entries are
 * the activity log's new ones; there are none for a change that is not logged, or a reconnection.
 */
export function onChange(listener, signal) {
  listeners.add(listener)
  signal?.addEventListener('abort', () => listeners.delete(listener))
}

/** Read the stream in this tab from now on. A phone freezes the tabs that are out of sight. */
export function takeTheLead() {
  if (session()) queue({ steal: true })
}

function queue({ steal }) {
  leading.abort()
  const mine = (leading = new AbortController())
  const options = steal ? { steal } : { signal: mine.signal }
  navigator.locks.request('changes', options, () => lead(mine.signal)).catch(() => {
    if (mine === leading) queue({ steal: false })
  })
}

async function lead(signal) {
  let wait = RETRY_MS.first
  while (!signal.aborted && session()) {
    await read(signal, () => (wait = RETRY_MS.first)).catch(() => {})
    if (signal.aborted) return
    if (wait > RETRY_MS.first) tell({ online: false, entries: [] })
    await new Promise(resolve => setTimeout(resolve, wait))
    wait = Math.min(wait * 2, RETRY_MS.longest)
  }
}

async function read(signal, onheard) {
  const silence = new AbortController()
  let timer
  function expectMore() {
    clearTimeout(timer)
    timer = setTimeout(() => silence.abort(), SILENCE_MS)
  }
  expectMore()
  const either = AbortSignal.any([signal, silence.signal])
  const response = await request('GET', 'v1/console/stream', undefined, { signal: either })
  await readEvents(response, (name, data) => {
    expectMore()
    onheard()
    if (name === 'change') tell({ online: true, entries: data })
  })
}

function tell(news) {
  tabs.postMessage(news)
  hear(news)
}

function hear(news) {
  if (!news.online && !online) return
  online = news.online
  for (const listener of listeners) listener(news.entries)
}
