"""Answers on their way to a phone's own inbox relays."""

import pytest

from agentbox.api.access import UnpairDevice
from agentbox.api.jobs import ListJobs
from tests.mesh.network import PlainRelay
from tests.relay.client import make
from tests.support.box import eventually
from tests.support.phone import Phone


@pytest.fixture
def relay(running):
    return running(PlainRelay())


@pytest.fixture
def box(start_box, relay):
    return start_box(f'[federation]\nrelays = ["{relay.url}"]')


@pytest.fixture
def phone(box, relay):
    phone = Phone(box)
    phone.peer.publish(make(phone.key, 10050, "", [["relay", relay.url]]))
    return phone


def forwards(box):
    return [job for job in box.call(ListJobs()) if job.kind in ("deliver-wrap", "forward")]


def build_backlog(box, phone, relay, count):
    relay.verdict = lambda event: "rate-limited: slow down"
    for _ in range(count):
        phone.ask("/status")
    eventually(lambda: [job.kind for job in forwards(box)] == ["forward"] * count)


def test_a_backlog_for_a_relay_goes_in_order_over_one_connection(box, phone, relay):
    build_backlog(box, phone, relay, 10)
    waiting = [job.subject.split()[1] for job in forwards(box)]
    dials_by_event = []
    relay.verdict = lambda event: dials_by_event.append(relay.dials) or ""

    eventually(lambda: not forwards(box))

    assert list(relay.events) == waiting
    assert len(set(dials_by_event)) == 1


def test_a_relay_that_refuses_every_answer_leaves_one_failed_job(box, phone, relay):
    relay.verdict = lambda event: "restricted: pay first"
    for _ in range(5):
        phone.ask("/status")

    phone.told("pay first")  # Once, although this notice is refused too.
    eventually(lambda: len(relay.offers) == 6 and all(j.state == "failed" for j in forwards(box)))

    (failed,) = forwards(box)
    assert "pay first" in failed.error


def test_answers_that_wait_for_a_phones_relay_end_with_its_pairing(box, phone, relay):
    build_backlog(box, phone, relay, 2)

    box.call(UnpairDevice(phone.key.pubkey))

    eventually(lambda: not forwards(box))
    assert relay.events == {}
