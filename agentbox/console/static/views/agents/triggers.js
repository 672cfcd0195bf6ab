// What makes an agent speak first: times, webhooks and changes in the pod.

import { get, send } from '../../api.js'
import { codeBlock } from '../../code.js'
import { confirm, dialog, formDialog } from '../../dialog.js'
import { h } from '../../dom.js'
import { fromArray, item, list } from '../../list.js'
import { formatted } from '../../markdown.js'
import { badge, button, empty, muted, when } from '../../parts.js'
import { problem, sentence } from './shared.js'

const PAGE = 1000
const ICONS = { webhook: 'peers', pod: 'folder' }
const TONES = { answered: 'good', failed: 'bad', skipped: 'wait', silent: 'plain' }
const CAUSES = {
  every: { option: 'Again and again', label: 'Every', placeholder: 'weekday at 8',
    hint: 'Such as “30m”, “day at 7:30” or “Monday at 9”.' },
  at: { option: 'Once', label: 'At', placeholder: 'tomorrow 9am',
    hint: 'Such as “17:00” or “in 2h”.' },
  webhook: { option: 'When a webhook is called' },
  pod: { option: 'When files in the pod change', label: 'Folder or file', placeholder: '/inbox/' },
  cron: { option: 'By a cron expression', label: 'Expression', placeholder: '30 7 * * mon-fri' },
}

export default async function triggers(_, { name }) {
  const none = 'A trigger has it speak first, with a morning briefing, or a reminder.'
  return list({
    name: 'triggers',
    load: fromArray((await allOf(name)).reverse(), each => `${each.text} ${each.when}`),
    id: trigger => trigger.id,
    row,
    cards: true,
    tools: button('Add a trigger', () => add(name), 'primary'),
    empty: empty(none, null, { title: 'No triggers', icon: 'clock' }),
  })
}

async function allOf(agent, after = 0) {
  const page = await get('v1/triggers', { agent, after, limit: PAGE })
  return page.length < PAGE ? page : [...page, ...(await allOf(agent, page.at(-1).id))]
}

function row(trigger) {
  const { id, text, kind, state, next_at, last_run, note } = trigger
  const order = (verb, said) => () => send('POST', `v1/triggers/${id}/${verb}`).then(() => said)
  const small = (label, action) => button(label, action, 'secondary.small', { 'data-key': label })
  const keep = note.includes('trigger keep') && small('Keep it', order('keep', 'It is yours now.'))
  return h('article.card.trigger',
    item({
      title: h('span.clamped', text),
      icon: ICONS[kind] ?? 'clock',
      about: [`Trigger ${id} · `, sentence(trigger.when),
        next_at && [' Next ', when(next_at), '.']],
      aside: state !== 'waiting' && badge(state, state === 'running' ? 'good' : 'wait'),
    }),
    note && note !== 'The operator paused it.' && problem(note, keep),
    trigger.url && h('details', h('summary', 'Its secret URL'), addressOf(trigger)),
    last_run && runOf(last_run, button('Last runs', () => showRuns(id), 'quiet.small')),
    h('div.row',
      state !== 'ended' && [
        small('Run now', order('run', 'It is running.')),
        state === 'paused'
          ? small('Resume', order('resume', 'It is resumed.'))
          : small('Pause', order('pause', 'It is paused.')),
      ],
      button('Remove', () => remove(trigger), 'destructive.small')))
}

function addressOf({ url, secret }) {
  return [
    codeBlock(url, { label: 'Send a POST to', wrap: true }),
    secret && codeBlock(secret, { label: 'Sign it with', wrap: true }),
  ]
}

/** With `more`, which leads to the rest, its text is cut short. */
function runOf({ at, outcome, text }, more) {
  const cut = { class: more && 'clamped' }
  return h('div.trigger-run',
    h('div.row', badge(outcome, TONES[outcome]), muted(when(at)), more),
    outcome === 'answered'
      ? formatted(text, { ...cut, 'data-key': `${at} ${text}` })
      : outcome !== 'silent' && h('p.prose', { ...cut, dir: 'auto' }, text))
}

async function showRuns(id) {
  const { last_run, earlier_runs } = await get(`v1/triggers/${id}`)
  const runs = [last_run, ...earlier_runs].map(run => runOf(run))
  dialog('Last runs', () => h('div', { tabindex: 0 }, runs), { wide: true })
}

function add(agent) {
  const options = Object.entries(CAUSES).map(([kind, { option }]) => [kind, option])

  function causeField(kind = 'every') {
    if (kind === 'webhook') {
      return { name: 'signed', label: 'Take only signed calls', type: 'checkbox' }
    }
    const { option: _, ...field } = CAUSES[kind]
    return { ...field, name: kind, required: true }
  }

  formDialog({
    title: 'Add a trigger',
    key: `new trigger ${agent}`,
    fields: ({ kind }) => [
      { name: 'text', label: `What ${agent} is to do`, type: 'textarea', required: true, rows: 3,
        placeholder: 'Tell me the weather, and what is on my list.' },
      { name: 'kind', label: 'When', type: 'select', options },
      causeField(kind),
      { name: 'plain', label: 'Only send me this text, with no model', type: 'checkbox' },
    ],
    submit: 'Add',
    async onsubmit({ kind, ...values }, { id }) {
      // The box may be in another zone than the person who says “at 8”.
      const { timeZone } = Intl.DateTimeFormat().resolvedOptions()
      const order = { agent, ...values, webhook: kind === 'webhook', time_zone: timeZone }
      const made = await send('POST', 'v1/triggers', { ...order, key: id })
      return made.next ? `Added. It first runs on ${made.next}.` : 'Added.'
    },
  })
}

async function remove({ id, text, url }) {
  const lost = [h('p.clamped', text), url && h('p', 'Its URL stops working.')]
  if (!(await confirm({ title: 'Remove this trigger?', text: lost, action: 'Remove' }))) return
  await send('DELETE', `v1/triggers/${id}`)
  return 'The trigger is removed.'
}
