// Making a folder, downloading and deleting.

import { get, request, root, send, withQuery } from '../api.js'
import { confirm, formDialog } from '../dialog.js'
import { h } from '../dom.js'
import { FieldError } from '../form.js'
import { leadOn } from '../leading.js'
import { count } from '../parts.js'
import { faultInName } from './pod-place.js'

export const ONLY_IF_NEW = { 'If-None-Match': '*' }

export function newFolder(place) {
  async function onsubmit({ name }) {
    if (faultInName(name)) throw new FieldError('name', faultInName(name))
    const nothing = new Blob([], { type: 'text/turtle' })
    try {
      await request('PUT', place.child(name, '').url, nothing, { headers: ONLY_IF_NEW })
    } catch (error) {
      if (error.status !== 412 && error.status !== 409) throw error
      throw new FieldError('name', `${name} is here already. Choose another name.`)
    }
    return `Made the folder ${name}.`
  }
  return formDialog({
    title: 'New folder',
    key: `new folder in ${place.url}`,
    fields: [{ name: 'name', label: 'Name', required: true, maxlength: 200 }],
    submit: 'Create',
    onsubmit,
  })
}

/** A URL that needs no sign-in for a minute, and from which nothing can run. */
export async function linkTo(place) {
  const { path } = await send('POST', 'v1/pod/downloads', place.named)
  return new URL(path.slice(1), root).href
}

/** The browser writes it to disk as it arrives, so its size does not matter. */
export async function download(place) {
  h('a', { href: await linkTo(place), download: place.name }).click()
}

export async function remove(place, { thenLeave = false } = {}) {
  const inside = place.isFolder && (await get('v1/pod/search', { ...place.named, limit: 1 })).total
  const more = inside ? `All that is in it goes too: ${count(inside, 'item')}. ` : ''
  const text = `${more}This cannot be undone.`
  if (!(await confirm({ title: `Delete ${place.name}?`, text, action: 'Delete' }))) return
  const open = leadOn({ replace: true })
  try {
    await send('DELETE', withQuery('v1/pod/tree', place.named), undefined, { slow: true })
  } catch (error) {
    if (error.status !== 404) throw error
  }
  if (thenLeave) open(place.parent.href)
  return `Deleted ${place.name}.`
}
