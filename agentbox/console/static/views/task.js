// One task's WorkTrace: what happened, the evidence, and what it changes.

import { get, preview } from '../api.js'
import { h } from '../dom.js'
import { badge, code, empty, link, muted, section, table, tabs, visible, when, who } from '../parts.js'

const MATCHERS = ['trust-first', 'speed-first']
const artifacts = new Map() // Named by their digest, so they never change.

export default async function task(box, id, matcher = MATCHERS[0]) {
  const path = `v1/work/tasks/${encodeURIComponent(id)}`
  const [detail, trace, ranked] = await Promise.all([get(path), get(`${path}/trace`), get(`${path}/ranking`, { matcher })])
  const names = { ...detail.names, ...ranked.names, ...box.names }
  const listed = lines => h('ul', lines.map(line => h('li', line)))
  return [
    h('p', link(['work'], '← Board')),
    h('h1', detail.title, ' ', badge(detail.status)),
    detail.task.description && h('p.prose', detail.task.description),
    h('div.card', h('p', trace.summary),
      trace.verified.length > 0 && [h('h4', 'Verified'), listed(trace.verified)],
      trace.missing.length > 0 && [h('h4', 'Missing'), listed(trace.missing)]),
    section('Timeline', h('ol.timeline', await Promise.all(trace.steps.map(step)))),
    section('Consequences', trace.consequences.length ? h('div.card', listed(trace.consequences.map(each => each.text)))
      : empty('Verified work changes who is trusted with the next task. This one has not yet.')),
    section('Ranking of the bids', tabs('Matcher', matcher, MATCHERS.map(name => [name, ['work', id, name]])),
      ranked.ranking.length
        ? table(['Worker', 'Score', 'Why'], ranked.ranking.map(bid => [who(bid.worker, names), bid.eligible ? bid.score.toFixed(2) : 'not eligible', bid.reasons.join('; ')]))
        : empty('Nobody has bid.')),
  ]
}

async function step({ name, role, at, text, ignored, artifacts }) {
  const readable = artifacts.filter(each => ['patch', 'log'].includes(each.role))
  return h('li', h('small', role, ' · ', when(at)), h('p.prose', h('strong', name), ' ', text.startsWith(`${name} `) ? text.slice(name.length + 1) : text),
    ignored && h('p.warning', `This changes nothing: ${ignored}`), await Promise.all(readable.map(artifact)))
}

async function artifact({ sha256, role }) {
  let text = artifacts.get(sha256)
  try {
    artifacts.set(sha256, (text ??= await preview(`v1/work/artifacts/${sha256}`)))
  } catch (error) {
    return h('p', muted(error.message))
  }
  return h('details', { open: role === 'patch' }, h('summary', role === 'patch' ? 'Diff' : 'Log'), role === 'patch' ? diff(text) : code(text))
}

const diff = text => h('pre', { tabindex: 0 }, visible(text).trimEnd().split('\n').map(line =>
  h(`span.line${/^(diff|index|---|\+\+\+|@@) /.test(line) ? '.muted' : { '+': '.added', '-': '.removed' }[line[0]] ?? ''}`, `${line}\n`)))
