"""The box as a client of other relays."""

import asyncio
import json
import socket

import msgspec
import nostr_sdk as sdk
import pytest
from websockets.asyncio.server import serve

from agentbox.api.access import AddMember
from agentbox.api.relay import SyncRelay
from agentbox.errors import Forbidden, Unavailable
from agentbox.nostr.event import sign
from agentbox.nostr.keys import SecretKey
from agentbox.relay.client import RelayClient
from tests.relay.client import make, wrap_for
from tests.support.long import long

NOTES = {"kinds": [1]}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@long
def test_two_boxes_sync_both_ways_and_private_events_stay_home(start_box, connect):
    here, there = start_box(), start_box()
    there.call(AddMember(here.operator.pubkey))
    ours, theirs = connect(here, here.operator), connect(there, there.operator)
    notes = [make(here.operator, at=n // 3) for n in range(900)]
    private = [make(here.operator, 4, at=1), wrap_for(here.operator.pubkey, at=1)]
    ours.publish(*notes[:500], *private, make(here.operator, tags=[["-"]], at=1))
    theirs.publish(*notes[400:])
    old = {"until": 1000}

    down = here.cli_json("relay", "sync", there.relay, "--filter", json.dumps(old))
    assert (down["down"]["stored"], theirs.count(old)) == (400, 500)
    both = here.call(SyncRelay(there.relay, old, "both"))

    assert (both.down.stored, both.up.stored) == (0, 400)
    assert list(both.up.rejected) == ["restricted: a protected event stays on this relay"]
    assert there.cli("relay", "export", "--filter", json.dumps(old)).count("\n") == 900


@long
async def test_sync_converges_with_nostr_sdks_relay_which_asks_for_auth_late(
    box, connect, tmp_path
):
    notes = [make(box.operator, at=1000 + n // 7) for n in range(1500)]
    connect(box, box.operator).publish(*notes[:400])
    database = sdk.NostrDatabase.lmdb(str(tmp_path / "sdk"))
    for note in notes[200:]:
        await database.save_event(sdk.Event.from_json(json.dumps(note)))
    builder = sdk.RelayBuilder().addr("127.0.0.1").port(free_port()).database(database)
    builder = builder.nip42(sdk.RelayBuilderNip42(mode=sdk.RelayBuilderNip42Mode.BOTH))
    other = sdk.LocalRelay(builder.rate_limit(sdk.RateLimit(max_reqs=99, notes_per_minute=99999)))
    await other.run()
    try:
        synced = await asyncio.to_thread(box.call, SyncRelay(str(await other.url()), NOTES, "both"))
    finally:
        other.shutdown()

    assert (synced.down.stored, synced.up.stored) == (1100, 200)
    assert await database.count(sdk.Filter()) == connect(box, box.operator).count(NOTES) == 1500


def test_a_sync_that_cannot_work_says_why(start_box):
    here, there = start_box(), start_box()

    with pytest.raises(Forbidden, match="not a member"):
        here.call(SyncRelay(there.relay))
    for url in f"ws://127.0.0.1:{free_port()}", there.url, f"{there.relay}livez", "":
        with pytest.raises(Unavailable, match="Cannot reach"):
            here.call(SyncRelay(url))


async def test_a_link_publishes_subscribes_and_reports_its_own_death(box, alice):
    stored, live = sign(alice, 1, "stored"), sign(alice, 1, "live")
    async with RelayClient(box.relay, [SecretKey.generate(), alice], private=True) as link:
        answers = await link.publish([stored, sign(alice, 31400), stored])
        events = link.subscribe([NOTES])
        assert [await anext(events), await anext(events)] == [stored, None]
        await link.publish([live])
        assert await anext(events) == live

        await asyncio.to_thread(box.stop)

        with pytest.raises(Forbidden, match="stopping"):
            await anext(events)
        with pytest.raises(Unavailable, match="lost"):
            await link.publish([live])
    assert [answer.accepted for answer in answers] == [True, False, True]


async def test_a_link_dials_a_private_address_only_when_told_to(box):
    with pytest.raises(Forbidden, match="private network"):
        async with RelayClient(box.relay):
            pass


async def test_a_link_passes_on_nothing_forged_or_unasked_for(alice):
    honest = make(alice)

    async def lie(connection):
        name = json.loads(await connection.recv())[1]
        for event in honest | {"content": "forged"}, make(alice, 7), {"id": 1}, honest:
            await connection.send(json.dumps(["EVENT", name, event]))
        for text in "junk", "[]", '["OK"]', json.dumps(["EOSE", name]):
            await connection.send(text)
        await connection.wait_closed()

    async with serve(lie, "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with RelayClient(url, private=True) as link:
            assert msgspec.to_builtins(await link.fetch([NOTES])) == [honest]
