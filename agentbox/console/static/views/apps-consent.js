// An app asks to log in. This page says who it is, and lets the operator choose what it gets.

import { get, send } from '../api.js'
import { h } from '../dom.js'
import { form } from '../form.js'
import { button, callout, empty, facts, link, pageHeader, section } from '../parts.js'
import { chosenReach, reachFields, reachInWords, topFolders } from './apps-reach.js'

export const ELSEWHERE = 'On other people’s Solid servers it can do whatever they allow you, ' +
  'and this box cannot limit that.'

export default async function consent(box, code) {
  const path = `v1/app-logins/${encodeURIComponent(code)}`
  const login = await get(path)
  const waitingPage = `../oidc/wait/${login.code}`
  // Only the browser that began the login has the cookie for its page.
  const isHere = await get(`oidc/wait/${login.code}/status`).then(() => true, () => false)
  if (login.status !== 'waiting') {
    if (isHere && box.query.back) location.replace(waitingPage)
    return settled(login)
  }
  const decide = async decision => void (await send('POST', path, decision))
  const refuse = button('Deny', () => decide({ allow: false }))
  return h('div.apps-consent.stack',
    pageHeader('Let this app log in as you?'),
    h('div.card.apps-facts', facts([
      ['Address', h('strong.apps-origin', login.origin)],
      ['Calls itself', h('bdi', login.name)],
      login.published_at && ['Described at', login.published_at],
      ['Code', h('code.apps-code', login.code)],
    ])),
    !isHere && callout('wait', 'Allow this only if you are logging in to this app now, and its ' +
      `page shows the code ${login.code}. Otherwise someone else would be logged in as you.`),
    section('What it may use in your pod',
      login.known && h('p.muted', 'You have allowed this app before. Your answer replaces that.'),
      h('div.card', box.isOperator
        ? await choosing(login, decide, refuse)
        : asProposed(login, decide, refuse))))
}

async function choosing(login, decide, refuse) {
  const folders = await topFolders()
  const start = login.known?.reach ?? login.reach
  return form({
    key: `app login ${login.code}`,
    fields: values => [...reachFields(start, folders, values), callout('plain', ELSEWHERE)],
    submit: 'Allow',
    onsubmit: values => decide({ allow: true, reach: chosenReach(values) }),
    actions: refuse,
  })
}

function asProposed(login, decide, refuse) {
  return h('div.stack',
    reachInWords(login.reach),
    h('p.muted', 'To choose other folders, use a console that is signed in as the box’s owner.'),
    callout('plain', ELSEWHERE),
    h('div.row', button('Allow', () => decide({ allow: true }), 'primary'), refuse))
}

function settled({ status, origin }) {
  const isAllowed = status === 'allowed'
  const text = isAllowed ? 'Go back to its tab, which goes on by itself.' : 'It got nothing.'
  return [
    pageHeader(isAllowed ? 'The login is allowed' : 'The login is denied'),
    empty(text, link(['apps'], 'See all apps'), { title: origin, icon: 'key' }),
  ]
}
