// The fields in which the operator chooses what an app may use, for a consent and for a change.

import { get } from '../api.js'
import { h } from '../dom.js'

const FOLDERS_OFFERED = 30
const LEVELS = [['', 'No access'], ['read', 'Read'], ['write', 'Read and change'],
  ['control', 'Read, change and share']]
const MAIL = '/events/'
const RECORDS = {
  '/sessions/': 'Conversations',
  '/notes/': 'Notes and memories',
  '/kg/': 'Knowledge',
  [MAIL]: 'Mail',
  '/work/': 'Work',
  '/tenants/': 'Other boxes’ data',
}
const NAMED = { '/': 'The whole pod', '/settings/': 'Settings that apps share', ...RECORDS }
const NEW_FOLDERS = 'Make and use folders of its own'

/** The folders at the top of the pod. */
export async function topFolders() {
  const { members } = await get('v1/pod/search', { path: '/', limit: FOLDERS_OFFERED })
  return members.map(member => member.path).filter(path => path.endsWith('/'))
}

/** For `form`, starting from `reach`. */
export function reachFields(reach, folders, values) {
  const held = Object.fromEntries(reach.places.map(place => [place.path, place.level]))
  const isShown = path => path in held || !(path in RECORDS)
  const usual = [...new Set([...Object.keys(held), ...folders])].filter(isShown)
  const records = Object.keys(RECORDS).filter(path => !isShown(path))
  const level = path => levelField(path, held[path], values)
  return [
    { name: 'new_folders', type: 'checkbox', label: NEW_FOLDERS, value: reach.new_folders,
      hint: 'Most apps need this. It then sees the names of your top folders, not what they hold.' },
    { ...level('/'), hint: 'It leaves out conversations, memories, mail and work.' },
    ...usual.filter(path => path !== '/').map(level),
    { name: 'other', label: 'Another folder or file', placeholder: '/photos/holiday/' },
    values.other && { name: 'other_level', type: 'select', label: 'Access to it',
      options: LEVELS.slice(1) },
    { name: 'records', type: 'checkbox', label: 'Choose from conversations, memories and mail' },
    ...(values.records ? records.map(level) : []),
  ]
}

export function chosenReach(values) {
  const places = Object.entries(values)
    .filter(([name, level]) => name.startsWith('/') && level)
    .map(([path, level]) => ({ path, level }))
  if (values.other) places.push({ path: values.other, level: values.other_level })
  return { places, new_folders: values.new_folders }
}

/** As a list. */
export function reachInWords({ places, new_folders: makesFolders }) {
  const words = Object.fromEntries(LEVELS)
  const name = path => (path === '/' ? 'the whole pod' : readable(path))
  const lines = places.map(({ path, level }) => `${words[level]} ${name(path)}`)
  if (makesFolders) lines.push(NEW_FOLDERS)
  if (!lines.length) lines.push('Only what is public')
  return h('ul.apps-places', lines.map(line => h('li', line)))
}

/** A place inside the whole pod can have more than that has, and never less. */
function levelField(path, held = '', values) {
  const rank = wanted => LEVELS.findIndex(([level]) => level === wanted)
  const isApart = path === '/' || Object.keys(RECORDS).some(top => path.startsWith(top))
  const least = isApart ? 0 : rank(values['/'] ?? '')
  const most = rank(path.startsWith(MAIL) ? 'read' : path.endsWith('/') ? 'control' : 'write')
  const now = values[path] ?? held
  const lowest = least ? [rank(now) <= least ? now : '', 'As the whole pod'] : LEVELS[0]
  const label = path in NAMED ? [NAMED[path], ' ', h('span.muted', path)] : readable(path)
  const options = [lowest, ...LEVELS.slice(least + 1, most + 1)]
  return { name: path, type: 'select', label, value: held, options }
}

function readable(path) {
  try {
    return decodeURI(path).replace(/[\p{C}\p{Zl}\p{Zp}]/gu, encodeURIComponent)
  } catch {
    return path // Its escapes are not UTF-8.
  }
}
