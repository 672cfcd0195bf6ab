// The files of a chat. They need the session's token, so the browser cannot load them by URL.

import { request } from './api.js'
import { h } from './dom.js'
import { button } from './parts.js'

// No SVG: as a blob it would be a page of the console, with its session.
const PICTURES = new Set(['image/png', 'image/jpeg', 'image/gif', 'image/webp'])
const LARGEST_SHOWN = 20_000_000
const shown = new Map()

async function content(file, type) {
  const response = await request('GET', `v1/files/${file.id}/content`)
  return URL.createObjectURL(new Blob([await response.blob()], { type }))
}

async function save(file) {
  const href = await content(file, 'application/octet-stream')
  h('a', { href, download: file.name }).click()
  URL.revokeObjectURL(href)
}

/** A button that saves the file, under its picture if it is one. */
export async function attachment(file) {
  if (PICTURES.has(file.media_type) && file.size <= LARGEST_SHOWN && !shown.has(file.id)) {
    shown.set(file.id, content(file, file.media_type).catch(() => null))
  }
  const src = await shown.get(file.id)
  return h('div.attachment', src && h('img', { src, alt: file.name }), button(`Save ${file.name}`, () => save(file), 'quiet'))
}

/** Gives the id by which a message names the file. */
export async function upload(agent, file) {
  const path = `v1/agents/${agent}/files?${new URLSearchParams({ filename: file.name })}`
  return (await (await request('POST', path, file)).json()).id
}
