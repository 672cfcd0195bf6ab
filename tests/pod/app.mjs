// A small Solid app on @inrupt/solid-client, whose requests nostr-tools signs.
import { createHash, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import * as solid from "@inrupt/solid-client";
import { finalizeEvent, getPublicKey } from "nostr-tools/pure";

const keys = JSON.parse(readFileSync(0, "utf8"));
const secret = (name) => Uint8Array.from(Buffer.from(keys[name], "hex"));

const signedBy = (name) => async (url, init) => {
  const request = new Request(url, init);
  const body = Buffer.from(await request.clone().arrayBuffer());
  const tags = [
    ["u", request.url],
    ["method", request.method],
    ["payload", createHash("sha256").update(body).digest("hex")],
    ["nonce", randomUUID()],
  ];
  const unsigned = { kind: 27235, created_at: Math.floor(Date.now() / 1000), tags, content: "" };
  const event = finalizeEvent(unsigned, secret(name));
  request.headers.set("Authorization", `Nostr ${btoa(JSON.stringify(event))}`);
  return fetch(request);
};

const owner = { fetch: signedBy("owner") };
const guest = `did:nostr:${getPublicKey(secret("guest"))}`;
const app = `${process.argv[1]}app/`;
const book = `${app}book`;
const title = "http://schema.org/name";
const members = async () => solid.getContainedResourceUrlAll(await solid.getSolidDataset(app, owner));
const seen = { guest: [], public: [] };

await solid.createContainerAt(app, owner);
const thing = solid.buildThing({ name: "it" }).addStringNoLocale(title, "first").build();
await solid.saveSolidDatasetAt(book, solid.setThing(solid.createSolidDataset(), thing), owner);
const dataset = await solid.getSolidDataset(book, owner);
const renamed = solid.setStringNoLocale(solid.getThing(dataset, `${book}#it`), title, "second");
await solid.saveSolidDatasetAt(book, solid.setThing(dataset, renamed), owner);
const saved = solid.getThing(await solid.getSolidDataset(book, owner), `${book}#it`);
seen.titles = solid.getStringNoLocaleAll(saved, title);

const file = new Blob(["a cover"], { type: "text/plain" });
const stored = await solid.saveFileInContainer(app, file, { slug: "cover.txt", ...owner });
const cover = solid.getSourceUrl(stored);
seen.cover = await (await solid.getFile(cover, owner)).text();
seen.members = await members();

const { setAgentAccess, setPublicAccess } = solid.universalAccess;
seen.guest.push((await signedBy("guest")(book)).status);
await setAgentAccess(book, guest, { read: true }, owner);
seen.guest.push((await signedBy("guest")(book)).status);
seen.access = solid.getAgentAccess(await solid.getSolidDatasetWithAcl(book, owner), guest);
await setAgentAccess(book, guest, { read: false }, owner);
seen.guest.push((await signedBy("guest")(book)).status);

seen.public.push((await fetch(cover)).status);
await setPublicAccess(cover, { read: true }, owner);
seen.public.push((await fetch(cover)).status);

await solid.deleteSolidDataset(book, owner);
seen.left = await members();
console.log(JSON.stringify(seen));
