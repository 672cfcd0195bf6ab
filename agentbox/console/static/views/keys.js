// The stored secrets, by name. The box gives out no value.

import { get, send, withQuery } from '../api.js'
import { confirm } from '../dialog.js'
import { fromArray, item, list } from '../list.js'
import { button, empty, pageHeader } from '../parts.js'
import { askForKey } from './agents/shared.js'

export default async function keys() {
  const names = await get('v1/secrets')
  return [
    pageHeader('Keys', {
      about: 'An agent or a server gets a key only if its settings name it.',
      back: ['Agents', ['agents']],
      actions: button('Add a key', () => askForKey(), 'primary'),
    }),
    await list({
      name: 'keys',
      load: fromArray(names, String),
      id: String,
      row: name => item({ title: name, icon: 'key', aside: [
        button('Replace', () => askForKey(name), 'secondary.small'),
        button('Delete', () => remove(name), 'destructive.small'),
      ] }),
      empty: empty('A key that you give to a model or a server is listed here.', null,
        { icon: 'key' }),
    }),
  ]
}

async function remove(name) {
  const text = 'Whatever uses it stops working, and it cannot be brought back.'
  if (!(await confirm({ title: `Delete ${name}?`, text, action: 'Delete' }))) return
  await send('DELETE', withQuery('v1/secrets', { name }))
  return `${name} is deleted.`
}
