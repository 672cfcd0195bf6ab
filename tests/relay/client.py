"""A bare NIP-01 client on `websockets`, so that tests see exactly what the relay sends."""

import json
from contextlib import suppress
from itertools import count

import msgspec
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from agentbox.nostr.event import sign
from agentbox.nostr.keys import SecretKey

_names = (f"q{number}" for number in count())
_texts = (f"note {number}" for number in count())


def make(key, kind=1, content=None, tags=(), at=None):
    """A signed event as a dict. Without content it differs from every other."""
    content = next(_texts) if content is None else content
    return msgspec.to_builtins(sign(key, kind, content, tags, at))


def wrap_for(pubkey, at=None):
    return make(SecretKey.generate(), 1059, tags=[["p", pubkey]], at=at)


class Refused(Exception):
    def __init__(self, reason, events=()):
        super().__init__(reason)
        self.reason, self.events = reason, list(events)


class Peer:
    def __init__(self, url, *keys, **options):
        options = {"proxy": None, "max_size": None, "max_queue": None, **options}
        self.url, self.socket = url, connect(url, close_timeout=0.2, **options).__enter__()
        self.skipped = []
        verb, self.challenge = self.receive()
        assert verb == "AUTH"
        for key in keys:
            assert self.authenticate(key) == (True, "")

    def send(self, *message):
        self.socket.send(json.dumps(message))

    def receive(self):
        return json.loads(self.socket.recv(20))

    def about(self, subject):
        """The next message about a subscription or an event. Others are set aside."""
        while (message := self.receive())[1] != subject:
            self.skipped.append(message)
        return message

    def authenticate(self, key, url=None, **changes):
        tags = [["relay", url or self.url], ["challenge", self.challenge]]
        event = make(key, **{"kind": 22242, "tags": tags, **changes})
        self.send("AUTH", event)
        return tuple(self.about(event["id"])[2:])

    def offer(self, event):
        self.send("EVENT", event)
        return tuple(self.about(event["id"])[2:])

    def offer_all(self, events):
        for event in events:
            self.send("EVENT", event)
        answers = []
        while len(answers) < len(events):
            message = self.receive()
            (answers if message[0] == "OK" else self.skipped).append(message)
        return answers

    def publish(self, *events):
        answers = self.offer_all(events)
        assert [answer[2:] for answer in answers] == [[True, ""]] * len(events)

    def subscribe(self, name, *filters):
        """The stored events."""
        self.send("REQ", name, *filters)
        events = []
        while (message := self.about(name))[0] == "EVENT":
            events.append(message[2])
        if message[0] == "CLOSED":
            raise Refused(message[2], events)
        return events

    def query(self, *filters):
        events = self.subscribe(name := next(_names), *filters)
        self.send("CLOSE", name)
        return events

    def count(self, *filters):
        self.send("COUNT", name := next(_names), *filters)
        verb, _, result = self.about(name)
        if verb == "CLOSED":
            raise Refused(result)
        return result["count"]

    def live(self, name):
        """What has been delivered so far. The answer to any message comes after all of it."""
        self.send("COUNT", marker := next(_names))
        self.about(marker)
        wanted = ["EVENT", name]
        events = [message[2] for message in self.skipped if message[:2] == wanted]
        self.skipped = [message for message in self.skipped if message[:2] != wanted]
        return events

    def last_words(self):
        """Every message until the relay hangs up."""
        with suppress(ConnectionClosed):
            while True:
                self.skipped.append(self.receive())
        return self.skipped
