"""Five processes in a ring, with links cut and boxes killed at random."""

import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from agentbox.api.mesh import ListPeers, Send
from agentbox.client import Client
from agentbox.errors import Unavailable
from tests.mesh.support import enrol, inbox
from tests.support.box import eventually
from tests.support.long import long

NAMES = ["a", "b", "c", "d", "e"]


class Ring:
    def __init__(self, boxes, envelopes, faults):
        self.boxes, self.share, self.faults = boxes, envelopes // len(NAMES), faults
        self.faults_done, self.acknowledged = 0, defaultdict(list)
        self.unsure = set()
        """A call that a kill breaks off may or may not have queued its message."""
        for before, name in zip(NAMES[-1:] + NAMES, NAMES, strict=False):
            enrol(**{before: boxes[before], name: boxes[name]})

    def talk(self, name):
        box, luck, numbers, at = self.boxes[name], random.Random(name), count(), NAMES.index(name)
        neighbours = [NAMES[at - 1], NAMES[(at + 1) % len(NAMES)]]
        with Client(box.url, box.operator) as operator, Client(box.url, box.agent()) as agent:
            for done in range(self.share):
                self._keep_pace(done)
                client = luck.choice([operator, agent])
                to = luck.choice(neighbours) + luck.choice(["", "/assistant"])
                while not self._try(client, to, f"{name} {next(numbers)}"):
                    time.sleep(0.05)

    def break_things(self):
        luck = random.Random(self.faults)
        for fault in range(self.faults):
            time.sleep(luck.uniform(0.02, 0.3))
            if fault % 2:
                (victim := self.boxes[luck.choice(NAMES)]).kill()
                self.faults_done += 1
                victim.start()
            else:
                for box in self.boxes.values():
                    luck.choice([box.cable.mend, box.cable.cut])()
                self.faults_done += 1
        for box in self.boxes.values():
            box.cable.mend()

    def backlog(self):
        return sum(peer.backlog for box in self.boxes.values() for peer in box.call(ListPeers()))

    def _keep_pace(self, done):
        """So that the faults are spread over all the traffic."""
        eventually(lambda: done * self.faults < (self.faults_done + 1) * self.share, 60)

    def _try(self, client, to, text):
        try:
            sent = client(Send(to, text))
        except Unavailable:
            self.unsure.add(text)
            return False
        self.acknowledged[sent.sender, sent.recipient].append(text)
        return True


@long
@pytest.mark.timeout(900)
def test_a_ring_under_faults_delivers_each_envelope_once_and_in_order(start_wired):
    envelopes, faults = 10_000, 60
    ring = Ring({name: start_wired(process=True) for name in NAMES}, envelopes, faults)
    with ThreadPoolExecutor(len(NAMES)) as pool:
        talking = pool.map(ring.talk, NAMES)
        ring.break_things()
        list(talking)
    eventually(lambda: not ring.backlog(), 120)

    received = defaultdict(list)
    for box in ring.boxes.values():
        for mail in inbox(box):
            received[mail.sender, mail.recipient].append(mail.text)
        assert "Traceback" not in box.output()
    for pair in received.keys() | ring.acknowledged.keys():
        numbers = [int(text.split()[1]) for text in received[pair]]
        assert numbers == sorted(set(numbers))
        sure = [text for text in received[pair] if text not in ring.unsure]
        assert sure == ring.acknowledged[pair]
    assert sum(map(len, ring.acknowledged.values())) == envelopes
