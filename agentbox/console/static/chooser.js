// A filter whose value is kept in the address.

import { h } from './dom.js'
import { go } from './router.js'

/** It sets `name` in the query of `route`. Each option is [value, words]. */
export function chooser({ route, query }, label, name, value, options) {
  const onchange = event => go(route, { ...query, [name]: event.target.value }, { replace: true })
  return h('select', { 'aria-label': label, value, onchange },
    options.map(([value, words]) => h('option', { value }, words)))
}
