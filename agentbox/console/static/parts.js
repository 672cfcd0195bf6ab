// What the views are made of.

import { h } from './dom.js'
import { isMeant } from './clicks.js'

const TONES = {
  good: 'up ready ok paid verified accepted passed admitted approved sent active healthy',
  wait: 'pending pending-approval waiting working assigned completed queued high paused timeout',
  bad: 'down failed denied refused rejected expired exception conflict exhausted critical degraded',
}

export const refresh = () => dispatchEvent(new Event('refresh'))

export function notify(text) {
  const notice = document.getElementById('notice')
  notice.textContent = text
  clearTimeout(notify.timer)
  notify.timer = setTimeout(() => (notice.textContent = ''), 6000)
}

/** An event handler that shows its outcome and then redraws. */
export const act = action => async event => {
  event.preventDefault()
  try {
    const said = await action(event)
    if (typeof said === 'string') notify(said)
  } catch (error) {
    notify(error.message)
  }
  refresh()
}

export const button = (label, action, style = 'secondary') =>
  h(`button.${style}`, { type: 'button', onclick: act(event => isMeant(event) && action(event)) }, label)

export const link = (route, ...label) => h('a', { href: href(route) }, ...label)
export const href = route => `#/${route.map(encodeURIComponent).join('/')}`

export const tabs = (label, current, choices) =>
  h('nav.tabs', { 'aria-label': label }, choices.map(([name, route]) =>
    h('a', { href: href(route), 'aria-current': name === current && 'page' }, name)))

export const badge = word =>
  h(`span.badge.${Object.keys(TONES).find(tone => TONES[tone].split(' ').includes(word)) ?? 'plain'}`, word)

export const section = (title, ...content) => h('section', h('h2', title), ...content)
export const muted = (...text) => h('span.muted', ...text)
export const empty = (text, command) => h('div.empty', h('p', text), command && h('code', command))

export const table = (headings, rows) =>
  h('table', h('thead', h('tr', headings.map(heading => h('th', { scope: 'col' }, heading)))),
    h('tbody', rows.map(row => h('tr', row.map((cell, at) => h('td', { 'data-label': headings[at] }, h('span', cell)))))))

/** Characters that hide or turn text around are spelled out, as they are on the phone. */
export const visible = text =>
  text.replace(/[^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}]/gu, c => `\\u{${c.codePointAt(0).toString(16)}}`)

export const code = text => h('pre', { tabindex: 0 }, visible(text))
export const json = value => code(JSON.stringify(value, null, 2))
export const sats = count => `${count.toLocaleString()} ${count === 1 ? 'sat' : 'sats'}`
export const hex = key => key.replace('did:nostr:', '')
export const who = (key, names) => names[hex(key)] ?? (/^[0-9a-f]{64}$/.test(hex(key)) ? `${hex(key).slice(0, 12)}…` : key)

/** A moment, given in Unix seconds or ISO 8601, as a distance from now. */
export function when(moment) {
  const date = new Date(typeof moment === 'number' ? moment * 1000 : moment)
  if (isNaN(date)) return String(moment)
  const seconds = (date - Date.now()) / 1000
  const [unit, size] = [['day', 86400], ['hour', 3600], ['minute', 60]].find(([, s]) => Math.abs(seconds) >= s) ?? []
  const words = unit ? new Intl.RelativeTimeFormat('en').format(Math.round(seconds / size), unit) : 'just now'
  return h('time', { datetime: date.toISOString(), title: date.toLocaleString() }, words)
}
