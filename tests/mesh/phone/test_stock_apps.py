"""What stock apps send before, beside and in place of a plain NIP-17 message."""

import time

import pytest

from agentbox.agents.chat.syntax import Command, parse_command
from agentbox.api.access import InviteDevice, ListGrants
from agentbox.api.jobs import ListJobs
from agentbox.identity.rights import Role
from agentbox.nostr import nip04
from agentbox.nostr.keys import SecretKey
from agentbox.nostr.nip26 import Delegation
from agentbox.relay import client
from tests.mesh.network import PlainRelay
from tests.relay.client import Peer, make
from tests.support.box import eventually
from tests.support.phone import Phone

DAY = 86400
MARKER = "[//]: # (nip18)\n"


@pytest.mark.parametrize(
    "before",
    [MARKER, "[//]: # (nip18)\r\n\u200b", "\ufeff ", "\u200e\u2068\xa0", "<!-- a\nb -->\u3164"],
)
def test_a_command_is_seen_whatever_invisible_text_comes_first(before):
    assert parse_command(f"{before}/note x") == Command("note", "x")
    assert parse_command(f"{before}see /note x") is None


def test_a_code_and_a_command_work_after_an_apps_marker(box):
    phone = Phone(box, SecretKey.generate(), listen=False)
    phone.send(MARKER + box.call(InviteDevice()).code)
    assert "Noted in /notes/" in phone.connect().ask(f"{MARKER}/note x")


def old_message(phone, text):
    content = nip04.encrypt(text.encode(), phone.key.shared_x(phone.agent))
    return make(phone.key, 4, content, [["p", phone.agent]])


def old_answers(phone):
    phone.ask("/help")
    eventually(lambda: all(job.kind != "publish" for job in phone.box.call(ListJobs())))
    return phone.peer.query({"kinds": [4], "authors": [phone.agent]})


def test_an_old_style_message_is_answered_once_in_kind_and_commands_nothing(box):
    phone = Phone(box)
    message = old_message(phone, "/note x")
    assert phone.peer.offer(message)[0] and phone.peer.offer(message)[0]

    [answer] = old_answers(phone)

    assert b"NIP-17" in nip04.decrypt(answer["content"], phone.key.shared_x(phone.agent))
    assert ["e", message["id"]] in answer["tags"]
    assert box.http("GET", f"{box.pod}notes/", box.operator).text.count(".jsonld") == 0


def test_old_style_messages_get_few_answers_and_a_mere_members_get_none(box):
    phone, member = Phone(box), Phone(box, box.member())
    member.peer.publish(old_message(member, "hello"))
    phone.peer.publish(*(old_message(phone, "I am a bot") for _ in range(15)))
    assert [answer["tags"][0][1] for answer in old_answers(phone)] == [phone.key.pubkey] * 10


@pytest.mark.parametrize("by_code", [True, False])
def test_inbox_relays_that_an_app_names_before_it_is_paired_get_its_answers(
    start_box, running, by_code
):
    inbox, other = running(PlainRelay()), running(PlainRelay())
    box = start_box(f'[federation]\nrelays = ["{inbox.url}", "{other.url}"]')
    phone = Phone(box, SecretKey.generate(), listen=False)
    accepted, reason = phone.peer.offer(make(phone.key, 10050, "", [["relay", inbox.url]]))
    assert (accepted, "agentbox pair" in reason, "member" in reason) == (False, True, False)
    forged = make(SecretKey.generate(), 10050, "", [["relay", other.url]], int(time.time()) + 9)
    assert not Peer(box.relay).offer(forged | {"pubkey": phone.key.pubkey})[0]

    if by_code:
        phone.send(box.call(InviteDevice()).code)
    else:
        box.cli("pair", phone.key.pubkey)
        box.restart()
    phone.connect().ask("/status")

    eventually(lambda: len(inbox.events) == 1 + by_code)
    assert other.offers == []


class Indexer(PlainRelay):
    """Open to anyone. While it is slow, it answers no request."""

    is_slow = True
    wants_auth = False

    async def _query(self, *request):
        if not self.is_slow:
            await super()._query(*request)


def test_an_answer_made_while_the_inbox_look_up_times_out_is_delivered_later(
    start_box, running, monkeypatch
):
    monkeypatch.setattr(client, "ANSWER_SECONDS", 0.2)
    indexer, inbox, key = running(Indexer()), running(PlainRelay()), SecretKey.generate()
    listed = make(key, 10050, "", [["relay", inbox.url]])
    indexer.events[listed["id"]] = listed
    box = start_box(
        f'[phone]\nindexers = ["{indexer.url}"]\n[federation]\nrelays = ["{inbox.url}"]'
    )
    box.cli("pair", key.pubkey)
    phone = Phone(box, key)

    phone.ask("/status")
    phone.ask("/help")
    eventually(lambda: any(j.kind == "find-inbox" and j.error for j in box.call(ListJobs())))
    indexer.is_slow = False

    eventually(lambda: len(inbox.events) == 2)


def test_a_device_that_no_indexer_knows_leaves_no_job(start_box):
    indexer = start_box('[relay]\nread = "anyone"\nwrite = "anyone"')
    box = start_box(f'[phone]\nindexers = ["{indexer.relay}"]')
    Phone(box).ask("/status")
    eventually(lambda: {job.kind for job in box.call(ListJobs())} == {"warn-of-expiry"})


def days_left(box):
    return [round((g.expires_at - time.time()) / DAY) for g in box.call(ListGrants(Role.DEVICE))]


def test_use_renews_a_pairing_until_its_longer_bound(start_box, skip_ahead):
    box = start_box("[phone]\nrenew_days = 20")
    phone = Phone(box, box.device(7 * DAY))
    for left in (7, 7, 5):
        skip_ahead(5 * DAY)
        phone.connect().ask("/status")
        assert days_left(box) == [left]
    skip_ahead(4.5 * DAY)
    assert "To renew it, run this on the box" in phone.connect().told("pairing ends")
    phone.ask("/status")
    skip_ahead(DAY)
    assert days_left(box) == []


def test_an_idle_phone_is_told_that_a_message_renews_it(box, skip_ahead):
    phone = Phone(box, box.device(7 * DAY))
    skip_ahead(6.5 * DAY)
    assert "send me any message" in phone.connect().told("pairing ends")


def test_a_repeated_message_and_a_short_or_foreign_pairing_renew_nothing(box, skip_ahead):
    now = int(time.time())
    week, short = Phone(box, box.device(7 * DAY)), Phone(box, box.device(5 * DAY))
    foreign = Phone(box, box.member())
    delegation = Delegation.issue(box.operator, foreign.key.pubkey, [14], now - 9, now + 8 * DAY)
    foreign.ask("/help", tags=[delegation.tag()])
    earlier = week.send("/status")
    skip_ahead(3 * DAY)

    assert week.connect().offer(earlier) == (True, "")
    short.connect().ask("/status")
    foreign.connect().ask("/status")

    assert sorted(days_left(box)) == [2, 4, 5]


def test_a_message_that_meets_an_unpairing_does_not_bring_the_pairing_back(box, skip_ahead):
    key = box.device(7 * DAY).pubkey
    skip_ahead(3 * DAY)
    core = box.parts.core

    async def in_one_batch():
        def both(tx):
            core.revoke(tx, core.operator, key, Role.DEVICE)
            box.parts.mesh.pairings.renew(tx, key)

        await core.db.write(both)

    box.inside(in_one_batch())
    assert days_left(box) == []
