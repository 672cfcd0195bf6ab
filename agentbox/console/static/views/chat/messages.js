// The messages of a transcript, and the turns that are not in it yet.

import { send } from '../../api.js'
import { copyButton } from '../../code.js'
import { h } from '../../dom.js'
import { icon } from '../../icons.js'
import { markdown } from '../../markdown.js'
import { button, count, href, when, withCode } from '../../parts.js'
import { attachments } from './files.js'
import { liveAnswer } from './live-answer.js'
import { post } from './outbox.js'
import { steps } from './steps.js'

const FIRED = /^\(Trigger \d+, which .{1,20} set earlier, fired\.\) /
const STOPPED = /\n\n(?=Stopped\.$)/
const ELSEWHERE = {
  task: 'Working on a task',
  guest: 'Answering someone else',
  program: 'Answering a program',
}

export const isInChat = turn => !Object.hasOwn(ELSEWHERE, turn.origin)

/** A message that is on the page is left as it is, so a redraw costs little. */
export async function exchanges(box, { name }, { messages, turns, is_open, hasLater }) {
  const onPage = box.state.scroller?.isConnected ? box.state.scroller.firstChild.children : []
  const shown = new Set([...onPage].map(element => element.dataset.key))
  const entry = ({ key, draw, isFound }) => {
    const frame = { 'data-key': key, 'data-keep': true, class: isFound && 'chat-found' }
    const content = shown.has(key) ? null : draw()
    return Promise.resolve(content).then(drawn => h('div.chat-message', frame, drawn))
  }
  const recorded = messages.map(message => ({
    key: `${message.by_agent ? 'answer' : 'question'} ${message.turn} ${message.number}`,
    at: message.at,
    isFound: String(message.number) === box.query.at,
    draw: () => (message.by_agent ? answer(message) : question(message)),
  }))
  const open = hasLater ? [] : turns.filter(isInChat)
  const ended = open.filter(turn => turn.state === 'ended').map(turn => ({
    key: `ended ${turn.id}`,
    at: turn.at,
    draw: () => [question(turn), remark(turn.answer, turn.ok)],
  }))
  const underWay = open.filter(turn => turn.state !== 'ended')
  const hasFailed = is_open && !hasLater && messages.at(-1)?.status === 'unanswered'
  return [
    ...(await Promise.all(merged(recorded, ended).map(entry))),
    ...(hasFailed && !underWay.length ? [tryAgain(box, name, messages.at(-1))] : []),
    ...underWay.map(turn => turnUnderWay(turn, box.signal)),
  ]
}

/** An ended turn goes after the last exchange that began before it. */
function merged(recorded, ended) {
  const all = [...recorded]
  for (const turn of ended) {
    const later = all.findIndex(({ key, at }) => key.startsWith('question') && at > turn.at)
    all.splice(later < 0 ? all.length : later, 0, turn)
  }
  return all
}

export function question({ text, files, origin }) {
  if (origin === 'trigger' || FIRED.test(text)) {
    return h('p.chat-fired', icon('clock'), h('span', 'Scheduled: ', text.replace(FIRED, '')))
  }
  return h('div.chat-question', attachments(files),
    text && h('p.chat-bubble', { dir: 'auto' }, text))
}

async function answer({ text, status, files, actions, turn, at, cost }) {
  const [said, remarked] = whoseWords(text, status)
  const body = said && await markdown(said)
  return h('div.chat-answer',
    actions.length > 0 && status !== 'command' && steps(turn, actions).element,
    body,
    remarked && remark(remarked, status === 'command'),
    attachments(files),
    h('div.chat-about', said && copyButton(said, body), when(at), cost && costOf(cost)))
}

/** The agent's words and the box's. An answer that was stopped midway has both. */
function whoseWords(text, status) {
  if (status === 'unanswered' && STOPPED.test(text)) return text.split(STOPPED)
  return status === 'command' || status === 'unanswered' ? [null, text] : [text, null]
}

/** The box's own words, which are not Markdown. */
const remark = (text, isOk) =>
  h('p.chat-remark', { class: !isOk && 'chat-failed' }, withCode(text))

function costOf({ input_tokens, output_tokens, usd }) {
  const title = `${count(input_tokens, 'token')} in, ${count(output_tokens, 'token')} out`
  const price = usd !== null && ` · $${usd.toFixed(usd && usd < 0.1 ? 4 : 2)}`
  return h('span', { title }, count(input_tokens + output_tokens, 'token'), price)
}

function tryAgain({ isOperator }, name, { text }) {
  const retry = () => post(name, '/retry')
  const mayBeItsModel = isOperator && text.startsWith(`${name} could not answer`)
  return h('div.chat-retry', button('Try again', retry, 'secondary.small'),
    mayBeItsModel &&
      h('a.button.quiet.small', { href: href(['agents', name, 'model']) }, 'Check its model'))
}

function turnUnderWay(turn, signal) {
  const isAnswered = turn.state === 'running' && turn.can_stop
  return h('div.chat-message', { 'data-key': `open ${turn.id}` },
    h('div', { 'data-keep': true }, question(turn)),
    isAnswered ? liveAnswer(turn.id, signal) : h('p.chat-state', 'Waiting for its turn'))
}

/** The last goes first, so that none starts as the one before it stops. */
export async function stop(turns) {
  for (const { id } of turns.toReversed()) {
    await send('DELETE', `v1/tasks/${id}`).catch(error => {
      if (error.status !== 409) throw error // It has ended by itself.
    })
  }
}

export function otherWork(turns) {
  const groups = Map.groupBy(turns.filter(turn => !isInChat(turn)), turn => turn.origin)
  return [...groups].map(([origin, alike]) => h('div.chat-strip', { 'data-key': origin },
    h('span', ELSEWHERE[origin], alike.length > 1 && ` (${alike.length} turns)`),
    button('Stop', () => stop(alike), 'quiet.small',
      { 'aria-label': `Stop: ${ELSEWHERE[origin]}` })))
}
