"""Clients that others wrote, against the default settings."""

import asyncio
import json
from datetime import timedelta
from pathlib import Path

import nostr_sdk as sdk
import pytest

from tests.relay.client import make
from tests.support.outside import node

PATIENCE = timedelta(seconds=20)


def sdk_notes():
    return sdk.Filter().kind(sdk.Kind(1))


async def sdk_client(box, key, database=None):
    builder = sdk.ClientBuilder().signer(sdk.NostrSigner.keys(sdk.Keys.parse(key.secret.hex())))
    client = (builder.database(database) if database else builder).build()
    await client.add_relay(sdk.RelayUrl.parse(box.relay))
    await client.try_connect(PATIENCE)
    return client


def test_nostr_tools_publishes_queries_and_subscribes(box, alice):
    said = node(Path(__file__).with_name("stock.mjs"), box.relay, alice.secret.hex())

    assert json.loads(said) == {"heard": ["stored", "live"], "found": ["stored"]}


async def test_nostr_sdk_publishes_queries_and_subscribes(box, alice):
    writer, reader = await sdk_client(box, alice), await sdk_client(box, box.member())
    heard = asyncio.Queue()
    loop = asyncio.get_running_loop()

    class Listener(sdk.HandleNotification):
        async def handle(self, _url, _name, event):
            loop.call_soon_threadsafe(heard.put_nowait, event.content())

        async def handle_msg(self, _url, _message):
            pass

    assert (await writer.send_event_builder(sdk.EventBuilder.text_note("stored"))).success
    found = await reader.fetch_events(sdk_notes(), PATIENCE)
    listening = asyncio.create_task(reader.handle_notifications(Listener()))
    await reader.subscribe(sdk_notes().search("live"))
    await writer.send_event_builder(sdk.EventBuilder.text_note("live"))

    assert [event.content() for event in found.to_vec()] == ["stored"]
    assert await asyncio.wait_for(heard.get(), 20) == "live"
    listening.cancel()
    await asyncio.gather(writer.shutdown(), reader.shutdown())


async def test_nostr_sdks_negentropy_sync_converges_with_ours(box, alice, peer, tmp_path):
    notes = [make(alice, at=1000 + n // 7) for n in range(1000)]
    peer.publish(*(note for n, note in enumerate(notes) if n % 10))
    database = sdk.NostrDatabase.lmdb(str(tmp_path / "sdk"))
    for note in notes[::5]:
        await database.save_event(sdk.Event.from_json(json.dumps(note)))
    client = await sdk_client(box, alice, database)
    await client.fetch_events(sdk_notes().limit(0), PATIENCE)  # Its sync does not retry after AUTH.
    both = sdk.SyncOptions().direction(sdk.SyncDirection.BOTH)

    first = (await client.sync(sdk_notes(), both)).report
    again = (await client.sync(sdk_notes(), both)).report

    assert (len(first.sent), len(first.received)) == (100, 800)
    assert (again.local, again.remote) == ([], [])
    assert await database.count(sdk_notes()) == peer.count({"kinds": [1]}) == 1000
    await client.shutdown()


async def test_pynostr_publishes_queries_and_subscribes(box, alice, peer):
    pytest.importorskip("pynostr", reason="pynostr has no wheels for this Python")
    from pynostr.event import Event
    from pynostr.filters import Filters, FiltersList
    from pynostr.message_pool import MessagePool
    from pynostr.relay import Relay
    from tornado.ioloop import IOLoop

    def publish(**fields):
        (event := Event(**fields)).sign(alice.secret.hex())
        relay.publish(event.to_message().replace("EVENT", "AUTH" if "kind" in fields else "EVENT"))

    def react(message):
        """pynostr leaves NIP-42 to its caller, and sends one message for each that it receives."""
        seen.append(message[0])
        match seen:
            case ["AUTH"]:
                publish(
                    kind=22242, content="", tags=[["relay", box.relay], ["challenge", message[1]]]
                )
            case ["AUTH", "OK"]:
                publish(content="stored")
            case ["AUTH", "OK", "OK"]:
                relay.add_subscription("notes", FiltersList([Filters(kinds=[1])]))
            case [*_, "EOSE"]:
                peer.publish(make(alice, 1, "live"))
            case [*_, "EOSE", "EVENT"]:
                relay.close()

    seen, pool = [], MessagePool()
    relay = Relay(box.relay, pool, IOLoop.current(), close_on_eose=False, message_callback=react)
    await asyncio.wait_for(relay.connect(), 20)

    assert [message.event.content for message in pool.get_all_events()] == ["stored", "live"]
