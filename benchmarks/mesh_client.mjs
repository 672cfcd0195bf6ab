// One of two bare nostr-tools clients. The sender awaits no OK, and neither side stores anything.
import { getPublicKey, nip17 } from 'nostr-tools'
import { Relay, useWebSocketImplementation } from 'nostr-tools/relay'
import { finalizeEvent } from 'nostr-tools/pure'
import WebSocket from 'ws'

useWebSocketImplementation(WebSocket)
const [role, url, hex, recipient, count, size] = process.argv.slice(1)
const secret = Uint8Array.from(Buffer.from(hex, 'hex'))
const relay = await Relay.connect(url)
await new Promise(resolve => setTimeout(resolve, 200))

if (role === 'receive') {
  let got = 0
  const listen = () =>
    relay.subscribe([{ kinds: [1059], '#p': [getPublicKey(secret)] }], {
      oneose: () => {},
      onclose: () => relay.auth(async template => finalizeEvent(template, secret)).then(listen),
      onevent: gift => {
        if (nip17.unwrapEvent(gift, secret).content.length >= size && ++got === +count) {
          console.log(Date.now())
          process.exit(0)
        }
      },
    })
  listen()
  setTimeout(() => console.log('ready'), 500)
} else {
  console.log(Date.now())
  const published = []
  for (let n = 0; n < count; n++) {
    published.push(relay.publish(nip17.wrapEvent(secret, { publicKey: recipient }, `${n}`.padEnd(size))))
    await new Promise(setImmediate)
  }
  await Promise.all(published)
  process.exit(0)
}
