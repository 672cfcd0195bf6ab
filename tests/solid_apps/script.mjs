// A script on Inrupt's Node client. It reads a list of [method, URL, body], and prints the statuses.
import { readFileSync } from "node:fs";
import * as solid from "@inrupt/solid-client";
import { Session } from "@inrupt/solid-client-authn-node";

const { made, requests, share, end } = JSON.parse(readFileSync(0, "utf8"));
const session = new Session({ keepAlive: false });
await session.login({
  oidcIssuer: made.issuer,
  clientId: made.client_id,
  clientSecret: made.client_secret,
});

async function sendAll() {
  const answers = [];
  for (const [method, url, body] of requests) {
    const headers = { "Content-Type": "text/plain" };
    const answer = await session.fetch(url, { method, body, headers });
    answers.push(method === "GET" && answer.ok ? await answer.text() : answer.status);
  }
  return answers;
}

const seen = { webid: session.info.webId, before: await sendAll() };
if (share) await solid.universalAccess.setPublicAccess(share, { read: true }, session);
if (end) {
  await fetch(end.url, { method: "DELETE", headers: { Authorization: `Bearer ${end.token}` } });
  seen.after = await sendAll();
}
console.log(JSON.stringify(seen));
process.exit();
