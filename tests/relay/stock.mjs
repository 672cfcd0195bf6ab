// nostr-tools as apps use it: the pool answers the challenge and retries by itself.
import { finalizeEvent } from 'nostr-tools'
import { SimplePool, useWebSocketImplementation } from 'nostr-tools/pool'
import WebSocket from 'ws'

useWebSocketImplementation(WebSocket)
const [url, hex] = process.argv.slice(-2)
const sign = template => finalizeEvent(template, Uint8Array.from(Buffer.from(hex, 'hex')))
const note = content => sign({ kind: 1, content, tags: [], created_at: Math.floor(Date.now() / 1000) })
const onauth = async template => sign(template)
const [writer, reader] = [new SimplePool(), new SimplePool()]
const heard = []

await Promise.all(writer.publish([url], note('stored'), { onauth }))
await new Promise(resolve => {
  reader.subscribe([url], { kinds: [1] }, {
    onauth,
    async onevent(event) {
      heard.push(event.content)
      if (event.content === 'live') resolve()
      else await Promise.all(writer.publish([url], note('live')))
    },
  })
})
const found = await reader.querySync([url], { kinds: [1], search: 'stored' })
console.log(JSON.stringify({ heard, found: found.map(event => event.content) }))
process.exit(0)
