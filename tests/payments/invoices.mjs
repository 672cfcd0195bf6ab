// Reads the invoices on standard input, and writes one of its own for each amount.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import bolt11 from "bolt11";

const given = JSON.parse(readFileSync(0, "utf8"));
const own = given.map((text) => {
  const tags = [
    { tagName: "description", data: "café" },
    { tagName: "payment_hash", data: randomBytes(32).toString("hex") },
  ];
  const unsigned = bolt11.encode({ millisatoshis: bolt11.decode(text).millisatoshis, tags });
  return bolt11.sign(unsigned, randomBytes(32)).paymentRequest;
});
const facts = [...given, ...own].map((text) => {
  const { millisatoshis, tagsObject, timestamp, payeeNodeKey } = bolt11.decode(text);
  const expires = timestamp + (tagsObject.expire_time ?? 3600);
  const hash = tagsObject.payment_hash;
  return { text, msat: Number(millisatoshis), hash, expires, payee: payeeNodeKey };
});
console.log(JSON.stringify(facts));
