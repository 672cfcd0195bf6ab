// Addresses such as #/work/ID?status=open, and what each entry of the history remembers.

import { withQuery } from './api.js'

history.scrollRestoration = 'manual'

/** href(['work', id], {tab: 'diff'}) */
export const href = (route, query) =>
  withQuery(`#/${route.map(encodeURIComponent).join('/')}`, query)

/** Open a page. With `replace`, Back skips the present one. */
export function go(route, query, { replace = false } = {}) {
  if (replace) location.replace(href(route, query))
  else location.hash = href(route, query)
}

/** Draw the page again from the box's present state. */
export const refresh = () => dispatchEvent(new Event('refresh'))

export function currentAddress() {
  const [path, search] = location.hash.slice(2).split('?')
  const [name, ...route] = path.split('/').map(decodeSegment)
  return { path, name, route, query: Object.fromEntries(new URLSearchParams(search)) }
}

/** Identifies the present entry of the history, through Back and a reload. */
export function entryId() {
  if (!history.state?.id) history.replaceState({ id: Math.random() }, '')
  return history.state.id
}

/** What `remember` stored under this name for the present entry of the history. */
export const recall = name => JSON.parse(sessionStorage.getItem(`${entryId()} ${name}`))

export function remember(name, value, entry = entryId()) {
  sessionStorage.setItem(`${entry} ${name}`, JSON.stringify(value))
}

function decodeSegment(segment) {
  try {
    return decodeURIComponent(segment)
  } catch {
    return segment // A bare % that someone typed.
  }
}
