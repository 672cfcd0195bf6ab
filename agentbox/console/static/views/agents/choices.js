// The first step of giving an agent a model: what it can run on.

import { h } from '../../dom.js'
import { badge, href, section } from '../../parts.js'
import { PRESET_NAMES } from './shared.js'

export const PROVIDERS = {
  anthropic: { label: 'Anthropic', about: 'Claude',
    keysAt: 'https://console.anthropic.com/settings/keys' },
  openai: { label: 'OpenAI', about: 'GPT', keysAt: 'https://platform.openai.com/api-keys' },
  gemini: { label: 'Google', about: 'Gemini', keysAt: 'https://aistudio.google.com/apikey' },
  openrouter: { label: 'OpenRouter', about: 'Many makers’ models',
    keysAt: 'https://openrouter.ai/keys' },
  azure: { label: 'Azure OpenAI', about: 'Your own deployment' },
  ollama: { label: 'Ollama', about: 'Free and private', isLocal: true },
  '': { label: 'Another server', about: 'LM Studio, llama.cpp, vLLM…', isLocal: true },
}

/** Each choice links to `route`, with itself in the query. */
export function choices({ providers, presets }, route) {
  const choice = (query, label, about, mark) =>
    h('a.card.choice', { href: href(route, query) },
      h('strong', label), mark, h('span.muted', about))

  function provider({ name, has_key }) {
    const { label, about } = PROVIDERS[name]
    const mark = has_key && badge('Has a key', 'good')
    return choice({ provider: name || 'other' }, label, about, mark)
  }

  function preset({ name, installed, sign_ins }) {
    const about = sign_ins.length > 1 ? 'Subscription or API key' : 'Any of its providers'
    const mark = installed ? badge('Installed', 'good') : badge('Not installed')
    return choice({ preset: name }, PRESET_NAMES[name], about, mark)
  }

  const group = (title, cards) => section(title, h('div.choices', cards))
  const where = isLocal => providers.filter(each => !PROVIDERS[each.name].isLocal === !isLocal)
  return [
    group('A model from a provider', where(false).map(provider)),
    group('A model on your own server', where(true).map(provider)),
    group('A coding agent', [
      presets.map(preset),
      choice({ preset: 'other' }, 'Another program', 'Any ACP agent, or a command'),
    ]),
  ]
}
