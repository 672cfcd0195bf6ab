// All conversations with an agent, and the search through their messages.

import { get } from '../../api.js'
import { h } from '../../dom.js'
import { item, list, searchBox, searched } from '../../list.js'
import { badge, count, empty, href, link, muted, pageHeader, when } from '../../parts.js'

const MARKDOWN_SIGNS = /\*\*|`+|#{2,} |[|:-]{4,} ?/g

export async function history(name) {
  const query = searched('messages').trim()
  return h('div.chat-scroller', h('div.page.chat-page',
    pageHeader('History', { back: [name, ['chat', name]] }),
    h('div.list-tools', searchBox('messages')),
    await (query ? found(name, query) : conversations(name))))
}

const pageOf = (name, kind) => async ({ query, cursor, limit }) => {
  const page = await get(`v1/agents/${name}/${kind}`, { query, before: cursor, limit })
  return { ...page, items: page[kind] }
}

function conversations(name) {
  const row = ({ id, title, messages, updated_at, is_open }) => item({
    title: title || 'Untitled',
    about: count(messages, 'message'),
    href: href(is_open ? ['chat', name] : ['chat', name, id]),
    aside: [is_open && badge('open', 'good'), when(updated_at)],
  })
  return list({
    name: 'conversations',
    query: '',
    tools: muted('Latest first'),
    load: pageOf(name, 'conversations'),
    id: conversation => conversation.id,
    row,
    empty: empty(`You have not talked to ${name} yet.`, link(['chat', name], 'Start now')),
  })
}

function found(name, query) {
  const row = ({ conversation, number, by_agent, at, excerpt }) => item({
    title: h('span.chat-excerpt', { dir: 'auto' },
      marked(by_agent ? excerpt.replace(MARKDOWN_SIGNS, '') : excerpt, query)),
    about: by_agent ? name : 'You',
    href: href(['chat', name, conversation], { at: number }),
    aside: when(at),
  })
  return list({
    name: 'messages',
    query,
    tools: muted('Latest first'),
    load: pageOf(name, 'messages'),
    id: message => `${message.conversation} ${message.number}`,
    row,
  })
}

function marked(text, query) {
  const words = query.split(/\s+/).map(word => word.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'))
  const parts = text.split(new RegExp(`(${words.join('|')})`, 'i'))
  return parts.map((part, at) => (at % 2 ? h('mark', part) : part))
}
