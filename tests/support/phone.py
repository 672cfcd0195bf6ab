"""A phone's app, reduced to what tests need: send a wrapped message, and wait for one."""

from itertools import count

import msgspec

from agentbox.nostr import nip59
from agentbox.nostr.event import Event, make_rumor
from tests.relay.client import Peer


class Phone:
    def __init__(self, box, key=None, agent="assistant", listen=True):
        self.box, self.key, self.agent = box, key or box.device(), box.agent(agent).pubkey
        self.unread, self._seen = [], set()
        self.connect(listen)

    def connect(self, listen=True):
        self.peer = Peer(self.box.relay, self.key)
        if listen:
            for gift in self.peer.subscribe("mail", {"kinds": [1059], "#p": [self.key.pubkey]}):
                self._open(gift)
        return self

    def rumor(self, text, tags=(), at=None, kind=14):
        return make_rumor(self.key.pubkey, kind, text, [["p", self.agent], *tags], at)

    def offer(self, rumor):
        """The relay's verdict and reason. Each call makes a new wrap."""
        return self.peer.offer(msgspec.to_builtins(nip59.wrap(rumor, self.key, self.agent)))

    def send(self, text, tags=(), at=None):
        # People do not repeat themselves within a second; tests do.
        rumor = self.rumor(text, [*tags, ["n", str(next(_numbers))]], at)
        assert self.offer(rumor) == (True, "")
        return rumor

    def wait(self, wanted):
        """The first unread message that is wanted."""
        while not (found := next(filter(wanted, self.unread), None)):
            message = self.peer.skipped.pop(0) if self.peer.skipped else self.peer.receive()
            if message[:2] == ["EVENT", "mail"]:
                self._open(message[2])
        self.unread.remove(found)
        return found

    def answer_to(self, rumor):
        """Not a notice that the answer is slow in coming."""
        return self.wait(lambda m: m.value("e") == rumor.id and ["progress"] not in m.tags).content

    def ask(self, text, **options):
        return self.answer_to(self.send(text, **options))

    def told(self, words):
        return self.wait(lambda message: words in message.content).content

    def everything(self):
        """Every message that the relay holds for this phone, once all sent so far are answered."""
        self.ask("/help")
        gifts = self.peer.query({"kinds": [1059], "#p": [self.key.pubkey]})
        return [nip59.unwrap(msgspec.convert(gift, Event), self.key) for gift in gifts]

    def _open(self, gift):
        if gift["id"] not in self._seen:
            self._seen.add(gift["id"])
            self.unread.append(nip59.unwrap(msgspec.convert(gift, Event), self.key))


_numbers = count()
