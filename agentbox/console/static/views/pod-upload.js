// Uploading by the file picker, or by dropping files and folders.

import { upload } from '../api.js'
import { confirm } from '../dialog.js'
import { h } from '../dom.js'
import { icon } from '../icons.js'
import { act, button, callout, count, number, refresh } from '../parts.js'
import { ONLY_IF_NEW } from './pod-actions.js'
import { faultInName } from './pod-place.js'

const NAMED_AT_MOST = 5

/** Uploads go on while the user looks elsewhere. By folder: {total, done, failed}. */
const batches = new Map()

addEventListener('beforeunload', event => {
  if ([...batches.values()].some(({ done, total }) => done < total)) event.preventDefault()
})

export function uploadButton(place) {
  function onchange({ target }) {
    const chosen = [...target.files].map(file => ({ file, names: [file.name] }))
    target.value = ''
    return store(place, chosen)
  }
  const pick = event => event.currentTarget.nextElementSibling.click()
  return [
    h('button.primary', { type: 'button', onclick: pick }, icon('upload'), 'Upload'),
    h('input', { type: 'file', multiple: true, hidden: true, onchange: act(onchange) }),
  ]
}

export function dropZone(place, ...content) {
  function ondragover(event) {
    if (!event.dataTransfer.types.includes('Files')) return
    event.preventDefault()
    event.currentTarget.classList.add('is-aimed-at')
  }
  const ondragleave = event => event.currentTarget.classList.remove('is-aimed-at')
  async function ondrop(event) {
    ondragleave(event)
    const items = [...event.dataTransfer.items].filter(each => each.kind === 'file')
    return store(place, (await Promise.all(items.map(filesInItem))).flat())
  }
  return h('div.pod-drop', { ondragover, ondragleave, ondrop: act(ondrop) }, content)
}

export function uploadProgress(place) {
  const { total, done, failed } = batches.get(place.url) ?? {}
  if (done < total) {
    const text = `Uploading ${number(done + 1)} of ${count(total, 'file')}…`
    return callout('plain', h('p', { role: 'status' }, text))
  }
  if (!failed?.length) return null
  const forget = () => void batches.delete(place.url)
  return callout('bad',
    h('p', { role: 'alert' }, `${count(failed.length, 'file')} could not be uploaded.`),
    h('ul', failed.slice(0, NAMED_AT_MOST).map(one => h('li', `${pathOf(one)}: ${one.fault}`))),
    h('div.row', button('Try again', () => store(place, failed)), button('Dismiss', forget)))
}

const pathOf = ({ names }) => names.join('/')

function filesInItem(item) {
  const entry = item.webkitGetAsEntry()
  const file = item.getAsFile()
  return entry?.isDirectory ? filesInEntry(entry, []) : [{ file, names: [file.name] }]
}

async function filesInEntry(entry, above) {
  const names = [...above, entry.name]
  if (entry.isFile) return [{ file: await new Promise((ok, no) => entry.file(ok, no)), names }]
  const reader = entry.createReader()
  const found = []
  for (;;) {
    const some = await new Promise((ok, no) => reader.readEntries(ok, no))
    if (!some.length) return found.flat()
    for (const member of some) found.push(await filesInEntry(member, names))
  }
}

/** Nothing that is in the pod is replaced unless the user agrees. */
async function store(place, files) {
  const earlier = batches.get(place.url)
  const isJoining = earlier?.done < earlier?.total
  const batch = isJoining ? earlier : { total: 0, done: 0, failed: [] }
  batches.set(place.url, batch)
  const { stored, taken } = await sendAll(place, files, batch, ONLY_IF_NEW)
  if (taken.length && (await mayReplace(taken))) {
    stored.push(...(await sendAll(place, taken, batch, {})).stored)
  }
  if (stored.length === 1) return `Uploaded ${pathOf(stored[0])}.`
  if (stored.length) return `Uploaded ${count(stored.length, 'file')}.`
}

async function sendAll(place, files, batch, headers) {
  const [stored, taken] = [[], []]
  batch.total += files.length
  refresh()
  for (const one of files) {
    try {
      const fault = one.names.map(faultInName).find(Boolean)
      if (fault) throw new Error(fault)
      await upload('PUT', place.child(...one.names).url, one.file, { headers })
      stored.push(one)
    } catch (error) {
      if (error.status === 412) taken.push(one)
      else batch.failed.push({ ...one, fault: error.message })
    }
    batch.done++
  }
  refresh()
  return { stored, taken }
}

function mayReplace(taken) {
  const names = taken.slice(0, NAMED_AT_MOST).map(pathOf).join(', ')
  const more = taken.length > NAMED_AT_MOST ? ', and others' : ''
  return confirm({
    title: `Replace ${count(taken.length, 'file')}?`,
    text: `The pod already has ${names}${more}.`,
    action: 'Replace',
  })
}
