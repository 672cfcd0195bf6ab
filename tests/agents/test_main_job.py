"""A message in, a record in the pod, a signed answer out: with clients that others wrote."""

import asyncio
import json
import re
from datetime import timedelta
from pathlib import Path

import nostr_sdk as sdk
from rdflib import Graph

from agentbox.api.system import ListActivity
from agentbox.identity.did import did
from agentbox.nostr.keys import SecretKey
from tests.support.outside import node


def check_the_note(box, answer):
    url, agent = box.pod + re.search(r"notes/\S+", answer)[0], did(box.agent().pubkey)
    note = box.http("GET", url, box.operator)
    assert note.headers["Content-Type"].startswith("application/ld+json")
    assert (note.json()["content"], note.json()["attributedTo"]) == ("buy milk", agent)
    turtle = box.http("GET", url, box.operator, headers={"Accept": "text/turtle"}).text
    assert "buy milk" in map(str, Graph().parse(data=turtle, format="turtle").objects())
    assert box.http("GET", url).status_code == 401
    acts = [entry["payload"] for entry in box.call(ListActivity()).events]
    assert [act["subject_did"] for act in acts if url.endswith(act["object_urn"])] == [agent]


async def run_main_job(box):
    keys, agent = sdk.Keys.generate(), sdk.PublicKey.parse(box.agent().pubkey)
    box.cli("pair", keys.public_key().to_bech32())
    client = sdk.Client(signer := sdk.NostrSigner.keys(keys))
    await client.add_relay(sdk.RelayUrl.parse(box.relay))
    await client.connect()
    await client.wait_for_connection(timedelta(seconds=10))
    try:
        assert (await client.send_private_msg(agent, "/note buy milk", [])).success
        mail = sdk.Filter().kind(sdk.Kind(1059)).pubkey(keys.public_key())
        while (gift := (await client.fetch_events(mail, timedelta(seconds=10))).first()) is None:
            await asyncio.sleep(0.02)
        answer = await sdk.UnwrappedGift.from_gift_wrap(signer, gift)
    finally:
        await client.shutdown()
    assert answer.sender().to_hex() == agent.to_hex()
    check_the_note(box, answer.rumor().content())


async def test_nostr_sdk_sends_a_note_and_reads_the_answer(start_box):
    await run_main_job(start_box(process=True))


def test_nostr_tools_sends_a_note_and_reads_the_answer(box):
    box.cli("pair", (key := SecretKey.generate()).pubkey)
    steps = [{"send": "/note buy milk", "await": "Noted"}]
    (answer,) = nostr_tools_phone(box, key, steps)
    check_the_note(box, answer)


def nostr_tools_phone(box, key, steps, agent="assistant"):
    plan = {"relay": box.relay, "secret": key.secret.hex(), "agent": box.agent(agent).pubkey}
    script = Path(__file__).with_name("phone.mjs")
    return json.loads(node(script, stdin=json.dumps(plan | {"steps": steps})))
