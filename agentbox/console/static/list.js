// The one list: a true count, search and pages. Back and a reload return to the same place in it.

import { h } from './dom.js'
import { icon } from './icons.js'
import { count, empty, number, table } from './parts.js'
import { recall, refresh, remember } from './router.js'

const PAGE_SIZE = 50
const TYPING_PAUSE_MS = 150
let typing

/**
 * await list({
 *   name: 'tasks',   // A plural noun, unique on its page. `one` is its singular, if irregular.
 *   load: ({query, cursor, limit}) => ({items, total, next}),   // `next` is the next cursor.
 *   id: task => task.id,
 *   row: task => item({...}),   // With `columns: ['Title', …]`, an array of cells.
 *   empty: empty('…'),
 *   tools, search, limit, cards,   // Controls beside the search; false; a page's size; no frame.
 *   searchFrom: 6,   // A list that is usually short has no search until it is this long.
 * })
 */
export async function list(options) {
  const { name, load, limit = PAGE_SIZE, search = options.query === undefined, tools } = options
  const query = options.query ?? searched(name)
  const left = recall(`list ${name}`)
  const place = left?.query === query ? left : { query, cursors: [] }
  const page = await load({ query: place.query.trim(), cursor: place.cursors.at(-1), limit })
  if (!page.items.length && place.cursors.length) {
    remember(`list ${name}`, { ...place, cursors: place.cursors.slice(0, -1) })
    return list(options)
  }
  const isBare = page.total < (options.searchFrom ?? 1) && !place.query && !isSearching(name)
  return h('div.list', { 'data-key': name, role: 'group', 'aria-label': name },
    (tools || (search && !isBare)) && h('div.list-tools',
      search && searchBox(name),
      tools,
      h('span.list-count', { role: 'status' }, counted(options, page.total))),
    page.items.length ? rows(options, page.items) : nothing(options, place),
    (page.next != null || place.cursors.length > 0) && pager(name, place, page, limit))
}

/** A `load` for items that the box gives all at once. `text` gives an item's words to search. */
export function fromArray(all, text = JSON.stringify) {
  return ({ query, cursor = 0, limit }) => {
    const words = folded(query).split(/\s+/)
    const found = all.filter(each => words.every(word => folded(text(each)).includes(word)))
    const end = cursor + limit
    const next = end < found.length ? end : null
    return { items: found.slice(cursor, end), total: found.length, next }
  }
}

/** The usual row. With `href`, all of it is a link. `aside` holds badges, times and buttons. */
export function item({ title, about, href, icon: name, aside }) {
  return h('div.item',
    name && h('span.item-icon', icon(name)),
    h('div.item-text',
      href ? h('a.item-title', { href }, title) : h('span.item-title', title),
      about && h('div.item-about', about)),
    aside && h('div.item-aside', aside))
}

const isSearching = name => document.activeElement.ariaLabel === `Search ${name}`
const folded = text => text.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase()
const counted = ({ name, one = name.replace(/s$/, '') }, total) => count(total, one, name)

function rows({ id, row, columns, cards }, items) {
  if (columns) return table(columns, items.map(row), items.map(id))
  const entry = each => h('li', { 'data-key': id(each), 'data-row': true }, row(each))
  return h(cards ? 'ul.cards' : 'ul.rows', items.map(entry))
}

function nothing(options, { query }) {
  if (query) return empty(`No ${options.name} match “${query}”. Try fewer words.`)
  return options.empty ?? empty(`There are no ${options.name} yet.`)
}

/** What is typed in the `searchBox` of this name. */
export const searched = name => recall(`search ${name}`) ?? ''

/** A list has its own. Lists that share one each take `query: searched(name)`. */
export function searchBox(name) {
  function oninput(event) {
    remember(`search ${name}`, event.target.value)
    clearTimeout(typing)
    typing = setTimeout(refresh, TYPING_PAUSE_MS)
  }
  const label = `Search ${name}`
  const words = { 'aria-label': label, placeholder: label, maxlength: 200 }
  return h('label.search', icon('search'),
    h('input', { type: 'search', value: searched(name), oninput, ...words }))
}

function pager(name, place, page, limit) {
  function turn(label, cursors, isPossible) {
    function onclick(event) {
      remember(`list ${name}`, { ...place, cursors })
      const whole = event.target.closest('.list')
      if (whole.getBoundingClientRect().top < 0) whole.scrollIntoView()
      refresh()
    }
    const attributes = { type: 'button', disabled: !isPossible, 'data-harmless': true, onclick }
    return h('button.secondary.small', attributes, label)
  }
  const last = Math.min(place.cursors.length * limit + page.items.length, page.total)
  const first = last - page.items.length + 1
  return h('nav.pager', { 'aria-label': `Pages of ${name}` },
    h('span.muted', `${number(first)}–${number(last)} of ${number(page.total)}`),
    turn('Previous', place.cursors.slice(0, -1), place.cursors.length > 0),
    turn('Next', [...place.cursors, page.next], page.next != null))
}
