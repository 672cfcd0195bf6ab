// A unified diff, drawn file by file. A hunk's heading says how many lines it has, and those are
// its lines whatever they look like: removing the line `-- keep` gives `--- keep`.

import { h } from './dom.js'

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/
const KINDS = { '+': 'added', '-': 'removed', ' ': 'same', '': 'same' }
const SIGNS = { added: '+', removed: '−' }
const LINES_AT_ONCE = 1000

/** Files, each with `name`, `notes`, `added`, `removed` and `lines`. */
export function parseDiff(text, name = '') {
  const files = []
  const lines = text.replace(/\n$/, '').split('\n')
  const begin = () => {
    files.push({ name, notes: [], lines: [], added: 0, removed: 0 })
    return files.at(-1)
  }
  let file, hunk
  for (const [at, line] of lines.entries()) {
    const bare = line.replace(/\r$/, '')
    const kind = KINDS[bare.slice(0, 1)]
    const numbers = bare.match(HUNK)
    if (kind && hunk && fits(hunk, kind)) {
      addLine(file, hunk, kind, line.slice(1))
    } else if (numbers) {
      const [old, oldLeft, fresh, freshLeft] = numbers.slice(1).map(each => Number(each ?? 1))
      hunk = { old, oldLeft, fresh, freshLeft }
      file ??= begin()
      file.lines.push({ kind: 'hunk', text: bare })
    } else if (bare.startsWith('diff ')) {
      hunk = null
      file = begin()
      file.name = nameIn(bare.match(/ ("?b\/.*)$/)?.[1] ?? name)
    } else if (bare.startsWith('--- ') && lines[at + 1]?.startsWith('+++ ')) {
      hunk = null
      if (!file || file.lines.length) file = begin()
      if (!bare.startsWith('--- /dev/null')) file.name = nameIn(bare.slice(4))
    } else if (bare.startsWith('+++ ') && lines[at - 1]?.startsWith('--- ') && !hunk) {
      if (!bare.startsWith('+++ /dev/null')) file.name = nameIn(bare.slice(4))
    } else if (bare) {
      addOther((file ??= begin()), line)
    }
  }
  return files
}

function fits({ oldLeft, freshLeft }, kind) {
  return (kind === 'added' || oldLeft > 0) && (kind === 'removed' || freshLeft > 0)
}

function addLine(file, hunk, kind, text) {
  const line = { kind, text }
  if (kind !== 'added') [line.old, hunk.oldLeft] = [hunk.old++, hunk.oldLeft - 1]
  if (kind !== 'removed') [line.fresh, hunk.freshLeft] = [hunk.fresh++, hunk.freshLeft - 1]
  if (kind !== 'same') file[kind]++
  file.lines.push(line)
}

/** Nothing is left out but checksums, and the encoded bytes of a binary file. */
function addOther(file, line) {
  if (file.isBinary || /^(index|similarity index) /.test(line)) return
  file.isBinary = line.startsWith('GIT binary patch')
  if (file.lines.length) file.lines.push({ kind: 'note', text: line })
  else file.notes.push(file.isBinary ? 'binary file' : line.replace(/ mode 100644\r?$/, ''))
}

/** Git quotes an unusual name, and writes its bytes in octal. */
function nameIn(written) {
  let name = written.split('\t')[0]
  if (/^".*"$/.test(name)) {
    name = name.slice(1, -1).replace(/(?:\\[0-7]{3})+|\\(["\\])/g, (octal, escaped) => {
      const bytes = octal.split('\\').slice(1).map(digits => parseInt(digits, 8))
      return escaped ?? new TextDecoder().decode(Uint8Array.from(bytes))
    })
  }
  return name.replace(/^[ab]\//, '')
}

const asText = line => line.replace(/\r$/, '')

/** `name` is for a diff with no headings. `spell` turns a line into what is shown for it. */
export function diff(text, { name = '', spell = asText } = {}) {
  const room = { lines: 3 * LINES_AT_ONCE }
  return h('div.diff', parseDiff(text, name).map(file => drawFile(file, spell, room)))
}

function drawFile(file, spell, room) {
  const body = h('div.diff-lines', { dir: 'ltr' })
  let shown = 0
  function show(count) {
    body.querySelector('.diff-more')?.remove()
    body.append(...file.lines.slice(shown, (shown += count)).map(line => drawLine(line, spell)))
    const left = file.lines.length - shown
    if (left <= 0) return
    const more = { type: 'button', 'data-harmless': true, onclick: () => show(LINES_AT_ONCE) }
    body.append(h('button.diff-more', more, `Show more: ${left.toLocaleString()} lines are left`))
  }
  const count = Math.min(file.lines.length, LINES_AT_ONCE, room.lines)
  room.lines -= count
  show(count)
  return h('details.diff-file', { open: true },
    h('summary',
      h('bdi.diff-name', spell(file.name || 'Changes')),
      file.notes.map(note => h('span.diff-note', spell(note))),
      h('span.diff-counts', h('span.is-added', `+${file.added}`), ' ',
        h('span.is-removed', `−${file.removed}`))),
    body)
}

function drawLine({ kind, text, old, fresh }, spell) {
  const tag = { added: 'ins', removed: 'del' }[kind] ?? 'span'
  // The numbers and the sign are drawn by the style sheet, so that copied lines are only code.
  return h(`div.diff-line.${kind}`, { 'data-old': old, 'data-new': fresh },
    h(tag, { 'data-sign': SIGNS[kind] }, spell(text)))
}
