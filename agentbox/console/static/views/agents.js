// The agents, and the frame around each one's pages.

import { Refusal, send } from '../api.js'
import { formDialog } from '../dialog.js'
import { h } from '../dom.js'
import { FieldError } from '../form.js'
import { importView } from '../import-view.js'
import { fromArray, item, list } from '../list.js'
import { badge, button, callout, empty, href, link, pageHeader, tabs } from '../parts.js'
import { go } from '../router.js'
import { hasRuntime, pathOf, runtimeInWords } from './agents/shared.js'

/** Each is views/agents/NAME.js. A paired device has the rights for only some. */
const PAGES = {
  settings: { label: 'Settings' },
  model: { label: 'Model' },
  tools: { label: 'Tools' },
  skills: { label: 'Skills', isForDevices: true },
  triggers: { label: 'Triggers', isForDevices: true },
  memories: { label: 'Memories' },
  usage: { label: 'Usage', isForDevices: true },
}

export default async function agents(box, name, page) {
  const all = box.agents
  if (!name) return overview(box, all)
  const agent = all.find(each => each.name === name)
  if (agent) return agentPage(box, agent, page || (box.isOperator ? 'settings' : 'triggers'))
  return [
    pageHeader(name, { back: ['Agents', ['agents']] }),
    empty('No agent has this name. It may have been removed.', link(['agents'], 'See all agents')),
  ]
}

async function overview({ isOperator, approvals }, all) {
  const actions = isOperator && [
    h('a.button', { href: href(['keys']) }, 'Keys'),
    button('Add an agent', () => add(all), 'primary'),
  ]
  const row = agent => item({
    title: agent.name,
    href: href(['agents', agent.name]),
    icon: 'agents',
    about: [runtimeInWords(agent), agent.credential].filter(Boolean).join(' · '),
    aside: stateBadge(agent, approvals),
  })
  const about = 'Each has its own model, instructions, tools and memory.'
  return [
    pageHeader('Agents', { about, actions }),
    await list({
      name: 'agents',
      load: fromArray(all, agent => `${agent.name} ${agent.runtime}`),
      id: agent => agent.name,
      row,
      empty: empty('Add one, and give it a model.', null, { title: 'No agents', icon: 'agents' }),
    }),
  ]
}

async function agentPage(box, agent, page) {
  if (!Object.hasOwn(PAGES, page)) throw new Refusal(404, 'An agent has no such page.')
  const { name } = agent
  const allowed = Object.keys(PAGES).filter(each => box.isOperator || PAGES[each].isForDevices)
  const actions = [
    pauseButton(agent),
    h('a.button.primary', { href: href(['chat', name]) }, 'Chat'),
  ]
  const about = [runtimeInWords(agent), ' ', stateBadge(agent, box.approvals)]
  const choices = allowed.map(each => [PAGES[each].label, ['agents', name, each]])
  const lacksModel = box.isOperator && !hasRuntime(agent) && page !== 'model'
  const denied = 'A paired device cannot open this. Use the console on the box’s own computer.'
  return [
    pageHeader(name, { about, actions, back: ['Agents', ['agents']] }),
    tabs(`About ${name}`, PAGES[page].label, choices),
    lacksModel && callout('wait', `${name} cannot answer yet. `,
      link(['agents', name, 'model'], 'Give it a model')),
    allowed.includes(page)
      ? await (await importView('agents', page)).default(box, agent)
      : empty(denied, null, { icon: 'lock' }),
  ]
}

const holdsUpATurn = ({ tool, is_stranded }) => tool !== 'work.accept' && !is_stranded

function stateBadge(agent, approvals) {
  if (agent.paused) return badge('paused')
  const isWaiting = approvals.some(each => each.agent === agent.name && holdsUpATurn(each))
  if (agent.running) return badge(isWaiting ? 'needs you' : 'working', 'wait')
  const lacksSomething = !hasRuntime(agent) || agent.credential === 'not signed in'
  return lacksSomething ? badge('not set up') : badge('ready')
}

function pauseButton({ name, paused }) {
  async function toggle() {
    await send('POST', pathOf(name, paused ? 'resume' : 'pause'))
    return paused ? `${name} is back at work.` : `${name} is paused, and its runs are stopped.`
  }
  // Two buttons, so that what was aimed at one never lands on the other.
  const label = paused ? 'Resume' : 'Pause'
  return button(label, toggle, 'secondary', { 'data-key': label })
}

function add(all) {
  formDialog({
    title: 'Add an agent',
    key: 'new agent',
    fields: [
      { name: 'name', label: 'Name', required: true, maxlength: 32, autocapitalize: 'none',
        placeholder: 'researcher', hint: 'A removed agent’s name brings back its memories.' },
      { name: 'instructions', label: 'Instructions', type: 'textarea',
        hint: 'What it is for, and how it should answer. You can change them later.' },
    ],
    submit: 'Add',
    async onsubmit({ name: typed, instructions }) {
      const name = typed.toLowerCase().replace(/\s+/g, '-')
      if (all.some(agent => agent.name === name)) {
        throw new FieldError('name', `There is already an agent named ${name}.`)
      }
      await send('PUT', pathOf(name), { settings: { instructions } })
      go(['agents', name, 'model'])
    },
  })
}
