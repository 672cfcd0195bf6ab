// Apps: the Solid apps and scripts that may use the pod, and the logins that wait.

import { get, send } from '../api.js'
import { copyButton } from '../code.js'
import { confirm, dialog, formDialog } from '../dialog.js'
import { h, useStyles } from '../dom.js'
import { item, list } from '../list.js'
import {
  button, callout, code, count, empty, facts, href, pageHeader, section, when,
} from '../parts.js'
import consent, { ELSEWHERE } from './apps-consent.js'
import { chosenReach, reachFields, reachInWords, topFolders } from './apps-reach.js'

await useStyles(new URL('apps.css', import.meta.url))

const SCRIPT = 'script'

export default async function apps(box, loginCode) {
  if (loginCode) return consent(box, loginCode)
  const [identity, allowed] = await Promise.all([get('v1/webid'), appList(box)])
  const waiting = box.approvals.filter(approval => approval.tool === 'solid-login')
  return [
    pageHeader('Apps', {
      about: 'Solid apps keep their data in your pod. You approve each login, with no password.',
      actions: box.isOperator && button('Add a script', addScript),
    }),
    waiting.length > 0 && section('Waiting for you', h('div.stack', waiting.map(waitingLogin))),
    section('To log in, give an app this', h('div.card.apps-facts', facts([
      ['Identity provider', address(identity.issuer)],
      ['Your WebID', address(identity.webid)],
    ]))),
    section('Allowed', allowed),
  ]
}

function address(url) {
  const shown = h('code.apps-address', url)
  return h('span.apps-copyable', shown, copyButton(url, shown))
}

function waitingLogin({ code: shown, title }) {
  const link = h('a', { href: href(['apps', shown]) }, title)
  return h('div.card', { 'data-key': shown }, link, h('span.muted', `, with the code ${shown}`))
}

function appList(box) {
  async function load({ query, cursor, limit }) {
    const page = await get('v1/apps', { query, after: cursor, limit })
    return { ...page, items: page.apps }
  }
  return list({
    name: 'apps',
    load,
    id: app => app.id,
    row: app => row(box, app),
    empty: empty('An app appears here once you have let it log in.', null,
      { title: 'No apps yet', icon: 'key' }),
  })
}

function row(box, app) {
  const what = app.origin === SCRIPT ? 'A script' : `${app.origin} · ${count(app.logins, 'login')}`
  const named = verb => ({ 'aria-label': `${verb} ${app.name}` })
  return item({
    title: h('bdi', app.name),
    icon: app.origin === SCRIPT ? 'code' : 'key',
    about: [what, app.expires_at && [' · ends ', when(app.expires_at)], reachInWords(app.reach)],
    aside: [
      box.isOperator && button('Change', () => change(app), 'secondary.small', named('Change')),
      button('End', () => end(app), 'destructive.small', named('End')),
    ],
  })
}

async function change(app) {
  const folders = await topFolders()
  formDialog({
    title: `What ${app.name} may use`,
    key: `app reach ${app.id} ${JSON.stringify(app.reach)}`,
    fields: values => reachFields(app.reach, folders, values),
    async onsubmit(values) {
      await send('PUT', `v1/apps/${app.id}`, { reach: chosenReach(values) })
      return 'Saved. It holds from the app’s next request.'
    },
  })
}

async function end(app) {
  const text = 'It is logged out everywhere, and loses your pod at once. What it stored stays.'
  if (!(await confirm({ title: `End ${app.name}?`, text, action: 'End' }))) return
  await send('DELETE', `v1/apps/${app.id}`)
  return `${app.name} is ended.`
}

async function addScript() {
  const folders = await topFolders()
  const name = { name: 'name', label: 'Name', required: true, maxlength: 80 }
  const nothing = { places: [], new_folders: false }
  let made
  formDialog({
    title: 'Add a script',
    text: 'A script logs in with a secret, and needs no browser.',
    key: 'app script',
    fields: values => [name, ...reachFields(nothing, folders, values), callout('plain', ELSEWHERE)],
    submit: 'Add',
    async onsubmit(values) {
      made = await send('POST', 'v1/apps', { name: values.name, reach: chosenReach(values) })
    },
  }).then(() => made && showSecret(made))
}

function showSecret({ issuer, client_id: id, client_secret: secret }) {
  const lines = `SOLID_OIDC_ISSUER=${issuer}\nSOLID_CLIENT_ID=${id}\nSOLID_CLIENT_SECRET=${secret}`
  dialog('Give these to the script', close => [
    h('div.dialog-text', h('p', 'The secret is shown only now.'), code(lines)),
    h('div.form-actions', h('button.primary', { type: 'button', onclick: close }, 'Done')),
  ], { wide: true })
}
