"""What the other parts of a box rely on."""

import asyncio
import json

import msgspec
import pytest

from agentbox.api.access import PairDevice
from agentbox.api.relay import ImportEvents
from agentbox.errors import Forbidden, Invalid
from agentbox.nostr.event import sign
from agentbox.nostr.keys import SecretKey
from tests.relay.client import Refused, make, wrap_for


def test_the_boxs_own_events_are_stored_and_delivered(box, relay, peer):
    peer.subscribe("live", {"kinds": [7777]})
    event = sign(box.agent(), 7777)

    assert box.inside(relay.publish(event))

    assert peer.live("live") == peer.query({"kinds": [7777]}) == [msgspec.to_builtins(event)]


def test_a_query_from_inside_applies_the_read_rule_of_the_key_that_it_names(box, relay, alice):
    box.inside(relay.publish(summary := sign(box.agent(), 30840, tags=[["d", "s"]])))
    wanted = {"kinds": [30840]}

    assert box.inside(relay.query(wanted)) == [summary]
    assert box.inside(relay.query(wanted, reader=box.operator.pubkey)) == [summary]
    assert box.inside(relay.query(wanted, reader=alice.pubkey)) == []
    with pytest.raises(Forbidden):
        box.inside(relay.query(wanted, reader=SecretKey.generate().pubkey))


def test_ok_waits_for_the_hook(relay, peer):
    finished = []

    async def slowly(event):
        await asyncio.sleep(0.05)
        finished.append(event.id)

    relay.hooks[7777] = slowly
    peer.publish(event := make(SecretKey.generate(), 7777))

    assert finished == [event["id"]]


@pytest.mark.parametrize("late", [False, True])
def test_what_a_hook_refuses_gets_its_reason_and_is_not_stored(relay, alice, peer, late):
    def refuse(_):
        raise Invalid("not today")

    async def refuse_later(event):
        refuse(event)

    relay.hooks[7777] = refuse_later if late else refuse

    assert peer.offer(make(alice, 7777)) == (False, "invalid: not today")
    assert peer.query({"kinds": [7777]}) == []


def test_a_hook_sees_neither_forged_nor_imported_events(box, relay, alice, peer):
    seen = []
    relay.hooks[7777] = seen.append

    assert not peer.offer(make(alice, 7777) | {"sig": "0" * 128})[0]
    assert box.call(ImportEvents(json.dumps(make(alice, 7777)))).stored == 1

    assert seen == []


def test_a_guest_reaches_only_the_guest_hook_and_hears_mail_once_paired(box, relay, peer, connect):
    seen, phone = [], SecretKey.generate()
    guest, mailbox = connect(box, phone), {"kinds": [1059], "#p": [phone.pubkey]}

    async def look(event):
        seen.append(event.id)

    relay.guest_hook = None
    assert guest.offer(wrap_for(box.agent().pubkey))[1].startswith("restricted:")
    with pytest.raises(Refused, match="restricted:"):
        guest.query(mailbox)

    relay.guest_hook = look
    guest.publish(knock := wrap_for(box.agent().pubkey))
    assert guest.subscribe("mail", mailbox) == []
    peer.publish(wrap_for(phone.pubkey))
    assert guest.live("mail") == []
    assert seen == [knock["id"]]
    assert box.inside(relay.query({"ids": [knock["id"]]})) == []

    box.call(PairDevice(phone.pubkey))
    peer.publish(welcome := wrap_for(phone.pubkey))
    assert guest.live("mail") == [welcome]


def test_a_guest_may_knock_only_a_few_times(box, relay, connect):
    relay.guest_hook = lambda _: asyncio.sleep(0)
    guest = connect(box, SecretKey.generate())

    answers = [guest.offer(wrap_for(box.agent().pubkey)) for _ in range(11)]

    assert [accepted for accepted, _ in answers] == [True] * 10 + [False]
    assert answers[-1][1].startswith("rate-limited:")
