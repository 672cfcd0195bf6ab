// Chat: #/chat/AGENT is the open conversation, …/history lists all, and …/ID is an earlier one.

import { send } from '../api.js'
import { approvalCard } from '../approval.js'
import { h, useStyles } from '../dom.js'
import { icon } from '../icons.js'
import { markdown } from '../markdown.js'
import { badge, button, callout, empty, href, link, pageHeader } from '../parts.js'
import { go } from '../router.js'
import { hasRuntime, runtimeInWords } from './agents/shared.js'
import { composer, dropZone } from './chat/composer.js'
import { history } from './chat/history.js'
import { exchanges, otherWork } from './chat/messages.js'
import { unsentMessages, waitingFor } from './chat/outbox.js'
import { scroller, toTheEnd } from './chat/scroller.js'
import { earlierButton, laterButton, loadTranscript } from './chat/transcript.js'

markdown('') // The box loads its parser at first use. Let it do so while the rest is fetched.
await useStyles(new URL('chat.css', import.meta.url))

export const layout = 'full'

export default async function chat(box, chosen, id = 'current') {
  const names = Object.keys(box.status.agents).sort()
  const name = chosen || usualAgent(names)
  if (!name) return h('div.page.chat-page', pageHeader('Chat'), noAgent(box))
  localStorage.setItem('chat agent', name)
  if (id === 'history') return history(name)

  // Read first, so that a message which the box takes meanwhile is in one place or the other.
  const unsent = waitingFor(name)
  const transcript = await loadTranscript(box, name, id)
  const agent = box.agents.find(each => each.name === name) ?? { name }
  const said = await exchanges(box, agent, transcript)
  const isLive = transcript.is_open && !transcript.hasLater
  const approvals = box.approvals.filter(each => each.agent === name && each.tool !== 'work.accept')
  const known = new Set([...transcript.messages, ...transcript.turns].map(it => it.turn ?? it.id))
  return h('div.chat', transcript.is_open && dropZone(name) || {},
    header(box, agent, names, transcript, approvals.some(each => !each.is_stranded)),
    scroller(box,
      earlierButton(box, name, transcript),
      said.length ? said : welcome(agent),
      isLive && approvals.map(approvalCard),
      isLive && unsentMessages(name, unsent, known),
      laterButton(box, transcript)),
    h('footer.chat-dock', transcript.is_open
      ? [
        obstacle(box, agent),
        otherWork(transcript.turns),
        composer(name, transcript, () => showTheEnd(box, name, transcript)),
      ]
      : callout('plain', 'This conversation has ended. ',
        link(['chat', name], 'Go to the open one'))))
}

function usualAgent(names) {
  return [localStorage.getItem('chat agent'), 'assistant'].find(n => names.includes(n)) ?? names[0]
}

function showTheEnd(box, name, transcript) {
  if (transcript.hasLater) go(['chat', name])
  else toTheEnd(box)
}

function noAgent({ isOperator }) {
  const next = isOperator && link(['agents'], 'Add an agent')
  return empty('This box has no agent yet.', next, { icon: 'agents' })
}

function header(box, agent, names, { is_open, total, turns }, isWaiting) {
  const { name, paused, running } = agent
  const choose = event => go(['chat', event.target.value])
  const startAnew = () => send('POST', `v1/agents/${name}/messages`, { text: '/new' })
  const isBare = total === 0 && turns.length === 0
  return h('header.chat-header',
    h('h1', { class: names.length > 1 && 'unseen' }, name),
    names.length > 1 && h('select', { 'aria-label': 'Agent', value: name, onchange: choose },
      names.map(each => h('option', each))),
    agent.runtime && hasRuntime(agent) && modelName(box, agent),
    paused ? badge('paused') : running > 0 && badge(isWaiting ? 'needs you' : 'working', 'wait'),
    h('a.button.quiet', { href: href(['chat', name, 'history']) },
      icon('search'), h('span.chat-label', 'History')),
    is_open && button([icon('edit'), h('span.chat-label', 'New conversation')], startAnew, 'quiet',
      { disabled: isBare }))
}

function modelName({ isOperator }, agent) {
  if (!isOperator) return h('span.chat-model', runtimeInWords(agent))
  return h('a.chat-model', { href: href(['agents', agent.name, 'model']) }, runtimeInWords(agent))
}

function welcome({ name }) {
  return h('div.chat-welcome', icon('chat'), h('p.empty-title', `What can ${name} do for you?`),
    h('p.muted', 'Write a message, or drop a file here. Type / for commands.'))
}

function obstacle({ isOperator }, { name, paused, runtime }) {
  if (paused) {
    const resume = () => send('POST', `v1/agents/${name}/resume`).then(() => `${name} is back.`)
    return h('div.chat-strip', `${name} is paused.`, button('Resume', resume, 'secondary.small'))
  }
  return runtime === 'built-in' && h('div.chat-strip',
    `${name} has no model yet, so it only knows commands.`,
    isOperator && link(['agents', name, 'model'], 'Choose a model'))
}
