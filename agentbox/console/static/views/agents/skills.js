// An agent's skills: folders of instructions that it reads when a task calls for them.

import { get, send } from '../../api.js'
import { confirm, dialog, formDialog } from '../../dialog.js'
import { h } from '../../dom.js'
import { fromArray, item, list } from '../../list.js'
import { markdown } from '../../markdown.js'
import { badge, button, bytes, callout, empty } from '../../parts.js'

const UPLOADS = 'v1/agent-skills/uploads'
/** As base64, they must fit in one request. */
const MOST_BYTES = 11_000_000
const NEVER_SENT = /(^|\/)(\.git|\.venv|node_modules|\.env)(\/|$)/

export default async function skills({ isOperator, state }, { name }) {
  const all = await get('v1/agent-skills')
  const own = all.filter(skill => !skill.agents.length || skill.agents.includes(name))
  const row = skill => item({
    title: [skill.name, ' ', !skill.agents.length && badge('every agent')],
    about: h('span.clamped', skill.description),
    aside: isOperator && [
      button('Read', () => read(skill.name), 'secondary.small'),
      button('Remove', () => remove(skill), 'destructive.small'),
    ],
  })
  const none = 'A skill is a folder with a SKILL.md, which teaches an agent how to do one job.'
  return [
    state.problems?.length > 0 && callout('bad', state.problems.map(text => h('p', text))),
    await list({
      name: 'skills',
      load: fromArray(own, skill => `${skill.name} ${skill.description}`),
      id: skill => skill.name,
      row,
      tools: isOperator && button('Add skills', () => add(name, state), 'primary'),
      empty: empty(none, null, { title: 'No skills', icon: 'folder' }),
    }),
  ]
}

function add(agent, state) {
  const pickers = {
    folder: { name: 'folder', label: 'Folder', webkitdirectory: true,
      hint: 'A skill’s folder, or one that holds several.' },
    file: { name: 'file', label: 'File', accept: '.zip,.skill,.md' },
  }
  formDialog({
    title: 'Add skills',
    text: 'An agent follows a skill’s instructions, so add only those that you trust.',
    key: `new skill ${agent}`,
    fields: ({ way = 'file' }) => [
      { name: 'way', label: 'From', type: 'radio', value: 'file',
        options: [['file', 'A zip file, or a SKILL.md'], ['folder', 'A folder']] },
      { ...pickers[way], type: 'file', multiple: way === 'folder', required: true },
      { name: 'everyone', label: 'Give them to every agent', type: 'checkbox' },
    ],
    submit: 'Add',
    async onsubmit({ file, folder = [file], everyone }) {
      const order = { files: await encoded(folder), agents: everyone ? [] : [agent] }
      const { added, problems } = await send('POST', UPLOADS, order, { slow: true })
      if (!added.length) throw new Error(problems.join('\n'))
      state.problems = problems
      return `Added: ${added.map(each => each.skill.name).join(', ')}.`
    },
  })
}

function encoded(files) {
  const pathOf = file => file.webkitRelativePath || file.name
  const wanted = files.filter(file => !NEVER_SENT.test(pathOf(file)))
  const size = wanted.reduce((sum, file) => sum + file.size, 0)
  if (size > MOST_BYTES) {
    throw new Error(`That is ${bytes(size)}, and one upload may hold ${bytes(MOST_BYTES)}. ` +
      'Add its skills one by one.')
  }
  const encode = async file => ({ path: pathOf(file), content: await base64(file) })
  return Promise.all(wanted.map(encode))
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader()
    reader.onload = () => resolve(reader.result.split(',')[1] ?? '')
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`))
    reader.readAsDataURL(file)
  })
}

async function read(name) {
  const { text } = await send('POST', `v1/agent-skills/${encodeURIComponent(name)}/read`, {})
  const shown = await markdown(text)
  dialog(name, () => h('div', { tabindex: 0 }, shown), { wide: true })
}

async function remove({ name, agents }) {
  const text = `It is taken from ${agents.join(' and ') || 'every agent'}.`
  if (!(await confirm({ title: `Remove ${name}?`, text, action: 'Remove' }))) return
  await send('DELETE', `v1/agent-skills/${encodeURIComponent(name)}`)
  return `${name} is removed.`
}
