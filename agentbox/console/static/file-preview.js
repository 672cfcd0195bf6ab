// A file as the box's preview describes it. Nothing in a file ever becomes markup.

import { codeBlock } from './code.js'
import { h, useStyles } from './dom.js'
import { markdown } from './markdown.js'
import { bytes, callout, empty, when, who } from './parts.js'

await useStyles(new URL('file-preview.css', import.meta.url))

/** `source()` gives the URL of a picture or a sound, or nothing if it is not to be shown. */
export async function filePreview(preview, { name, names, source }) {
  const cut = `This is only the start of ${bytes(preview.size)}. Download it to see the rest.`
  return h('div.preview',
    preview.is_cut && callout('wait', cut),
    await content(preview, name, names, source))
}

/** Holds an element that was made earlier, and that redraws leave alone until the key changes. */
export function kept(key, element) {
  return h('div', { 'data-key': key, 'data-keep': true, onmount: holder => holder.append(element) })
}

async function content({ kind, text, entries, size }, name, names, source) {
  if (!size) return empty('This file is empty.')
  if (kind === 'text') return codeBlock(text, { language: name, wrap: true })
  if (kind === 'markdown') return h('div.card.preview-sheet', await markdown(text))
  if (kind === 'notes') return h('div.stack', await Promise.all(entries.map(e => note(e, names))))
  if (kind === 'extract') {
    return h('div.card.preview-sheet',
      h('p', h('small', 'The text of this file, without its layout and pictures')),
      h('p.prose', { dir: 'auto' }, text))
  }
  const src = kind !== 'none' && (await source())
  if (!src) return unshown(text || 'This kind of file cannot be shown.')
  if (kind === 'sound') return h('audio', { src, controls: true, 'aria-label': name })
  const onerror = ({ target }) => target.parentNode.replaceWith(unshown('This picture is damaged.'))
  return h('div.preview-picture', h('img', { src, alt: name, onerror }))
}

const unshown = why => empty(`${why} You can download it.`, null, { icon: 'file' })

async function note({ text, author, published }, names) {
  const byline = [author && h('strong', who(author, names)), published && when(published)]
  return h('article.card',
    (author || published) && h('p.row.preview-byline', byline),
    await markdown(text))
}
