"""Sending the drafts that are written to a pod, in the name of the pod's owner."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from agentbox.background import Background, retry
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Document, Pods
from agentbox.errors import AgentboxError, Forbidden, Invalid, NotFound, PreconditionFailed
from agentbox.jobs.job import Job
from agentbox.mesh.outbound.sent_store import MAX_RUMOR_BYTES, SentMail
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol import envelope
from agentbox.nostr.event import Event, Kind, Tags, Timestamp, after, encode, make_rumor, sign
from agentbox.nostr.kinds import ADDRESSABLE, CHAT_MESSAGE
from agentbox.relay.limits import FUTURE_SECONDS
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction, Write
from agentbox.times import utc

DRAFTS = "/events/outbox/"
# Whoever may write here borrows the owner's signature, so no kind that carries authority is
# signed: only notes, reactions, comments, articles and the ecosystem's agent intents.
PUBLISHED_KINDS = frozenset({1, 7, 1111, 30023, *range(38000, 38200)})
_FORM = '{"status": "pending", "event": {"kind", "tags", "content"}}'

Entry = dict[str, Any]
"""A draft's whole file, whose other members are kept."""


class _Draft(Struct):
    kind: Kind
    content: str = ""
    tags: Tags = msgspec.field(default_factory=list)
    created_at: Timestamp | None = None


class SendDraft(Job, frozen=True):
    kind = "send-draft"
    owner: str
    path: str

    @property
    def subject(self) -> str:
        return f"{self.owner} {self.path}"

    @property
    def lane(self) -> str:
        return f"drafts {self.owner}"


@dataclass
class PodDrafts(Part):
    core: Core
    relay: Relay
    pods: Pods
    peers: Peers
    sent: SentMail
    _background: Background = field(default_factory=Background)

    def on_written(self, owner: str, path: str) -> None:
        if path.endswith(".json") and self.peers.is_own(owner):
            put = partial(self.core.jobs.put, job=SendDraft(owner, path))
            self._background.start(retry(lambda: self.core.db.write(put), "queuing a draft"))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """A pod may be on another server, so a crash can come between a draft and its job."""
        async with self._background:
            for owner in self.peers.own_keys():
                self._background.start(retry(partial(self._find_unsent, owner), "listing drafts"))
            yield

    async def _find_unsent(self, owner: str) -> None:
        paths = []
        with suppress(NotFound):
            paths = await self.pods.members(owner, owner, DRAFTS)
        for path in paths:
            with suppress(AgentboxError):  # One that cannot be read gets a job, to report that.
                if not (path.endswith(".json") and await self._read_if_pending(owner, path)):
                    continue
            self.on_written(owner, path)

    async def _read_if_pending(self, owner: str, path: str) -> Document | None:
        try:
            document = await self.pods.read(owner, owner, path)
        except NotFound:
            return None
        return document if _entry(document).get("status", "pending") == "pending" else None

    @SendDraft.handler
    async def _send(self, job: SendDraft) -> Write | None:
        owner = job.owner
        draft = self.peers.is_own(owner) and await self._read_if_pending(owner, job.path)
        if not draft:
            return None
        at = after(await self._earlier_versions(owner, draft))
        outcome = await self.core.db.write(partial(self._prepare_once, owner, draft, at))
        if outcome["status"] == "published" and outcome["event"]["kind"] != CHAT_MESSAGE:
            try:
                if not await self.relay.publish(msgspec.convert(outcome["event"], Event)):
                    raise Invalid("it has been deleted, or has a newer version")
            except Invalid as refusal:
                outcome = _failed(_entry(draft), f"The relay refused the event: {refusal}.")
        with suppress(NotFound, PreconditionFailed):  # A draft that was rewritten has a new job.
            await self._replace(job, draft, outcome)
        return lambda tx: tx.execute("DELETE FROM mesh_posted WHERE etag = ?", (draft.etag,))

    async def _replace(self, job: SendDraft, draft: Document, outcome: Entry) -> None:
        """A draft that was sent is named after its event."""
        owner, path = job.owner, job.path
        write = partial(self.pods.write, body=encode(outcome), content_type="application/json")
        renamed = f"{DRAFTS}{outcome['final_event_id']}.json"
        if outcome["status"] == "failed" or renamed == path:
            await write(owner, owner, path, if_match=draft.etag)
            return
        await write(owner, owner, renamed)
        if (await self.pods.read(owner, owner, path)).etag == draft.etag:
            await self.pods.delete(owner, owner, path)

    async def _earlier_versions(self, owner: str, document: Document) -> list[Event]:
        with suppress(msgspec.ValidationError):  # Preparing it reports that.
            draft = msgspec.convert(_entry(document).get("event"), _Draft)
            if draft.kind in ADDRESSABLE:
                name = next((tag[1:2] for tag in draft.tags if tag[:1] == ["d"]), [])
                wanted = {"authors": [owner], "kinds": [draft.kind], "limit": 1}
                return await self.relay.query(wanted | {"#d": name} if name else wanted)
        return []

    def _prepare_once(self, owner: str, draft: Document, at: int, tx: Transaction) -> Entry:
        """What the file is to become. It is stored, so that a retry makes no second event."""
        if stored := tx.execute("SELECT outcome FROM mesh_posted WHERE etag = ?", [draft.etag]).get:
            return msgspec.json.decode(stored, type=Entry)
        entry = _entry(draft)
        try:
            with tx:
                wanted = msgspec.convert(entry.get("event"), _Draft)
                event = self._sign_or_mail(tx, owner, wanted, at)
        except AgentboxError as error:
            return _failed(entry, str(error))
        except msgspec.ValidationError as error:
            return _failed(entry, f"Write {_FORM}: {error}.")
        entry |= {"status": "published", "published_at": utc(time.time())}
        entry |= {"event": event, "final_event_id": event["id"]}
        row = (draft.etag, encode(entry))
        tx.execute("INSERT INTO mesh_posted (etag, outcome) VALUES (?, ?)", row)
        return entry

    def _sign_or_mail(self, tx: Transaction, owner: str, draft: _Draft, at: int) -> dict[str, Any]:
        text = encode(draft)
        if len(text) > MAX_RUMOR_BYTES:
            raise Invalid(f"A draft's event may have {MAX_RUMOR_BYTES} bytes.")
        if (draft.created_at or 0) > time.time() + FUTURE_SECONDS:
            raise Invalid("created_at is in the future. Give it in seconds, or leave it out.")
        if owner != self.core.operator:
            self.core.privacy.check(f"{draft.content}\n{text.decode()}", "this event")
        if draft.created_at is None:
            draft.created_at = at
        fields = msgspec.structs.astuple(draft)
        if draft.kind in PUBLISHED_KINDS:
            return msgspec.structs.asdict(sign(self.core.signers.of(owner), *fields))
        if draft.kind != CHAT_MESSAGE:
            raise Forbidden(
                f"Kind {draft.kind} is not signed from a pod. Use kind 14 for mail, or 1, 7, 1111, "
                "30023 or 38000 to 38199."
            )
        rumor = make_rumor(owner, *fields)
        recipient = rumor.value("p") or ""
        if self.peers.of(recipient) is None:
            raise Invalid("A message needs a p tag with the hex key of a peer or its agent.")
        enclosed = envelope.parse(draft.content)
        until = int(time.time()) + envelope.DEFAULT_TTL_SECONDS
        sent_as = self.sent.put(tx, rumor, recipient, enclosed.kind if enclosed else "chat", until)
        return msgspec.structs.asdict(rumor) | {"id": sent_as}


def _entry(document: Document) -> Entry:
    """What is not a JSON object is kept whole, inside the report of its failure."""
    text = document.body.decode("utf-8-sig", "replace")
    try:
        return msgspec.json.decode(text, type=Entry)
    except (ValueError, RecursionError):
        return {"original": text}


def _failed(entry: Entry, cause: str) -> Entry:
    attempt = {"at": utc(time.time()), "error": cause}
    return entry | {"status": "failed", "attempts": [attempt], "final_event_id": None}
