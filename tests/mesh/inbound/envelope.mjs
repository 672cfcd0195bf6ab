// Wraps each message with nostr-tools, offers it to a relay, and prints the relay's verdicts.
import { readFileSync } from 'node:fs'
import { finalizeEvent, nip17 } from 'nostr-tools'
import { Relay, useWebSocketImplementation } from 'nostr-tools/relay'
import WebSocket from 'ws'

useWebSocketImplementation(WebSocket)
const plan = JSON.parse(readFileSync(0, 'utf8'))
const secret = Uint8Array.from(Buffer.from(plan.secret, 'hex'))

const relay = await Relay.connect(plan.relay)
while (!relay.challenge) await new Promise(resolve => setTimeout(resolve, 10))
await relay.auth(async template => finalizeEvent(template, secret))

const verdicts = []
for (const envelope of plan.envelopes) {
  const gift = nip17.wrapEvent(secret, { publicKey: plan.recipient }, JSON.stringify(envelope))
  verdicts.push(await relay.publish(gift).then(() => gift.id, error => error.message))
}
console.log(JSON.stringify(verdicts))
process.exit(0)
