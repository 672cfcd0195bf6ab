"""The users of the boxes. Each notes what was acknowledged, and holds the box to it afterwards.

`step` may fail in any way that a fault explains. `check` is repeated until it passes or time is up.
"""

import re
import time
from collections import Counter
from contextlib import closing
from hashlib import sha256
from itertools import count
from urllib.parse import urlsplit

from agentbox.api.agents import AddAgent
from agentbox.api.disk import GetDiskUse, Prune
from agentbox.api.harness import KernelExec
from agentbox.api.mesh import ListPeers
from agentbox.api.operation import failure
from agentbox.api.triggers import GetTrigger, ListTriggers, ResumeTrigger
from agentbox.api.work import GetTask, ListTasks
from agentbox.config.agents import AgentSettings
from agentbox.errors import Unavailable
from tests.mesh.support import send, texts
from tests.payments.support import buy, held, receipts
from tests.relay.client import Peer, make
from tests.soak.world import FUNDS, PRICE, SCRIBE
from tests.support.phone import Phone
from tests.triggers.support import add, notices
from tests.work.support import post_repo, steps


class Load:
    pause = 0.1

    def __init__(self, world, box, random):
        self.world, self.box, self.random = world, box, random
        self.numbers, self.acknowledged = count(), []

    def __str__(self):
        return f"{type(self).__name__} at {self.box.name}"


class Notes(Load):
    """Events on the relay."""

    def step(self):
        notes = [make(self.box.operator) for _ in range(5)]
        with closing((peer := _signed_in(self.box, self.box.operator)).socket):
            for _, note_id, stored, reason in peer.offer_all(notes):
                _require(stored, reason)
                self.acknowledged.append(note_id)

    def check(self):
        with closing((peer := _signed_in(self.box, self.box.operator)).socket):
            for start in range(0, len(self.acknowledged), 200):
                ids = self.acknowledged[start : start + 200]
                assert {note["id"] for note in peer.query({"ids": ids})} == set(ids)


class Files(Load):
    """Small and large files in the pod, written over and deleted."""

    def __init__(self, *given):
        super().__init__(*given)
        self.possible = {f"{self.box.pod}soak/{number}.bin": {None} for number in range(20)}

    def step(self):
        url, size = self.random.choice(list(self.possible)), self.random.choice([0, 200, 400_000])
        body = self.random.randbytes(size)
        self.possible[url].add(state := sha256(body).digest() if body else None)
        if (answer := self._ask("PUT" if body else "DELETE", url, body)).status_code == 404:
            assert not body
        elif answer.is_error:
            raise failure(answer.status_code, answer.content)
        self.possible[url] = {state}
        self.acknowledged.append(url)

    def check(self):
        for url, possible in self.possible.items():
            answer = self._ask("GET", url)
            found = None if answer.status_code == 404 else sha256(answer.content).digest()
            assert found in possible, url

    def _ask(self, method, url, body=b""):
        headers = {"Content-Type": "application/octet-stream"}
        return self.box.http(method, url, self.box.operator, body, headers)


class Chat(Load):
    """A phone that offers a message until it is taken, to an agent that notes what it hears."""

    pause = 1
    MESSAGES_A_PHONE = 40  # Below what the box takes from one key in a burst.

    def __init__(self, *given):
        super().__init__(*given)
        self.phones, self.unsent = [], None

    def step(self):
        if len(self.acknowledged) // self.MESSAGES_A_PHONE == len(self.phones):
            self.phones.append(self.box.device(7 * 86400))
        with closing((phone := _phone(self.box, self.phones[-1])).peer.socket):
            self.unsent = self.unsent or phone.rumor(f"word-{next(self.numbers)}")
            _require(*phone.offer(self.unsent))
        self.acknowledged.append(self.unsent)
        self.unsent = None

    def check(self):
        told = []
        for key in self.phones:
            with closing((phone := Phone(self.box, key, "scribe")).peer.socket):
                told += [one for one in phone.unread if ["progress"] not in one.tags]
        answers = Counter(one.value("e") for one in {one.id: one for one in told}.values())
        assert {one.content: answers[one.id] for one in self.acknowledged} == {
            one.content: 1 for one in self.acknowledged
        }
        heard = Counter((self.box.home.workspaces / "scribe/heard").read_text().split())
        assert set(heard.values()) == {1}, heard


class Cells(Load):
    """Cells that write to their workspace and, through the box, to a pod."""

    pause = 0.3

    def step(self):
        number = next(self.numbers)
        code = f"with open('ran', 'a') as file: print({number}, file=file)\n"
        code += f"box.own_pod.write('/cells/{number}.txt', '{number}')"
        if self.box.call(KernelExec(code), self.box.agent()).outcome == "ok":
            self.acknowledged.append(str(number))

    def check(self):
        ran = Counter((self.box.home.workspaces / "assistant/ran").read_text().split())
        assert set(ran.values()) == {1} and ran.keys() >= set(self.acknowledged)
        agent = self.box.agent()
        for number in self.acknowledged:
            url = f"/pods/{agent.pubkey}/cells/{number}.txt"
            assert self.box.http("GET", url, agent).text == number


class Mail(Load):
    """Messages to both peers."""

    def step(self):
        to = self.random.choice([box for box in self.world.boxes if box is not self.box])
        send(self.box, to.name, text := f"{self.box.name} {next(self.numbers):07}", wait=0)
        self.acknowledged.append((to, text))

    def check(self):
        assert not any(peer.backlog for peer in self.box.call(ListPeers()))
        for box in self.world.boxes:
            arrived = [text for text in texts(box) if text.startswith(self.box.name)]
            assert arrived == sorted(set(arrived)), "out of order, or twice"
            assert not {text for to, text in self.acknowledged if to is box} - set(arrived)


class Purchases(Load):
    """A buyer that repeats its key until it has the goods."""

    pause, unsettled = 0.2, None

    def step(self):
        key = self.unsettled = self.unsettled or f"order-{next(self.numbers)}"
        bought = buy(self.box, f"{self.world.alice.public_url}/maps/{key}", key)
        if bought.ok:
            assert key in bought.text and bought.receipt.outcome == "paid"
            self.acknowledged.append(key)
            self.unsettled = None

    def check(self):
        if self.unsettled:
            self.step()
        assert all(receipt.settled for receipt in receipts(self.box))
        paid = [receipt.key for receipt in receipts(self.box) if receipt.outcome == "paid"]
        assert sorted(paid) == sorted(self.acknowledged)
        assert held(self.world.alice, self.box.agent()) == FUNDS - PRICE * len(paid)


class Tasks(Load):
    """Work that bob's agent does right, carol checks and alice pays for."""

    pause, REWARD = 3, 5

    def step(self):
        world = self.world
        posted = post_repo(
            self.box, world.repo, space="guild", reward_sats=self.REWARD, human_approval=False
        )
        self.acknowledged.append(posted)

    def check(self):
        tasks = [self.box.call(GetTask(task.id)) for task in self.box.call(ListTasks(limit=10_000))]
        assert {task.id for task in tasks} >= set(self.acknowledged)
        for task in tasks:
            story = [f"{step.text} {step.ignored or ''}" for step in task.steps]
            assert len(steps(task, "settlement")) == 1, "\n".join(story + task.waiting_for)
            assert self.world.bob.call(GetTask(task.id)).paid
        assert held(self.box, self.world.coder) == self.REWARD * len(tasks)


class Reminders(Load):
    """Reminders for a moment later, beside one that repeats every five seconds."""

    pause = 0.5

    def __init__(self, *given):
        super().__init__(*given)
        self.beat = add(self.box, "beat", every="5s", plain=True)

    def step(self):
        made = add(self.box, f"errand-{next(self.numbers)}", at="in 1s", plain=True)
        self.acknowledged.append(made.text)

    def check(self):
        beat = self.box.call(GetTrigger(self.beat.id))
        assert beat.last_run and abs(beat.last_run.at - time.time()) < 15, "it has stalled"
        sent = Counter(re.findall(r"Reminder: (errand-\d+)", "\n".join(notices(self.box))))
        # One that was set before a clock went back is not due for hours.
        owed = [one for one in self.box.call(ListTriggers(limit=1000)) if one.kind == "at"]
        assert all(one.next_at > time.time() + 5 for one in owed)
        once = sent + Counter(one.text for one in owed)
        assert set(once.values()) == {1} and once.keys() >= set(self.acknowledged)


class Webhooks(Load):
    """A service that repeats each delivery until it is taken, to an agent that notes the call."""

    pause, unsent = 1.5, None

    def __init__(self, *given):
        super().__init__(*given)
        self.box.call(AddAgent("porter", AgentSettings(command=SCRIBE)))
        self.trigger = add(self.box, "Note it.", "porter", webhook=True)

    def step(self):
        word = self.unsent = self.unsent or f"word-{next(self.numbers)}"
        path = urlsplit(self.trigger.url).path
        answer = self.box.http("POST", path, content=word, headers={"Idempotency-Key": word})
        if answer.is_error:
            raise failure(answer.status_code, answer.content)
        self.acknowledged.append(word)
        self.unsent = None

    def check(self):
        """A run that a fault broke off is not repeated unasked. The operator is told of it."""
        if self.unsent:
            self.step()
        if self.box.call(GetTrigger(self.trigger.id)).state == "paused":
            self.box.call(ResumeTrigger(self.trigger.id))
        told = notices(self.box)
        answers = [text for text in told if text.startswith("word-")]
        failures = [text for text in told if text.startswith(f"Trigger {self.trigger.id} ")]
        assert len(set(answers)) == len(answers)
        assert len(answers) + len(failures) == len(self.acknowledged), failures
        heard = Counter((self.box.home.workspaces / "porter/heard").read_text().split())
        assert set(heard.values()) == {1}, heard


class Prunings(Load):
    """The other loads' checks show that it takes nothing of theirs."""

    pause = 2

    def step(self):
        for kind in self.box.call(Prune()).kinds:
            if kind.error:
                raise Unavailable(kind.error)
        self.acknowledged.append(next(self.numbers))

    def check(self):
        assert self.box.call(GetDiskUse()).bytes


def _signed_in(box, key):
    peer = Peer(box.relay)
    if not (verdict := peer.authenticate(key))[0]:
        peer.socket.close()
    _require(*verdict)
    return peer


def _phone(box, key):
    class Unconnected(Phone):
        def connect(self, listen):
            self.peer = _signed_in(box, key)

    return Unconnected(box, key, "scribe")


def _require(accepted, reason):
    """A refusal must name a cause that a fault explains."""
    if not accepted:
        assert any(cause in reason for cause in ("disk", "clock", "stopping")), reason
        raise Unavailable(reason)


def all_loads(world, new_random):
    kinds = (Notes, Files, Chat, Cells, Mail, Reminders, Webhooks)
    everywhere = [(kind, box) for kind in kinds for box in world.boxes]
    trade = [(Purchases, world.bob), (Purchases, world.carol), (Tasks, world.alice)]
    upkeep = [(Prunings, world.alice)]
    return [kind(world, box, new_random()) for kind, box in everywhere + trade + upkeep]
