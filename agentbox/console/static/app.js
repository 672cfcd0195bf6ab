// The frame: it chooses a view by the address, and draws it again whenever the box changes.
//
// A view is views/NAME.js. Its default export gets the box and the rest of the address, and gives
// the page's elements. It may export `layout = 'wide'`, or 'full' to do its own scrolling.

import { Refusal } from './api.js'
import { isNew, loadBox } from './box.js'
import { h } from './dom.js'
import { importView } from './import-view.js'
import { offerOfflinePage } from './install.js'
import { isOnline, onChange, takeTheLead } from './live.js'
import { capital, navigation } from './navigation.js'
import { button, empty, link, pageHeader, updateTimes, withCode } from './parts.js'
import { dropSlack, patch } from './patch.js'
import { currentAddress, entryId, go, recall, remember } from './router.js'
import { session } from './session.js'
import { followLink, isPairing, signInPage } from './sign-in.js'

const SLOW_MS = 250
const app = document.getElementById('app')

/** The latest `loadBox`, or null once the box has changed. */
let loading = null
let box = null
/** The stay on one address. */
let visit = null
let signedInAs = null

async function arrive() {
  await followLink()
  beginVisit()
}

function beginVisit() {
  const before = visit
  if (before) leave(before)
  const address = currentAddress()
  const name = address.name || 'now'
  visit = {
    ...address,
    name,
    entry: entryId(),
    isSameView: before?.name === name,
    isByTab: document.activeElement.matches('.tabs a'),
    left: new AbortController(),
    state: {},
  }
  if (session()?.token !== signedInAs) {
    signedInAs = session()?.token
    loading = box = null
    takeTheLead()
  }
  draw()
}

function leave(ended) {
  ended.left.abort()
  if (!ended.isShown) return
  const focus = document.activeElement.closest('main a')?.getAttribute('href')
  remember('place', { top: scrollY, focus }, ended.entry)
}

/** One drawing at a time. Whatever asks for another meanwhile gets one more. */
async function draw({ byUser = false } = {}) {
  if (session()?.token !== signedInAs) return beginVisit()
  const mine = visit
  mine.isStale = true
  mine.byUser ||= byUser
  if (mine.isDrawing) return
  mine.isDrawing = true
  const slow = setTimeout(showLoading, SLOW_MS, mine)
  while (mine.isStale && mine === visit) {
    const steady = !mine.byUser
    mine.isStale = mine.byUser = false
    const page = session() && !isPairing() ? await pageOf(mine) : null
    if (mine === visit) show(mine, page, steady)
  }
  clearTimeout(slow)
  mine.isDrawing = false
}

async function pageOf(mine) {
  const { name, route, query, state, left } = mine
  try {
    // Not `box` itself, which a new sign-in may have cleared by the time the view has loaded.
    const [view, known] = await Promise.all([importView(name), updateBox()])
    const isAtTheStart = ['', '#/'].includes(location.hash)
    if (isAtTheStart && isNew(known)) go(['welcome'], {}, { replace: true })
    const content = await view.default({ ...known, query, state, signal: left.signal }, ...route)
    return { content, layout: view.layout }
  } catch (error) {
    const isPassing = error.status === 0 || error.status >= 502
    if (isPassing && mine.hasContent) return { isUnchanged: true }
    if (!(error instanceof Refusal) && error.name !== 'AbortError') reportError(error)
    return { content: failure(name, error), hasFailed: true }
  }
}

async function updateBox() {
  try {
    return (box = await (loading ??= loadBox()))
  } catch (error) {
    loading = null
    throw error
  }
}

function failure(name, error) {
  if (error.status === 403 && box?.isOperator === false) {
    const text = 'A paired device cannot open this. Use the console on the box’s own computer.'
    return [pageHeader(capital(name)), empty(text, link(['now'], 'Go to Now'), { icon: 'lock' })]
  }
  const next = error.status === 404
    ? link(['now'], 'Go to Now')
    : button('Reload', () => location.reload())
  return [pageHeader(capital(name)), empty(withCode(error.message), next, { icon: 'warning' })]
}

function showLoading(mine) {
  if (mine !== visit || mine.isShown || mine.isSameView || !session()) return
  const bars = h('div.loading', { role: 'status', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'))
  patch(app, frame(mine, { content: bars }))
}

function show(mine, page, steady) {
  if (!page || !session()) {
    document.title = 'Sign in · agentbox'
    return patch(app, h('div', { id: 'app' }, signInPage()))
  }
  const isFirst = !mine.isShown
  if (isFirst) dropSlack()
  patch(app, frame(mine, page), { steady: steady && !isFirst })
  mine.isShown = true
  mine.hasContent = !page.hasFailed
  showTitle()
  if (isFirst) takePlace(mine)
}

function showTitle() {
  const waiting = box?.attention.count ? `(${box.attention.count}) ` : ''
  const heading = app.querySelector('h1')?.textContent ?? capital(visit.name)
  document.title = `${waiting}${heading} · agentbox`
}

function frame({ name, path }, { content, layout = 'page', isUnchanged }) {
  const main = app.querySelector('main')
  main?.toggleAttribute('data-keep', Boolean(isUnchanged))
  const kind = { page: 'page', wide: 'page wide', full: 'full' }[layout]
  return h('div', { id: 'app' },
    h('a.skip', { href: '#/', onclick: skipToContent }, 'Skip to the content'),
    navigation(name, box),
    h('div.offline', { role: 'status' },
      !isOnline() && 'The box does not answer. Trying again…'),
    h('main', { class: kind, 'data-key': path, tabindex: -1 }, content))
}

function skipToContent(event) {
  event.preventDefault()
  app.querySelector('main').focus()
}

/** Back returns to the same scroll position and link. A new page starts at its top. */
function takePlace(mine) {
  const main = app.querySelector('main')
  const place = recall('place')
  const hasFocus = main.contains(document.activeElement)
  if (place || !hasFocus) scrollTo(0, place?.top ?? 0)
  if (hasFocus && document.activeElement !== main) return
  const links = [...main.querySelectorAll('a')]
  const followed = links.find(each => place?.focus && each.getAttribute('href') === place.focus)
  const tab = mine.isByTab && links.find(each => each.matches('.tabs [aria-current]'))
  const target = followed || main.querySelector('[autofocus]') || tab || main
  target.focus({ preventScroll: true })
}

function boxChanged(options) {
  loading = null
  if (visit) draw(options)
}

/** A tab that is out of sight only keeps the count in its title, and catches up when it is seen. */
function onNews() {
  if (!document.hidden || !session()) return boxChanged()
  loading = null
  updateBox().then(showTitle, () => {})
}

onChange(onNews)
addEventListener('refresh', () => boxChanged({ byUser: true }))
addEventListener('storage', event => event.key === 'session' && boxChanged())
addEventListener('hashchange', arrive)
addEventListener('pagehide', () => visit && leave(visit))
addEventListener('pageshow', event => event.persisted && beginVisit())
addEventListener('online', takeTheLead)
document.addEventListener('visibilitychange', () => document.hidden || takeTheLead())
setInterval(updateTimes, 20_000)
await arrive()
offerOfflinePage()
