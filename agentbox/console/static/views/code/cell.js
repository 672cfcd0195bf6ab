// One cell: its code, its output and its pictures.

import { get } from '../../api.js'
import { codeBlock } from '../../code.js'
import { h } from '../../dom.js'
import { badge, callout, href, muted, pageHeader, when } from '../../parts.js'
import { drawnOnce } from '../agents/shared.js'

const LINES_IN_A_LIST = 12
const OUTCOMES = {
  ok: ['ok', 'good'],
  exception: ['failed', 'bad'],
  timeout: ['timed out', 'bad'],
  interrupt: ['stopped', 'wait'],
}
const OUTPUTS = { stdout: 'Output', stderr: 'Warnings', result: 'Result', error: 'Error' }

export function cellCard(cell) {
  const start = text => text.trimEnd().split('\n').slice(0, LINES_IN_A_LIST).join('\n')
  const isLong = name => cell[name] && start(cell[name]) !== cell[name].trimEnd()
  const isCut = cell.is_cut || ['code', ...Object.keys(OUTPUTS)].some(isLong)
  const address = href(['code', 'cells', cell.id])
  return h('article.card.cell',
    h('div.row.spread', h('a.item-title', { href: address }, `Cell ${cell.id}`), summary(cell)),
    drawnOnce(cell.id, () => texts(cell, start)),
    cell.picture_count > 0 && cell.has_whole && picturesWhenSeen(cell.id),
    cell.picture_count > 0 && !cell.has_whole && h('p.hint', 'Its pictures are no longer kept.'),
    isCut && h('p.hint', 'This is cut short. ', h('a', { href: address }, 'Read all of it')))
}

/** A cell never changes, so it is fetched once for each visit. */
export async function cellPage({ state }, id) {
  const cell = (state.cell ??= await get(`v1/cells/${encodeURIComponent(id)}`))
  const lacksRest = cell.is_cut || cell.picture_count > cell.pictures.length
  return [
    pageHeader(`Cell ${cell.id}`, { about: summary(cell), back: ['Code', ['code']] }),
    lacksRest && callout('wait', 'This cell is old, so only the start of its text is kept.'),
    drawnOnce(cell.id, () => h('div.cell', texts(cell, text => text.trimEnd()), pictures(cell))),
  ]
}

function summary({ agent, started_at, duration_ms, outcome }) {
  const seconds = duration_ms / 1000
  const took = seconds < 1 ? `${Math.ceil(duration_ms)} ms` : `${seconds.toFixed(1)} s`
  return h('span.cell-summary',
    muted(agent ?? 'You', ' · ', when(started_at), ` · ${took} `), badge(...OUTCOMES[outcome]))
}

function texts(cell, shown) {
  const output = ([name, label]) => cell[name].trim() &&
    h(`div.cell-output.cell-${name}`, codeBlock(shown(cell[name]), { label }))
  return h('div',
    cell.code === null
      ? h('p.hint', 'Its code is not kept: it is old, or its message was deleted.')
      : codeBlock(shown(cell.code), { language: cell.language }),
    Object.entries(OUTPUTS).map(output))
}

function picturesWhenSeen(id) {
  function onmount(element) {
    const watcher = new IntersectionObserver(async ([{ isIntersecting }]) => {
      if (!isIntersecting) return
      watcher.disconnect()
      const failed = error => h('p.hint', error.message)
      element.append(await get(`v1/cells/${id}`).then(pictures, failed))
    }, { rootMargin: '100%' })
    watcher.observe(element)
  }
  return h('div.cell-strip', { 'data-keep': true, onmount })
}

function pictures(cell) {
  function picture({ mime_type, data }, at) {
    const bytes = Uint8Array.from(atob(data), character => character.charCodeAt(0))
    const src = URL.createObjectURL(new Blob([bytes], { type: mime_type }))
    return h('img', { src, alt: `Picture ${at + 1}, drawn by cell ${cell.id}` })
  }
  const mayScroll = cell.pictures.length > 1
  return h('div.cell-pictures', { tabindex: mayScroll && 0 }, cell.pictures.map(picture))
}
