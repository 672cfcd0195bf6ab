// Who has access to a place in a pod, and sharing it.

import { send } from '../api.js'
import { copyButton } from '../code.js'
import { confirm, formDialog } from '../dialog.js'
import { h } from '../dom.js'
import { icon } from '../icons.js'
import { fromArray, list } from '../list.js'
import { badge, button, count, iconButton, link, number, sats, when } from '../parts.js'

const ICONS = {
  'anyone': 'peers', 'signed-in': 'peers', 'peer': 'peers', 'agent': 'agents', 'app': 'code',
  'key': 'key',
}
const TITLES = { 'operator': 'You', 'anyone': 'Anyone', 'signed-in': 'Anyone who signs in' }
const REACHES = { itself: 'Not what is in this folder', inside: 'Only what is in this folder' }
const LEVELS = { view: ['Read'], add: ['Read', 'Append'], edit: ['Read', 'Write', 'Append'] }
const LEVEL_CHOICES = [
  ['view', 'View'],
  ['add', 'View and add', 'They cannot change or delete what is there.'],
  ['edit', 'View, change and delete'],
]
const DAYS = [['', 'Until I end it'], [1, 'For a day'], [7, 'For a week'], [30, 'For 30 days']]
const OTHER = 'someone else'
const FEW = 12

export async function access(box, place, holders) {
  const people = await list({
    name: 'shares',
    load: fromArray(holders, holder => [holder.name, ...holder.members].join(' ')),
    id: holder => [holder.who, holder.by, holder.source, holder.reach, holder.modes].join(' '),
    row: holder => row(place, holder),
    limit: FEW,
    search: holders.length > FEW,
    cards: true,
  })
  return h('aside.card.pod-access', { 'aria-labelledby': 'pod-access' },
    h('div.row.spread',
      h('h2', { id: 'pod-access' }, 'Who has access'),
      button('Share', () => share(box, place), 'secondary.small')),
    people,
    address(box, place),
    !place.ownerName && h('p', link(['apps'], 'Apps that sign in to your pod')))
}

function address({ status }, place) {
  const url = status.pod.replace(/\/pods\/.*/, place.nameInLog)
  const shown = h('code', url)
  return h('details.pod-address',
    h('summary', 'Its web address'),
    h('p', shown),
    copyButton(url, shown, 'Copy the address'))
}

function row(place, holder) {
  const title = titleOf(holder)
  const isOwner = holder.who.endsWith(place.owner) || holder.kind === 'operator'
  const canEnd = !isOwner && holder.kind !== 'app' && holder.reach !== 'parts'
  return h('div.pod-holder',
    h('span.pod-avatar', { class: holder.kind === 'anyone' && 'is-public' },
      icon(ICONS[holder.kind] ?? 'person')),
    h('div',
      h('bdi.pod-holder-name', holder.kind === 'app' ? link(['apps'], title) : title), ' ',
      holder.suspended && badge('paused'),
      remarks(place, holder).filter(Boolean).map(remark => h('div.muted', remark))),
    canEnd && iconButton('close', `Stop sharing with ${title}`, () => endShare(place, holder)))
}

function titleOf({ kind, name }) {
  if (kind === 'group') return `The group ${name.replace(/^\/pods\/\w+/, '')}`
  return TITLES[kind] ?? name
}

function remarks(place, holder) {
  const { kind, source, reach, places, price, origins, members, until, by } = holder
  const from = place.at(source)
  const there = h('a', { href: from.href }, from.name)
  const others = places > 1 && ` and ${count(places - 1, 'other place')}`
  const isInherited = source !== place.path && source && kind !== 'operator' && by !== 'ownership'
  return [
    holder.suspended ? 'Can do nothing until it is resumed' : abilities(holder.modes),
    price > 0 && `For ${sats(price)} each time`,
    REACHES[reach],
    reach === 'parts' ? ['Only in ', there, others] : isInherited && ['Through ', there],
    kind === 'group' && membersOf(members),
    origins.length > 0 && `In a browser, only through ${origins.join(', ')}`,
    until && ['Ends ', when(until)],
  ]
}

function abilities(modes) {
  const has = mode => modes.includes(mode)
  if (['Read', 'Write', 'Control'].every(has)) return 'Full access'
  const verbs = [
    has('Read') && 'view',
    has('Write') ? 'change' : has('Append') && 'add',
    has('Write') && 'delete',
    has('Control') && 'manage access',
  ]
  return `Can ${new Intl.ListFormat('en-GB').format(verbs.filter(Boolean))}`
}

function membersOf(members) {
  if (!members.length) return 'It has no members that the box can find'
  return h('details',
    h('summary', `Members: ${number(members.length)}`),
    h('ul', members.map(member => h('li', member))))
}

export async function regainAccess(place) {
  await send('POST', 'v1/pod/shares', { ...place.named, who: 'operator', modes: LEVELS.edit })
  return 'You have access again.'
}

async function endShare(place, holder) {
  const from = place.at(holder.source)
  const text = from.path === place.path
    ? `They lose what they were given for ${from.name}, at once.`
    : `This was given for all of ${from.name}, so it ends for everything there.`
  const title = `Stop sharing with ${titleOf(holder)}?`
  if (!(await confirm({ title, text, action: 'Stop sharing' }))) return
  await send('POST', 'v1/pod/shares/end', { ...from.named, who: holder.who })
  return 'The share has ended.'
}

function share(box, place) {
  async function onsubmit({ who, other, level = 'view', days }) {
    const expires_at = days ? Math.floor(Date.now() / 1000) + days * 86_400 : undefined
    const order = { who: who === OTHER ? other : who, modes: LEVELS[level], expires_at }
    await send('POST', 'v1/pod/shares', { ...place.named, ...order })
    return `Shared ${place.name}.`
  }
  return formDialog({
    title: `Share ${place.name}`,
    text: place.isFolder && 'This also shares what is in it, unless that has its own access rules.',
    key: `share ${place.url}`,
    fields: values => shareFields(box, place, values),
    submit: 'Share',
    onsubmit,
  })
}

function shareFields({ names, status }, place, { who }) {
  const known = Object.entries(names)
    .filter(([key]) => key !== place.owner && !status.operator.endsWith(key))
  const options = [
    ['', 'Choose…'],
    ...known,
    [OTHER, 'Someone else, by their WebID or key'],
    ['anyone', 'Anyone, with no sign-in'],
  ]
  const isPublic = who === 'anyone'
  const canLapse = !place.ownerName && known.some(([key]) => key === who)
  return [
    {
      name: 'who', label: 'With', type: 'select', options, required: true,
      hint: isPublic && 'Whoever can reach this box will be able to view it.',
    },
    who === OTHER && {
      name: 'other', label: 'Their WebID or public key', required: true,
      hint: 'Such as https://ann.example/profile/card#me, or npub1…',
    },
    !isPublic &&
      { name: 'level', label: 'They can', type: 'radio', options: LEVEL_CHOICES, value: 'view' },
    canLapse && { name: 'days', label: 'How long', type: 'select', options: DAYS },
  ]
}
