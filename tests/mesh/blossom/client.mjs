// Uses a Blossom server through nostr-tools' client, and prints what it was told.
import { readFileSync } from 'node:fs'
import { BlossomClient } from 'nostr-tools/nipb7'
import { PlainKeySigner } from 'nostr-tools/signer'

const { server, secret, stranger } = JSON.parse(readFileSync(0, 'utf8'))
const as = key => new BlossomClient(server, new PlainKeySigner(Buffer.from(key, 'hex')))
const failure = promise => promise.then(() => null, error => error.message)
const client = as(secret)
const file = new Blob(['day,rain\n1,3\n'])

const uploaded = await client.uploadBlob(file, 'text/csv')
const seen = {
  uploaded,
  byLink: await (await fetch(uploaded.url)).text(),
  byDigest: Buffer.from(await client.download(uploaded.sha256)).toString(),
  listed: await client.list(),
  stranger: await failure(as(stranger).uploadBlob(file, 'text/csv')),
}
await client.delete(uploaded.sha256)
seen.afterwards = (await fetch(uploaded.url)).status
console.log(JSON.stringify(seen))
