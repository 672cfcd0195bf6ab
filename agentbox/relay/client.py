"""The box's one client of other relays."""

import asyncio
import socket
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager, suppress
from itertools import count
from typing import Any, Self

import msgspec
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.uri import parse_uri
from yarl import URL

from agentbox.core.outbound import is_public
from agentbox.errors import AgentboxError, Forbidden, Invalid, Unavailable
from agentbox.nostr import kinds, negentropy
from agentbox.nostr.event import Event, encode, sign, verify
from agentbox.nostr.filter import decode_filter
from agentbox.nostr.keys import Signer
from agentbox.relay import limits
from agentbox.relay.connection.reasons import Answer

FilterObject = Mapping[str, Any]
ANSWER_SECONDS = 30
_WINDOW = 256
_NOTICES = "notices"
_MOST_UNREAD_BYTES = 256 * 1024 * 1024
_MOST_DIFFERENCES = 2_000_000
_Inbox = asyncio.Queue[tuple[list[Any], int] | None]


class _Direct(connect):
    """Only the host that was named or judged may be dialled, so no redirect may lead off it."""

    def process_redirect(self, exc: Exception) -> Exception | str:
        target = super().process_redirect(exc)
        if isinstance(target, str) and URL(target).origin() != URL(self.uri).origin():
            return ValueError(f"it redirects to {target!r:.200}, which the box does not follow")
        return target


class RelayClient:
    """One connection, open inside `async with`. Once it dies, every call raises `Unavailable`.

    Each key answers the relay's NIP-42 challenge, and what was refused for lack of that is sent
    again. Set `private` only for a URL that the operator gave: it allows private addresses.
    """

    def __init__(self, url: str, keys: Sequence[Signer] = (), *, private: bool = False) -> None:
        self.url = url.strip()
        self._keys = keys
        self._private = private
        self._inboxes: dict[str, list[_Inbox]] = {}
        self._names = (f"box{number}" for number in count())
        self._challenged = asyncio.Event()
        self._proofs = set[str]()
        self._notice = ""
        self._unread = 0
        self._is_lost = False

    async def __aenter__(self) -> Self:
        try:
            route = {} if self._private else await _public_route(self.url)
            self._socket = await _Direct(
                self.url,
                ping_interval=limits.PING_SECONDS,
                ping_timeout=limits.PING_SECONDS,
                close_timeout=2,
                max_size=4 * limits.MESSAGE_BYTES,
                compression=None,
                **route,
            )
        except (OSError, ValueError, WebSocketException) as error:
            raise Unavailable(
                f"Cannot reach the relay {self.url!r:.200}: {error or 'it does not answer'}. "
                "Check that it runs, and that its URL starts with ws:// or wss://."
            ) from None
        self._listener = asyncio.create_task(self._listen())
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._socket.close()
        finally:
            self._listener.cancel()

    async def publish(self, events: Sequence[Event]) -> list[Answer]:
        """One answer for each event, in order."""
        answers: dict[str, Answer] = {}
        for at in range(0, len(events), _WINDOW):
            window = events[at : at + _WINDOW]
            answers |= await self._offer(window)
            again = [event for event in window if _wants_auth(answers[event.id].reason)]
            if again and await self._authenticated():
                answers |= await self._offer(again)
        return [answers[event.id] for event in events]

    async def subscribe(
        self, filters: Sequence[FilterObject]
    ) -> AsyncGenerator[Event | None, None]:
        """Stored events, then `None` for EOSE, then live ones. Each is verified and matches.

        Raises `Forbidden` with the reason if the relay closes the subscription.
        """
        wanted = [decode_filter(encode(filter)) for filter in filters]
        name = next(self._names)
        live = False
        retried = False
        with self._inbox([name]) as inbox:
            await self._send("REQ", name, *filters)
            try:
                while True:
                    match await self._next(inbox, None if live else ANSWER_SECONDS):
                        case ["EVENT", _, fields, *_]:
                            event = _verified(fields)
                            if event and any(filter.matches(event) for filter in wanted):
                                yield event
                        case ["EOSE", *_] if not live:
                            live = True
                            yield None
                        case ["CLOSED", _, *words]:
                            await self._resend_or_raise(words, retried, "REQ", name, *filters)
                            retried = True
            finally:
                with suppress(AgentboxError):
                    await self._send("CLOSE", name)

    async def fetch(self, filters: Sequence[FilterObject], most: int = 10_000) -> list[Event]:
        """The stored events, each once, and no more than `most` of them."""
        found: dict[str, Event] = {}
        async with aclosing(self.subscribe(filters)) as events:
            async for event in events:
                if event is None:
                    break
                found[event.id] = event
                if len(found) >= most:
                    break
        return list(found.values())

    async def fetch_ids(self, ids: Sequence[str]) -> list[Event]:
        """Asks again for the rest while any arrive, since a relay may cap its pages."""
        found: list[Event] = []
        missing = set(ids)
        while missing and (page := await self.fetch([{"ids": missing, "limit": len(missing)}])):
            found += page
            missing.difference_update(event.id for event in page)
        return found

    async def reconcile(
        self, filter: FilterObject, records: negentropy.Records
    ) -> tuple[list[str], list[str]]:
        """By NIP-77: the ids that only we have, and those that only the relay has."""
        have: dict[str, None] = {}
        need: dict[str, None] = {}
        name = next(self._names)
        retried = False
        opening = ("NEG-OPEN", name, filter, negentropy.initiate(records).hex())
        with self._inbox([name, _NOTICES]) as inbox:
            await self._send(*opening)
            while len(need) <= _MOST_DIFFERENCES:
                match await self._next(inbox, ANSWER_SECONDS):
                    case ["NEG-MSG", _, str(reply), *_]:
                        step = await asyncio.to_thread(self._advance, records, reply)
                        have |= dict.fromkeys(map(bytes.hex, step.have))
                        need |= dict.fromkeys(map(bytes.hex, step.need))
                        if step.message is None:
                            await self._send("NEG-CLOSE", name)
                            return list(have), list(need)
                        await self._send("NEG-MSG", name, step.message.hex())
                    case ["NEG-ERR" | "CLOSED", _, *words]:
                        await self._resend_or_raise(words, retried, *opening)
                        retried = True
                    case ["NOTICE", *_]:  # How most relays answer a verb that they do not know.
                        raise Forbidden(f"{self.url} does not sync by NIP-77{self._notice}")
        raise Unavailable(f"Over {_MOST_DIFFERENCES} events differ. Sync by since and until.")

    def _advance(self, records: negentropy.Records, reply: str) -> negentropy.Step:
        try:
            return negentropy.advance(records, bytes.fromhex(reply))
        except ValueError as error:
            raise Unavailable(f"{self.url} answered the sync wrongly: {error}.") from None

    async def _offer(self, events: Sequence[Event]) -> dict[str, Answer]:
        unique = {event.id: event for event in events}
        answers: dict[str, Answer] = {}
        with self._inbox(list(unique)) as inbox:
            for event in unique.values():
                await self._send("EVENT", event)
            while len(answers) < len(unique):
                match await self._next(inbox, ANSWER_SECONDS):
                    case ["OK", id, accepted, *words]:
                        answers[id] = Answer(accepted is True, _reason(words))
        return answers

    async def _resend_or_raise(self, words: list[Any], retried: bool, *message: object) -> None:
        reason = _reason(words)
        if retried or not _wants_auth(reason) or not await self._authenticated():
            raise Forbidden(f"{self.url} refused: {reason or 'it gave no reason'}{self._notice}")
        await self._send(*message)

    async def _authenticated(self) -> bool:
        """Some relays send their challenge only after the refusal."""
        with suppress(TimeoutError):
            async with asyncio.timeout(5 if self._keys else 0):
                await self._challenged.wait()
        return self._challenged.is_set()

    @contextmanager
    def _inbox(self, subjects: list[str]) -> Iterator[_Inbox]:
        """Collects the messages about these subscriptions or event ids."""
        inbox = _Inbox()
        for subject in subjects:
            self._inboxes.setdefault(subject, []).append(inbox)
        try:
            yield inbox
        finally:
            for subject in subjects:
                self._inboxes[subject].remove(inbox)
                if not self._inboxes[subject]:
                    del self._inboxes[subject]
            while not inbox.empty():
                if item := inbox.get_nowait():
                    self._unread -= item[1]

    async def _next(self, inbox: _Inbox, seconds: float | None) -> list[Any]:
        if not inbox.empty():
            item = inbox.get_nowait()
        elif self._is_lost:
            item = None
        else:
            try:
                async with asyncio.timeout(seconds):
                    item = await inbox.get()
            except TimeoutError:
                raise Unavailable(f"{self.url} gave no answer in time{self._notice}") from None
        if item is None:
            raise self._lost()
        self._unread -= item[1]
        return item[0]

    async def _send(self, *message: object) -> None:
        try:
            await self._socket.send(encode(message), text=True)
        except ConnectionClosed:
            raise self._lost() from None

    def _lost(self) -> AgentboxError:
        self._is_lost = True
        return Unavailable(f"The link to {self.url} is lost{self._notice}")

    async def _listen(self) -> None:
        try:
            while self._unread < _MOST_UNREAD_BYTES:
                text = await self._socket.recv(decode=False)
                with suppress(ValueError, RecursionError):
                    await self._dispatch(msgspec.json.decode(text), len(text))
            self._notice = "; it sent faster than the box could read"
            await self._socket.close()
        except (ConnectionClosed, AgentboxError):
            pass
        finally:
            self._lost()
            for inbox in {inbox for inboxes in self._inboxes.values() for inbox in inboxes}:
                inbox.put_nowait(None)

    async def _dispatch(self, message: Any, size: int) -> None:
        match message:
            case ["AUTH", str(challenge), *_]:
                tags = [["relay", self.url], ["challenge", challenge]]
                proofs = [sign(key, kinds.AUTHENTICATION, tags=tags) for key in self._keys]
                self._proofs = {proof.id for proof in proofs}
                self._challenged.clear()
                for proof in proofs:
                    await self._send("AUTH", proof)
            case ["OK", str(id), accepted, *words] if id in self._proofs:
                self._proofs.remove(id)
                if not accepted:
                    self._notice = f"; it refused AUTH: {_reason(words)}"
                if not self._proofs:
                    self._challenged.set()
            case ["NOTICE", *words]:
                self._notice = f"; it said: {_reason(words)}"
                self._pass_on(_NOTICES, message, size)
            case [str(), str(subject), *_]:
                self._pass_on(subject, message, size)

    def _pass_on(self, subject: str, message: list[Any], size: int) -> None:
        for inbox in self._inboxes.get(subject, ()):
            self._unread += size
            inbox.put_nowait((message, size))


def _reason(words: list[Any]) -> str:
    return str(words[0])[:500] if words else ""


def _wants_auth(reason: str) -> bool:
    return "auth-required:" in reason[:30]  # strfry puts "ERROR: " in front.


def _verified(fields: Any) -> Event | None:
    try:
        event = msgspec.convert(fields, Event)
        verify(event)
    except (Invalid, msgspec.ValidationError):
        return None
    return event


async def _public_route(url: str) -> dict[str, Any]:
    """Dial the very address that was judged, so that no name can be re-pointed in between."""
    target = parse_uri(url)
    found = await asyncio.get_running_loop().getaddrinfo(
        target.host, target.port, type=socket.SOCK_STREAM
    )
    addresses = [str(address[0]) for *_, address in found]
    if not all(map(is_public, addresses)):
        raise Forbidden(
            f"{url!r:.200} is on a private network. The box dials such a relay only if its "
            "operator lists it in phone.indexers or federation.relays."
        )
    return {"host": addresses[0], "port": target.port, "proxy": None}
