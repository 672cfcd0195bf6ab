// A phone on nostr-tools. Each step sends a message and awaits one that holds some words.
import { readFileSync } from 'node:fs'
import { finalizeEvent, getPublicKey, nip17 } from 'nostr-tools'
import { Relay, useWebSocketImplementation } from 'nostr-tools/relay'
import WebSocket from 'ws'

useWebSocketImplementation(WebSocket)
const plan = JSON.parse(readFileSync(0, 'utf8'))
const secret = Uint8Array.from(Buffer.from(plan.secret, 'hex'))
const pause = () => new Promise(resolve => setTimeout(resolve, 10))

const relay = await Relay.connect(plan.relay)
while (!relay.challenge) await pause()
await relay.auth(async template => finalizeEvent(template, secret))

const unread = []
relay.subscribe([{ kinds: [1059], '#p': [getPublicKey(secret)] }], {
  onevent: gift => unread.push(nip17.unwrapEvent(gift, secret)),
})

const heard = []
for (const step of plan.steps) {
  const code = heard.join().match(/(?<=\/approve )\w{6}/g)?.at(-1)
  if (step.send) {
    await relay.publish(nip17.wrapEvent(secret, { publicKey: plan.agent }, step.send.replace('CODE', code)))
  }
  let at
  while ((at = unread.findIndex(m => m.pubkey === plan.agent && m.content.includes(step.await))) < 0) {
    await pause()
  }
  heard.push(unread.splice(at, 1)[0].content)
}
console.log(JSON.stringify(heard))
process.exit(0)
