import { get, send } from '../api.js'
import { h } from '../dom.js'
import { attachment, upload } from '../files.js'
import { act, badge, button, empty, hex, muted, refresh, tabs, when } from '../parts.js'
import { approval } from './now.js'

// The box records a message together with its answer, so until then only this tab knows of it.
const unanswered = new Set()

export default async function chat({ approvals }, chosen) {
  const agents = await get('v1/agents')
  const agent = agents.find(each => each.name === (chosen ?? 'assistant')) ?? agents[0]
  if (!agent) return [h('h1', 'Chat'), empty('This box has no agent yet.', 'agentbox agent add NAME')]
  const { name } = agent
  const said = await get(`v1/agents/${name}/chat`)
  const pending = [...unanswered].filter(message => message.name === name)
  const files = await Promise.all(said.map(message => Promise.all((message.files ?? []).map(attachment))))
  const bubbles = [
    ...said.map((message, at) => bubble(message.text, hex(message.author) !== hex(agent.did), when(message.at), files[at])),
    ...pending.map(message => bubble(message.text, true, 'waiting for the answer')),
  ]
  return [
    h('h1', 'Chat'),
    agents.length > 1 && tabs('Agents', name, agents.map(each => [each.name, ['chat', each.name]])),
    h('div.row.spread', h('span', h('strong', name), ' ', muted(agent.runtime), ' ', badge(agent.paused ? 'paused' : agent.running ? 'working' : 'ready')),
      agent.running ? button('Stop', () => say(name, '/stop'), 'destructive') : button('New conversation', () => say(name, '/new'), 'quiet')),
    h('div.transcript', { role: 'log', tabindex: 0, 'aria-label': 'Conversation' },
      h('div', bubbles.length ? bubbles : empty(`Say something to ${name}, or try /help.`))),
    h('div', approvals.filter(asked => asked.agent === name).map(approval)),
    h('form.composer', { 'data-key': name, onsubmit: act(event => submit(event.target, name)) },
      h('textarea', { name: 'text', rows: 2, 'aria-label': 'Message', placeholder: `Message ${name}`, onkeydown: sendOnEnter }),
      h('input', { type: 'file', name: 'files', multiple: true, 'aria-label': 'Attach files' }),
      h('button.primary', 'Send')),
  ]
}

const bubble = (text, mine, note, files) => h(`div.bubble${mine ? '.mine' : ''}`, h('p', text), files, h('small', note))

function sendOnEnter(event) {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return
  event.preventDefault()
  event.target.form.requestSubmit()
}

async function submit(form, name) {
  const message = { name, text: form.elements.text.value }
  const chosen = [...form.elements.files.files]
  if (!message.text && !chosen.length) return
  form.reset()
  unanswered.add(message)
  refresh()
  try {
    return await say(name, message.text, await Promise.all(chosen.map(file => upload(name, file))))
  } catch (error) {
    form.elements.text.value ||= message.text
    throw error
  } finally {
    unanswered.delete(message)
  }
}

/** Gives the answer only if the transcript will not show it. */
async function say(name, text, attachments = []) {
  const answer = await send('POST', `v1/agents/${name}/chat`, { text, attachments })
  return answer.record ? undefined : answer.text
}
