// What every view is told about the box.

import { get } from './api.js'
import { hex } from './parts.js'
import { session } from './session.js'

export async function loadBox() {
  const { key } = session()
  const [status, peers, { approvals }] = await Promise.all(
    ['v1/status', 'v1/peers', 'v1/approvals'].map(path => get(path)))
  const names = { [hex(status.operator)]: 'operator', [key]: 'you' }
  for (const [name, did] of Object.entries(status.agents)) names[hex(did)] = name
  for (const peer of peers) {
    names[peer.operator] = peer.alias
    for (const [name, agent] of Object.entries(peer.agents)) names[agent] = `${peer.alias}/${name}`
  }
  return { status, peers, approvals, names, key, isOperator: key === hex(status.operator) }
}
