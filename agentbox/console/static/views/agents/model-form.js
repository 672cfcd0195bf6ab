// The form for a provider or a server. It lists their models as soon as it can.

import { send } from '../../api.js'
import { h } from '../../dom.js'
import { readDraft } from '../../drafts.js'
import { form } from '../../form.js'
import { count, refresh } from '../../parts.js'
import { PROVIDERS } from './choices.js'

const TYPING_PAUSE_MS = 600
const ANOTHER = '…'

export function modelForm({ state }, agent, provider, connect) {
  const key = `connect ${agent} ${provider.name}`
  const { isLocal } = PROVIDERS[provider.name]

  /** Only the latest question's answer counts. */
  async function listModels({ endpoint = '', key = '' }) {
    if (!(endpoint || provider.endpoint) || (provider.secret && !provider.has_key && !key)) return
    const mine = (state.listing = { isAsking: true, models: state.listing?.models })
    refresh()
    const order = { provider: provider.name, endpoint, key }
    const outcome = await send('POST', 'v1/runtimes/models', order, { slow: true })
      .then(models => ({ models }), error => ({ problem: error.message }))
    if (state.listing === mine) state.listing = outcome
    refresh()
  }

  function listFor({ form: element }) {
    const { elements } = element
    clearTimeout(state.typing)
    element.querySelector('.form-error').textContent = '' // It was about another key or address.
    listModels({ endpoint: elements.endpoint?.value, key: elements.key?.value })
  }

  function listSoon({ target }) {
    clearTimeout(state.typing)
    state.typing = setTimeout(listFor, TYPING_PAUSE_MS, target)
  }

  if (!state.listing) {
    state.listing = {}
    listModels({ endpoint: readDraft(key)?.values?.endpoint })
  }
  return form({
    key,
    fields: values => [
      // Not as it is typed, or a key would be sent to half an address.
      (isLocal || !provider.endpoint) &&
        { ...addressField(provider), onchange: event => listFor(event.target) },
      provider.name !== 'ollama' && { ...keyField(provider), oninput: listSoon },
      ...modelFields(provider, state.listing, values),
      listingState(provider, state.listing, event => listFor(event.currentTarget)),
    ],
    submit: 'Test and use',
    onsubmit({ endpoint, key, listed, model }) {
      clearTimeout(state.typing)
      return connect({ provider: provider.name, endpoint, key, model: model ?? listed })
    },
  })
}

function addressField({ name, endpoint }) {
  const example = name === 'azure' ? 'https://NAME.openai.azure.com' : 'http://127.0.0.1:8080/v1'
  return {
    name: 'endpoint', label: 'Address', value: endpoint, placeholder: example, required: true,
    inputmode: 'url', autocapitalize: 'none', spellcheck: 'false',
    hint: name !== 'azure' && 'As the box’s computer reaches it.',
  }
}

function keyField({ name, secret, has_key }) {
  const { keysAt } = PROVIDERS[name]
  const source = keysAt &&
    [' ', h('a', { href: keysAt, target: '_blank', rel: 'noreferrer' }, 'Get a key')]
  const kept = has_key
    ? 'The box has one. Leave this empty to use it; a new one replaces it for every agent.'
    : 'It is kept on the box, and never shown again.'
  return {
    name: 'key', type: 'password', label: secret ? 'API key' : 'API key, if it needs one',
    required: Boolean(secret) && !has_key, hint: [kept, source],
  }
}

function modelFields({ name }, { models = [] }, values) {
  const label = name === 'azure' ? 'Deployment' : 'Model'
  const typed = { name: 'model', label, required: true, autocapitalize: 'none' }
  if (!models.length) return [typed]
  const options = [...models, [ANOTHER, 'Another model…']]
  const value = values.model ? ANOTHER : models[0]
  return [
    { name: 'listed', label, type: 'select', options, value },
    values.listed === ANOTHER && { ...typed, label: 'Its name' },
  ]
}

function listingState({ name }, { isAsking, models, problem }, listAgain) {
  const again = h('button.secondary.small',
    { type: 'button', 'data-harmless': true, onclick: listAgain }, 'Look again')
  const none = name === 'ollama'
    ? 'Ollama is running, but has no model yet. Download one in its app, or with “ollama pull”.'
    : 'It lists no models. Type the name.'
  let words = ''
  if (isAsking) words = 'Asking for its models…'
  else if (problem) words = [h('span.bad', problem), again]
  else if (models?.length) words = `It has ${count(models.length, 'model')}.`
  else if (models && name !== 'azure') words = [none, again]
  return h('div.row.listing', { role: 'status' }, words)
}
