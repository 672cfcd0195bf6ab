"""A flood of events has its signatures checked by a second process, with the same answers."""

import json
import random
import signal
from contextlib import suppress

import psutil
import pytest
from websockets.frames import Frame, Opcode

from agentbox.nostr.event import verify
from agentbox.relay import write_policy
from agentbox.relay.signatures import worker
from tests.relay.client import make
from tests.support.box import eventually
from tests.support.long import long

pytestmark = pytest.mark.skipif(not worker.has_a_second_core(), reason="needs Linux and two cores")


def workers():
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "agentbox.relay.signatures" in child.cmdline():
                found.append(child)
    return found


class Flood:
    def __init__(self, peer, key, checked_on_the_loop):
        self.peer, self.key, self.checked = peer, key, checked_on_the_loop
        self.rng = random.Random(1)

    def send(self):
        """Honest events, forgeries of them and other messages, all in one write."""
        self.checked.clear()
        self.honest = [make(self.key) for _ in range(100)]
        self.forged = [note | {"content": "forged"} for note in self.honest[:10]]
        self.forged += [note | {"sig": self.honest[0]["sig"]} for note in self.honest[10:20]]
        messages = [["EVENT", event] for event in (*self.honest, *self.forged, self.honest[-1])]
        messages += [["CLOSE", "nothing"]] * 3
        self.rng.shuffle(messages)
        frames = [Frame(Opcode.TEXT, json.dumps(message).encode()) for message in messages]
        self.peer.socket.socket.sendall(b"".join(frame.serialize(mask=True) for frame in frames))

    def expect_right_answers(self):
        """Gives whether the worker spared the event loop most of the checks."""
        answers = [self.peer.receive() for _ in range(len(self.honest) + len(self.forged) + 1)]
        refusals = [answer for answer in answers if not answer[2]]
        assert sorted(answer[1] for answer in refusals) == sorted(e["id"] for e in self.forged)
        assert all(answer[3].startswith("invalid:") for answer in refusals)
        stored = self.peer.query({"ids": [note["id"] for note in self.honest]})
        assert sorted(stored, key=lambda e: e["id"]) == sorted(self.honest, key=lambda e: e["id"])
        return len(self.checked) < len(self.honest) / 2

    def uses_the_worker(self):
        self.send()
        return self.expect_right_answers()


@pytest.fixture
def flood(monkeypatch, start_box, connect):
    checked = []
    monkeypatch.setattr(write_policy, "verify", lambda e: (checked.append(e), verify(e)))
    monkeypatch.setattr(worker, "FLOOD_BURST", 0)
    monkeypatch.setattr(worker, "IDLE_SECONDS", 60)
    monkeypatch.setattr(worker, "RETRY_SECONDS", 0)
    box = start_box()
    key = box.member()
    return Flood(connect(box, key), key, checked)


def test_events_that_come_one_at_a_time_start_no_worker(flood):
    for _ in range(20):
        flood.peer.publish(make(flood.key))

    assert len(flood.checked) == 20
    assert not workers()


@long
def test_the_worker_lets_no_forgery_through_and_ends_after_the_flood(flood, monkeypatch):
    eventually(flood.uses_the_worker, 60)
    assert workers()

    monkeypatch.setattr(worker, "IDLE_SECONDS", 0.01)
    flood.uses_the_worker()

    eventually(lambda: not workers())


@long
@pytest.mark.parametrize("dies", [True, False], ids=["dies", "stalls"])
def test_a_worker_that_fails_with_events_in_hand_loses_none(flood, dies):
    eventually(flood.uses_the_worker, 60)
    failing = workers()[-1]

    failing.send_signal(signal.SIGSTOP)
    flood.send()
    if dies:
        eventually(lambda: flood.checked)
        failing.kill()

    assert not flood.expect_right_answers()
    eventually(lambda: not failing.is_running())
    eventually(flood.uses_the_worker, 60)
