// A request for approval: what exactly would happen, and the buttons that decide it.

import { send } from './api.js'
import { actionOf, exactly, isTitleACommand, spelled } from './approval-action.js'
import { confirm, formDialog } from './dialog.js'
import { h, useStyles } from './dom.js'
import { badge, button, callout, href, when } from './parts.js'

await useStyles(new URL('approval.css', import.meta.url))

const DAY_SECONDS = 86_400

export function approvalCard(asked) {
  const isTask = asked.tool === 'work.accept'
  const isLogin = asked.tool === 'solid-login'
  const fill = element => element.append(actionOf(asked), exactly(asked))
  const named = { 'data-key': asked.request_event_id, 'aria-label': `Request ${asked.code}` }
  return h('article.approval.card', named,
    h('p.approval-about',
      h('span', askerOf(asked)),
      asked.priority === 'critical' && badge('critical'),
      h('span.approval-lapse', 'Lapses ', when(asked.expires_at))),
    h('h3', isTitleACommand(asked) ? 'Run a command' : spelled(asked.title)),
    isLogin && h('p.figure', h('span.unseen', 'Code '), asked.code),
    h('div.approval-action', { 'data-keep': true, onmount: fill }),
    asked.is_stranded && callout('wait',
      'The turn that asked has ended, so nothing will run now. If you allow it, ',
      `${asked.agent} may do exactly this once within the next hour, such as when you try again.`),
    h('div.row',
      button(yesLabel(asked), () => decide(asked, 'approve'), 'primary'),
      isTask
        ? button('Send back', () => sendBack(asked))
        : button('Deny', () => decide(asked, 'reject')),
      isLogin && h('a.button.quiet', { href: href(['apps', asked.code]) },
        'Choose what it may use'),
      asked.reach && button('Allow for a day…', () => allowForADay(asked), 'quiet')))
}

function askerOf({ agent, tool }) {
  if (tool === 'work.accept') return 'A task is finished'
  return agent === 'the operator' ? 'Your approval is needed' : `${agent} asks`
}

function yesLabel({ tool, is_stranded }) {
  if (is_stranded) return 'Allow if asked again'
  return tool === 'work.accept' ? 'Accept' : 'Approve'
}

async function decide(asked, outcome, more = {}) {
  const path = `v1/approvals/${asked.request_event_id}/decide`
  const { effect } = await send('POST', path, { outcome, ...more })
  return outcome === 'approve' ? `Approved. ${effect}`.trim() : 'Denied.'
}

async function allowForADay(asked) {
  const agreed = await confirm({
    title: 'Allow this for a day?',
    text: [
      h('p', `For 24 hours, ${asked.agent} may `, h('strong', asked.reach), ' without asking. ',
        'That is more than this one request.'),
      h('p', 'You can end it at any time in Now, under “Allowed without asking”.'),
    ],
    action: 'Allow for a day',
    destructive: false,
  })
  return agreed && decide(asked, 'approve', { always_seconds: DAY_SECONDS })
}

function sendBack(asked) {
  async function onsubmit({ reasoning }) {
    await decide(asked, 'reject', { reasoning })
    return 'Sent back.'
  }
  return formDialog({
    title: 'Send the work back',
    key: `send back ${asked.request_event_id}`,
    fields: [{ name: 'reasoning', label: 'What should change?', type: 'textarea' }],
    submit: 'Send back',
    onsubmit,
  })
}
