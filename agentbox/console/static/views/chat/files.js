// The files of a message. They need the session, so the browser cannot load them by URL.

import { blobUrl, download } from '../../api.js'
import { h } from '../../dom.js'
import { icon } from '../../icons.js'
import { button, bytes, muted } from '../../parts.js'

// No SVG: as a blob it would be a page of the console, with its session.
const PICTURES = new Set(['image/png', 'image/jpeg', 'image/gif', 'image/webp', 'image/avif'])
const SOUND = /^audio\/(webm|mpeg|mp4|ogg|wav|flac|aac)$/
const LARGEST_SHOWN = 20_000_000

const pathOf = file => `v1/files/${file.id}/content`

export function attachments(files) {
  return files.length > 0 && h('div.chat-files', files.map(attachment))
}

function attachment(file) {
  const name = [h('span.unseen', 'Save '), h('bdi', file.name)]
  const label = [icon('download'), name, ' ', muted(bytes(file.size))]
  const save = button(label, () => download(pathOf(file), file.name), 'secondary.small')
  return h('div.chat-file', file.size <= LARGEST_SHOWN && preview(file), save)
}

function preview(file) {
  const onmount = element => loadWhenSeen(element, file)
  if (PICTURES.has(file.media_type)) return h('img', { alt: file.name, onmount })
  const player = { controls: true, 'aria-label': file.name, onmount }
  return SOUND.test(file.media_type) && h('audio', player)
}

function loadWhenSeen(element, file) {
  const observer = new IntersectionObserver(async entries => {
    if (!entries.some(entry => entry.isIntersecting)) return
    observer.disconnect()
    try {
      const url = (element.src = await blobUrl(pathOf(file), file.media_type))
      addEventListener('hashchange', () => URL.revokeObjectURL(url), { once: true })
    } catch {
      element.remove() // Its button is still there, and says why if it fails too.
    }
  })
  observer.observe(element)
}
