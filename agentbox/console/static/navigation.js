// The sidebar, which is a bar at the bottom of a phone.

import { dialog } from './dialog.js'
import { h } from './dom.js'
import { icon } from './icons.js'
import { button, href } from './parts.js'
import { signOut } from './sign-in.js'

const DAILY = ['now', 'chat', 'agents', 'work']
const OTHERS = ['pod', 'knowledge', 'spending', 'code', 'peers', 'phones', 'apps']
const BELONGS_TO = { keys: 'agents', welcome: 'agents' }
const OPERATORS_ONLY = new Set(['pod', 'code'])

export const capital = name => name[0].toUpperCase() + name.slice(1)

export function navigation(view, box) {
  const current = BELONGS_TO[view] ?? view
  const others = OTHERS.filter(name => box?.isOperator !== false || !OPERATORS_ONLY.has(name))
  const waiting = box?.attention.count

  function entry(name) {
    return h('a.nav-link', { href: href([name]), 'aria-current': name === current && 'page' },
      icon(name), h('span', capital(name)),
      name === 'now' && waiting > 0 && [' ', h('span.count', waiting)])
  }

  function showOthers() {
    dialog('More', close => h('div.more', { onclick: () => close() }, others.map(entry), leave()))
  }

  const more = { type: 'button', 'data-harmless': true, onclick: showOthers }
  return h('aside.sidebar',
    h('a.brand', { href: '#/' }, h('img', { src: 'icon.svg', alt: '' }), 'agentbox'),
    h('nav', { 'aria-label': 'Views' },
      DAILY.map(entry),
      h('div.nav-others', others.map(entry)),
      h('button.nav-link.nav-more', { class: others.includes(current) && 'current', ...more },
        icon('more'), h('span', 'More'))),
    leave())
}

const leave = () => button([icon('signOut'), 'Sign out'], signOut, 'nav-link')
