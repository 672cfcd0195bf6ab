// The small things that views are made of.

import { whileBusy } from './clicks.js'
import { h } from './dom.js'
import { icon } from './icons.js'
import { href, refresh } from './router.js'
import { toast } from './toast.js'

export { href, refresh }

const TONES = {
  good: 'up ready ok paid verified accepted passed admitted approved sent active healthy',
  wait: 'pending pending-approval waiting working assigned completed queued high paused timeout',
  bad: 'down failed denied refused rejected expired exception conflict exhausted critical degraded',
}
const UNITS = [['year', 31_557_600], ['month', 2_629_800], ['day', 86_400], ['hour', 3600],
  ['minute', 60]]
const relativeTime = new Intl.RelativeTimeFormat('en')

/** An event handler that shows the string that its action gives, or its error, and redraws. */
export const act = action => async event => {
  event.preventDefault()
  try {
    const said = await action(event)
    if (typeof said === 'string') toast(said)
  } catch (error) {
    if (error.name !== 'AbortError') toast(error.message, 'bad')
  }
  refresh()
}

/**
 * A button that is busy while its action runs. Styles: primary, secondary, quiet and destructive,
 * each also with `.small`.
 */
export function button(label, action, style = 'secondary', attributes = {}) {
  const onclick = act(event => whileBusy(event.currentTarget, () => action(event)))
  return h(`button.${style}`, { type: 'button', onclick, ...attributes }, label)
}

export function iconButton(name, label, action, attributes = {}) {
  const named = { 'aria-label': label, title: label, ...attributes }
  return button(icon(name), action, 'quiet.icon-only', named)
}

export const link = (route, ...label) => h('a', { href: href(route) }, ...label)

/** The top of a page. `back` is the [label, route] of the page above it. */
export function pageHeader(title, { about, actions, back } = {}) {
  return h('header.page-header',
    back && h('a.back', { href: href(back[1]) }, icon('left'), back[0]),
    h('h1', title),
    actions && h('div.row', actions),
    about && h('p.muted.page-about', about))
}

/** Each choice is [name, route, {query, count}]. */
export function tabs(label, current, choices) {
  const tab = ([name, route, { query, count } = {}]) =>
    h('a', { href: href(route, query), 'aria-current': name === current && 'page' },
      name, count != null && [' ', h('span.tally', number(count))])
  return h('nav.tabs', { 'aria-label': label }, choices.map(tab))
}

/** Tones: good, wait, bad and plain. Common words have their own. */
export function badge(word, tone) {
  tone ??= Object.keys(TONES).find(each => TONES[each].split(' ').includes(word)) ?? 'plain'
  return h(`span.badge.${tone}`, word)
}

export const section = (title, ...content) =>
  h('section', { 'data-key': typeof title === 'string' && title }, h('h2', title), ...content)

export const muted = (...text) => h('span.muted', ...text)

/** A remark that stands out. Tones: plain, good, wait and bad. */
export const callout = (tone, ...content) => h(`div.callout.callout-${tone}`, ...content)

/** Says why nothing is here, and what to do. `next` is a button or link, or a command. */
export function empty(text, next, { title, icon: name } = {}) {
  return h('div.empty', name && icon(name), title && h('p.empty-title', title), h('p', text),
    typeof next === 'string' ? h('code', next) : next)
}

/** Pairs of a name and a value. A pair that is false is left out. */
export const facts = pairs =>
  h('dl', pairs.filter(Boolean).map(([name, value]) => [h('dt', name), h('dd', value)]))

/** For a few rows that cannot grow. Anything else is a `list`. */
export function table(headings, rows, keys = []) {
  const heading = text => h('th', { scope: 'col' }, text || h('span.unseen', 'Actions'))
  const cell = (content, at) => h('td', { 'data-label': headings[at] }, h('div', content))
  const row = (cells, at) => h('tr', { 'data-key': keys[at], 'data-row': true }, cells.map(cell))
  return h('table.table', h('thead', h('tr', headings.map(heading))), h('tbody', rows.map(row)))
}

/** For what is being approved: characters that hide or turn text around are spelled out. */
export const visible = text =>
  text.replace(/[^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}]/gu, c => `\\u{${c.codePointAt(0).toString(16)}}`)

/** The box's own words, in which backticks enclose a command or a name. */
export const withCode = text =>
  text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? h('code', part) : part))

export const code = text => h('pre', { tabindex: 0 }, text)
export const json = value => code(JSON.stringify(value, null, 2))
export const number = value => value.toLocaleString('en')
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`
export const sats = amount => count(amount, 'sat')
export const hex = key => key.replace('did:nostr:', '')

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(size || 1) / 3))
  if (power === 0) return count(size, 'byte')
  return `${Number((size / 1000 ** power).toPrecision(3))} ${['kB', 'MB', 'GB', 'TB'][power - 1]}`
}

/** A key's name, or else its first digits. */
export function who(key, names) {
  return names[hex(key)] ?? (/^[0-9a-f]{64}$/.test(hex(key)) ? `${hex(key).slice(0, 12)}…` : key)
}

/** A moment, given in Unix seconds or ISO 8601, as a distance from now. */
export function when(moment) {
  const date = new Date(typeof moment === 'number' ? moment * 1000 : moment)
  if (isNaN(date)) return String(moment)
  const attributes = { datetime: date.toISOString(), title: date.toLocaleString() }
  return h('time.relative', attributes, distance(date))
}

/** Bring the page's distances from now up to date. */
export function updateTimes() {
  for (const time of document.querySelectorAll('time.relative')) {
    const words = distance(new Date(time.dateTime))
    if (time.textContent !== words) time.textContent = words
  }
}

function distance(date) {
  const seconds = (date - Date.now()) / 1000
  const [unit, size] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? []
  if (unit) return relativeTime.format(Math.round(seconds / size), unit)
  return seconds > 5 ? 'in under a minute' : 'just now'
}
