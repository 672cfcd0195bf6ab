// The least that a NIP-17 bot can do: unwrap, wrap the same text, publish. It stores nothing.
import { finalizeEvent, getPublicKey, nip17 } from 'nostr-tools'
import { Relay, useWebSocketImplementation } from 'nostr-tools/relay'
import WebSocket from 'ws'

useWebSocketImplementation(WebSocket)
const [url, hex] = process.argv.slice(1)
const secret = Uint8Array.from(Buffer.from(hex, 'hex'))
const relay = await Relay.connect(url)

function listen(authenticated) {
  relay.subscribe([{ kinds: [1059], '#p': [getPublicKey(secret)] }], {
    oneose: () => console.log('ready'),
    async onclose(reason) {
      if (authenticated) throw new Error(reason)
      await relay.auth(async template => finalizeEvent(template, secret))
      listen(true)
    },
    onevent(gift) {
      const message = nip17.unwrapEvent(gift, secret)
      relay.publish(nip17.wrapEvent(secret, { publicKey: message.pubkey }, message.content))
    },
  })
}
listen(false)
