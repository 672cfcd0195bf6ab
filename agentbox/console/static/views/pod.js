// The box's pods: a folder or a file, beside who has access to it.

import { get } from '../api.js'
import { h, useStyles } from '../dom.js'
import { filePreview, kept } from '../file-preview.js'
import { icon } from '../icons.js'
import { item, list } from '../list.js'
import { isOnline, onChange } from '../live.js'
import { button, bytes, empty, iconButton, pageHeader, tabs, when } from '../parts.js'
import { access, regainAccess } from './pod-access.js'
import { download, linkTo, newFolder, remove } from './pod-actions.js'
import { Place } from './pod-place.js'
import { dropZone, uploadButton, uploadProgress } from './pod-upload.js'

await useStyles(new URL('pod.css', import.meta.url))

export const layout = 'wide'
/** The stream leaves out the older entries of a larger burst. */
const MOST_ENTRIES = 100
const ABOUT = 'Your files, notes and conversations, and who may use them.'
/** The folders that the box makes in your pod. */
const HOLDS = new Map(Object.entries({
  '/inbox/': 'What Solid apps and other people send you',
  '/kg/': 'The knowledge graph',
  '/notes/': 'Notes and your profile, which agents recall',
  '/profile/': 'The public card by which Solid apps know you',
  '/sessions/': 'Conversations with your agents',
  '/work/': 'Copies of tasks and their results',
}))

export default async function pod(box, ...route) {
  const place = Place.fromAddress(box, route)
  const [holders, shown] = await Promise.all([
    get('v1/pod/holders', place.named),
    (place.isFolder ? folder(place) : file(box, place)).catch(error => refused(place, error)),
  ])
  const agentsTab = name => [name, ['pod'], { query: { owner: name } }]
  const owners = [['Yours', ['pod']], ...Object.keys(box.status.agents).map(agentsTab)]
  return [
    !place.isRoot && trail(place),
    place.isRoot ? pageHeader('Pod', { ...shown, about: ABOUT }) : pageHeader(place.name, shown),
    place.isRoot && tabs('Whose pod', place.ownerName ?? 'Yours', owners),
    h('div.pod-columns', h('div.pod-content', shown.content), await access(box, place, holders)),
  ]
}

function trail(place) {
  const step = above => h('li', h('a', { href: above.href }, above.name), icon('right'))
  return h('nav.pod-trail', { 'aria-label': 'Folders above' }, h('ol', place.ancestors.map(step)))
}

function refused(place, error) {
  if (error.status === 403) {
    const text = 'The access rules here leave you out. As the owner, you can change that.'
    const regain = button('Give myself access', () => regainAccess(place), 'primary')
    return { content: empty(text, regain, { icon: 'lock' }) }
  }
  if (error.status !== 404 && error.status !== 409) throw error
  const up = h('a', { href: place.parent.href }, `Go to ${place.parent.name}`)
  return { content: empty('This is not in the pod. It may have been deleted.', up) }
}

async function folder(place) {
  async function load({ query, cursor, limit }) {
    const page = await get('v1/pod/search', { ...place.named, query, limit, after: cursor })
    return { ...page, items: page.members }
  }
  const members = await list({
    name: 'items',
    load,
    id: member => member.path,
    row: member => row(place.at(member.path), member),
    empty: empty('Drop files here, or choose Upload.', null,
      { title: 'This folder is empty', icon: 'folder' }),
  })
  return {
    actions: [
      uploadButton(place),
      button([icon('add'), 'New folder'], () => newFolder(place)),
      !place.isRoot && deleteButton(place),
    ],
    content: dropZone(place, uploadProgress(place), members),
  }
}

function row(place, { size, modified, excerpt }) {
  return item({
    title: h('bdi', excerpt || place.name),
    about: excerpt ? place.name : !place.ownerName && HOLDS.get(place.path),
    href: place.href,
    icon: place.isFolder ? 'folder' : excerpt ? 'chat' : 'file',
    aside: [
      h('span.pod-size', !place.isFolder && bytes(size)),
      h('span.pod-time', when(modified)),
      iconButton('remove', `Delete ${place.name}`, () => remove(place)),
    ],
  })
}

function deleteButton(place) {
  const label = `Delete this ${place.isFolder ? 'folder' : 'file'}`
  return iconButton('remove', label, () => remove(place, { thenLeave: true }))
}

async function file(box, place) {
  const { state } = box
  if (state.changes === undefined) countChanges(box, place)
  if (state.file?.changes !== state.changes) state.file = await loadFile(box, place)
  const { preview, element, changes } = state.file
  return {
    about: bytes(preview.size),
    actions: [
      button([icon('download'), 'Download'], () => download(place), 'primary'),
      deleteButton(place),
    ],
    content: kept(`${place.nameInLog} ${changes}`, element),
  }
}

async function loadFile(box, place) {
  const { changes } = box.state
  const preview = await get('v1/pod/preview', place.named, { slow: true })
  const how = { name: place.name, names: box.names, source: () => linkTo(place) }
  return { preview, changes, element: await filePreview(preview, how) }
}

/** A file is read again only when it has changed, or when a change may have been missed. */
function countChanges({ state, signal }, place) {
  state.changes = 0
  const touches = ({ payload }) => payload.object_urn === place.nameInLog
  onChange(entries => {
    if (entries.some(touches) || entries.length >= MOST_ENTRIES || !isOnline()) state.changes++
  }, signal)
}
