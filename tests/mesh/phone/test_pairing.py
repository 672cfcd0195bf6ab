import json
import time

import msgspec
import pytest

from agentbox.api.access import InviteDevice, ListGrants, PairDevice, UnpairDevice
from agentbox.api.agents import Chat
from agentbox.api.jobs import ListJobs
from agentbox.identity.did import did
from agentbox.identity.rights import Role
from agentbox.mesh.phone import pairing
from agentbox.nostr import nip19, nip59
from agentbox.nostr.event import Event
from agentbox.nostr.keys import SecretKey
from agentbox.nostr.nip26 import Delegation
from tests.relay.client import Peer, make
from tests.support.box import eventually
from tests.support.phone import Phone


def refusal(phone, text, tags=()):
    accepted, reason = phone.offer(phone.rumor(text, tags))
    assert not accepted
    return reason


def test_pairing_makes_the_operator_sign_a_delegation_and_warns_of_a_useless_address(box):
    key = SecretKey.generate().pubkey
    pairing = box.cli_json("pair", nip19.npub(key), "--for", "2 Hours")
    delegation = Delegation.from_tags([pairing["delegation"]])
    conditions = delegation.verify(key)
    assert (delegation.delegator, conditions.kinds) == (box.operator.pubkey, {14, 1059})
    assert conditions.before - conditions.after == 7201
    findings = {finding["check"]: finding for finding in box.cli_json("doctor")}
    assert "this machine only" in findings["phone"]["message"]


def test_the_boxs_clock_ends_a_pairing_whatever_the_message_is_dated(box, skip_ahead):
    phone, earlier = Phone(box, box.device(60)), int(time.time())
    skip_ahead(61)
    accepted, reason = phone.connect(listen=False).offer(phone.rumor("/help", at=earlier))
    assert not accepted
    assert "its delegation expired" in reason


def test_a_phone_is_warned_once_in_time_to_renew(box, skip_ahead):
    phone = Phone(box, box.device(7 * 86400))
    skip_ahead(6.5 * 86400)
    assert nip19.npub(phone.key.pubkey) in phone.connect().told("pairing ends")
    box.restart()
    assert sum("pairing ends" in m.content for m in phone.connect().everything()) == 1


def test_renewing_a_pairing_moves_its_warning_and_unpairing_ends_it(box):
    def warnings():
        return [job.due_at for job in box.call(ListJobs()) if job.kind == "warn-of-expiry"]

    key = box.device(7 * 86400).pubkey
    renewed = box.call(PairDevice(key, 30 * 86400))
    assert warnings() == [renewed.expires_at - 86400]
    box.call(UnpairDevice(key))
    assert warnings() == []


def test_unpair_cuts_open_connections(box):
    phone = Phone(box)
    box.cli("unpair", phone.key.pubkey)
    assert "revoked" in str(phone.peer.last_words())


def test_a_code_pairs_the_first_key_that_sends_it_as_people_type_it(box):
    invitation = box.call(InviteDevice())
    assert "nsec" not in msgspec.json.encode(invitation).decode()
    phone, late = Phone(box, SecretKey.generate()), Phone(box, SecretKey.generate())
    phone.send(f" {invitation.code.lower().replace('-', ' ')}\n")
    assert "Paired until" in phone.told("Paired")
    assert "paired until" in phone.ask("/status")
    assert "not a member" in refusal(late, invitation.code)


def test_while_a_code_is_live_a_strangers_wraps_are_checked_for_it_and_nothing_else(box):
    code, stranger = box.call(InviteDevice()).code, Phone(box, SecretKey.generate())
    reasons = [refusal(stranger, f"/note {n}") for n in range(pairing.TRIES_PER_KEY)]
    assert all("not the pairing code" in reason for reason in reasons)
    assert refusal(stranger, code).startswith("rate-limited")
    assert box.cli_json("pod", "ls", "/notes/") == box.call(ListGrants(Role.DEVICE)) == []


def test_a_code_runs_out(box, skip_ahead):
    code = box.call(InviteDevice()).code
    skip_ahead(pairing.CODE_SECONDS)
    assert "not a member" in refusal(Phone(box, SecretKey.generate(), listen=False), code)


@pytest.mark.parametrize("place", ["rumor", "envelope"])
def test_a_delegation_that_the_phone_presents_holds_until_it_is_unpaired(box, place):
    phone, now = Phone(box, box.member()), int(time.time())
    delegation = Delegation.issue(box.operator, phone.key.pubkey, [14], now - 10, now + 600)
    fields = {"v": 1, "to": did(phone.agent), "from": did(box.operator.pubkey), "kind": "chat"}
    fields |= {"body": "/help", "delegation": msgspec.to_builtins(delegation)}
    text, tags = ("/help", [delegation.tag()]) if place == "rumor" else (json.dumps(fields), [])
    assert "/note TEXT" in phone.ask(text, tags=tags)
    box.call(UnpairDevice(phone.key.pubkey))
    assert "revoked" in refusal(phone.connect(), text, tags)


def test_a_presented_delegation_must_be_the_operators_for_this_key_and_live_now(box):
    phone, now = Phone(box, box.member()), int(time.time())
    key, other = phone.key.pubkey, SecretKey.generate()
    for delegation, reason in [
        (Delegation.issue(other, key, [14], 0, now + 60), "not this box's operator"),
        (Delegation.issue(box.operator, other.pubkey, [14], 0, now + 60), "not signed"),
        (Delegation.issue(box.operator, key, [1], 0, now + 60), "kind 14"),
        (Delegation.issue(box.operator, key, [14], 0, now - 5), "expired"),
    ]:
        accepted, said = phone.offer(phone.rumor("/help", [delegation.tag()], at=now - 10))
        assert (accepted, "delegation-invalid" in said, reason in said) == (False, True, True)


def open_wraps(relay, key):
    gifts = eventually(lambda: Peer(relay, key).query({"kinds": [1059]}))
    return [nip59.unwrap(msgspec.convert(gift, Event), key) for gift in gifts]


def test_an_answer_goes_to_the_phones_inbox_relay_even_if_that_was_down(start_box):
    elsewhere = start_box()
    phone = Phone(box := start_box(f'[federation]\nrelays = ["{elsewhere.relay}"]'))
    for key in (phone.key, box.agent()):
        elsewhere.cli("member", "add", key.pubkey)
    phone.peer.publish(make(phone.key, 10050, "", [["relay", elsewhere.relay]]))
    elsewhere.stop()
    answer = phone.ask("/status")
    box.restart()
    assert [m.content for m in open_wraps(elsewhere.start().relay, phone.key)] == [answer]


def test_indexers_list_the_agents_and_tell_of_a_phones_inbox_only_if_named(start_box):
    indexer, key = start_box('[relay]\nread = "anyone"\nwrite = "anyone"'), SecretKey.generate()
    Peer(indexer.relay).publish(make(key, 10050, "", [["relay", indexer.relay]]))
    box = start_box(f'[phone]\nindexers = ["{indexer.relay}"]')
    listed = {"kinds": [10050], "authors": [box.agent().pubkey]}
    assert eventually(lambda: Peer(indexer.relay).query(listed))[0]["tags"] == [
        ["relay", box.relay]
    ]
    box.cli("pair", key.pubkey)
    phone = Phone(box, key)
    eventually(lambda: phone.peer.query({"kinds": [10050], "authors": [key.pubkey]}))
    answer = phone.ask("/status")
    assert [m.content for m in open_wraps(indexer.relay, key)] == [answer]


def test_the_mirror_is_opt_in_and_comes_from_its_subkey(box, start_box):
    for each, copies in [(box, 0), (start_box("[phone]\nmirror = true"), 1)]:
        phone, mirror = Phone(each), each.operator.derive_subkey("agentbox-mirror-v1").pubkey
        each.call(Chat("assistant", "/note from the shell"))
        mirrored = [m for m in phone.everything() if m.pubkey == mirror]
        assert [m.value("client") for m in mirrored] == ["agentbox-live-mirror"] * copies
        assert all("/note from the shell" in m.content for m in mirrored)
