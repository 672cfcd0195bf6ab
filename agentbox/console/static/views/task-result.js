// What a worker handed in: its words, the tests that changed, and its patch or files.

import { blobUrl, download, get, preview } from '../api.js'
import { diff } from '../diff.js'
import { h } from '../dom.js'
import { filePreview, kept } from '../file-preview.js'
import { icon } from '../icons.js'
import { formatted } from '../markdown.js'
import { badge, button, bytes, callout, count, section, visible } from '../parts.js'

const PATCH_CHARACTERS = 4_000_000
const TEST_KINDS = [
  ['fixed', 'Now pass', 'good'],
  ['added', 'Added', 'good'],
  ['broken', 'Broken', 'bad'],
  ['flaky', 'Flaky', 'wait'],
]
const OUTCOMES = { declined: 'declined it', unresolved: 'gave up', completed: 'handed this in' }
const ROLES = { patch: 'Patch', log: 'Log', file: 'File' }

const pathOf = artifact => `v1/work/artifacts/${artifact.sha256}`
const nameOf = ({ name, role, sha256 }) => name || `${sha256.slice(0, 12)}.${role}`

export async function result(box, task, { attempt, worker, result: { outcome, ...said }, checks }) {
  const hasNoCheck = outcome === 'completed' && !task.task.policy.checks?.length
  return section('Result',
    h('div.stack',
      h('div.card',
        h('p.muted', h('strong', worker), ` ${OUTCOMES[outcome]}, at attempt ${attempt}.`,
          hasNoCheck && ' No tests were run, since the task has no check.'),
        said.text && formatted(said.text, { 'data-key': said.text })),
      checks.map(run => check(box, run)),
      await Promise.all((said.artifacts ?? []).map(artifact => openFile(box, artifact)))))
}

function check(box, { verifier, verification }) {
  const { check: name, verdict, unproven, reason, tests = {}, artifacts = [] } = verification
  const changed = ([kind, title, tone]) => tests[kind] && [
    h('h4', { class: tone }, `${title}: ${count(tests[kind].length, 'test')}`),
    h('ul.task-tests', tests[kind].map(test => h('li', h('code', test)))),
  ]
  return h('div.card.task-check',
    h('div.row',
      h('h3', `Check: ${name}`),
      badge(unproven ? 'unproven' : verdict, unproven ? 'wait' : undefined),
      h('small', `run by ${verifier}`)),
    h('p', reason),
    TEST_KINDS.map(changed),
    tests.left_out > 0 && h('p.muted', `The log names ${count(tests.left_out, 'more test')}.`),
    artifacts.map(artifact => foldedFile(box, artifact)))
}

async function openFile(box, artifact) {
  const content = await loaded(box, artifact)
  return h('div', { 'data-key': artifact.sha256 }, fileHeading(artifact), content)
}

function fileHeading(artifact) {
  const save = () => download(pathOf(artifact), nameOf(artifact))
  const named = { 'aria-label': `Download ${nameOf(artifact)}` }
  return h('div.row.spread.task-file',
    h('span', h('strong', h('bdi', nameOf(artifact))), ' ', h('small', bytes(artifact.size))),
    button([icon('download'), 'Download'], save, 'quiet.small', named))
}

/** A file that is read once someone unfolds it. */
export function foldedFile(box, artifact) {
  async function ontoggle({ currentTarget: details }) {
    const holder = details.lastElementChild
    if (!details.open || holder.firstChild?.matches('.is-whole')) return
    holder.replaceChildren(await contentOf(box, artifact).then(whole, failure))
  }
  const whole = content => h('div.is-whole', content)
  return h('details.task-folded', { 'data-key': artifact.sha256, ontoggle },
    h('summary', ROLES[artifact.role ?? 'file']),
    fileHeading(artifact),
    h('div', { 'data-keep': true }))
}

/** An artifact never changes, so it is read once. One that has not arrived is asked for again. */
async function loaded(box, artifact) {
  const elements = (box.state.artifacts ??= {})
  try {
    return kept('content', (elements[artifact.sha256] ??= await contentOf(box, artifact)))
  } catch (error) {
    return failure(error)
  }
}

const failure = error => callout('wait', error.message)

async function contentOf({ names }, artifact) {
  if (artifact.role === 'patch') return patch(artifact)
  const name = nameOf(artifact)
  const shown = await get(`${pathOf(artifact)}/preview`, { name }, { slow: true })
  // As a blob, an SVG could be opened as a page of the console.
  const isInert = !shown.content_type.includes('xml')
  const source = () => isInert && blobUrl(pathOf(artifact), shown.content_type)
  return filePreview(shown, { name, names, source })
}

async function patch(artifact) {
  const text = await preview(pathOf(artifact), PATCH_CHARACTERS)
  const cut = 'This is only the start of the patch. Download it to see all that it changes.'
  // It is about to be accepted, so nothing in it may hide.
  const spell = line => visible(line.replace(/\r$/, ''))
  return h('div', text.length > PATCH_CHARACTERS && callout('wait', cut), diff(text, { spell }))
}
