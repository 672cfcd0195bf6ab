// A phone on nostr-tools that sends and gets files as Amethyst and 0xchat do: AES-GCM, Blossom, kind 15.
// Each step sends a text or a file, and awaits a message that holds some words, or a file.
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { finalizeEvent, getPublicKey, nip59 } from 'nostr-tools'
import { BlossomClient } from 'nostr-tools/nipb7'
import { Relay, useWebSocketImplementation } from 'nostr-tools/relay'
import { PlainKeySigner } from 'nostr-tools/signer'
import WebSocket from 'ws'

useWebSocketImplementation(WebSocket)
const plan = JSON.parse(readFileSync(0, 'utf8'))
const secret = Uint8Array.from(Buffer.from(plan.secret, 'hex'))
const blossom = new BlossomClient(plan.server, new PlainKeySigner(secret))
const pause = () => new Promise(resolve => setTimeout(resolve, 10))
const tag = (message, name) => message.tags.find(each => each[0] === name)?.[1]

const relay = await Relay.connect(plan.relay)
while (!relay.challenge) await pause()
await relay.auth(async template => finalizeEvent(template, secret))
const unread = []
relay.subscribe([{ kinds: [1059], '#p': [getPublicKey(secret)] }], {
  onevent: gift => unread.push(nip59.unwrapEvent(gift, secret)),
})

async function fileMessage({ file, type, caption }) {
  const [key, nonce] = [randomBytes(32), randomBytes(16)]
  const cipher = createCipheriv('aes-256-gcm', key, nonce)
  const encrypted = [cipher.update(file, 'base64'), cipher.final(), cipher.getAuthTag()]
  const { url } = await blossom.uploadBlob(new Blob(encrypted))
  const tags = [
    ['file-type', type],
    ['encryption-algorithm', 'aes-gcm'],
    ['decryption-key', key.toString('hex')],
    ['decryption-nonce', nonce.toString('hex')],
  ]
  return { kind: 15, content: url, tags: caption ? [...tags, ['alt', caption]] : tags }
}

async function opened(message) {
  const body = Buffer.from(await (await fetch(message.content)).arrayBuffer())
  const [key, nonce] = ['key', 'nonce'].map(n => Buffer.from(tag(message, `decryption-${n}`), 'hex'))
  const decipher = createDecipheriv('aes-256-gcm', key, nonce).setAuthTag(body.subarray(-16))
  const plain = Buffer.concat([decipher.update(body.subarray(0, -16)), decipher.final()])
  return { type: tag(message, 'file-type'), file: plain.toString('base64') }
}

const heard = []
for (const step of plan.steps) {
  if (step.file || step.send) {
    const message = step.file ? await fileMessage(step) : { kind: 14, content: step.send, tags: [] }
    message.tags.push(['p', plan.agent])
    await relay.publish(nip59.wrapEvent(message, secret, plan.agent))
  }
  const isAwaited = m => (step.await ? m.kind === 14 && m.content.includes(step.await) : m.kind === 15)
  const deadline = Date.now() + 60_000
  while (!unread.some(isAwaited)) {
    if (Date.now() > deadline) throw new Error(`Got only ${JSON.stringify(unread.map(m => m.content))}`)
    await pause()
  }
  const [message] = unread.splice(unread.findIndex(isAwaited), 1)
  heard.push(message.kind === 15 ? await opened(message) : message.content)
}
console.log(JSON.stringify(heard))
process.exit(0)
