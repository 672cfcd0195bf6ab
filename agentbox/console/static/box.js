// What every view is told about the box.

import { get } from './api.js'
import { hex } from './parts.js'
import { session } from './session.js'

export async function loadBox() {
  const { key, is_operator: isOperator } = session()
  const [status, peers, { approvals }, attention, agents, { devices }] = await Promise.all([
    get('v1/status'),
    get('v1/peers'),
    get('v1/approvals'),
    get('v1/attention'),
    get('v1/agents'),
    isOperator ? get('v1/devices', { paired: true }) : { devices: [] },
  ])
  const names = { [hex(status.operator)]: 'you', [key]: 'you' }
  for (const device of devices) names[device.id] = device.name
  for (const [name, did] of Object.entries(status.agents)) names[hex(did)] = name
  for (const peer of peers) {
    names[peer.operator] = peer.alias
    for (const [name, agent] of Object.entries(peer.agents)) names[agent] = `${peer.alias}/${name}`
  }
  return { status, peers, approvals, attention, agents, names, key, isOperator }
}

/** Whether the box has no peer, nothing that waits, and no agent with a model or a program. */
export function isNew({ isOperator, peers, attention, agents }) {
  const isInUse = peers.length || attention.count || agents.some(one => one.runtime !== 'built-in')
  return isOperator && !isInUse
}
