"""Sending what is written to `events/outbox/` in a pod, in the name of the pod's owner."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct, field

from agentbox.background import BackgroundWork, forever, retry
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Document, Pods
from agentbox.errors import AgentboxError, Forbidden, Invalid, NotFound, TooLarge
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.mesh.outbound.publisher import Publish
from agentbox.mesh.outbound.sent_store import MAX_RUMOR_BYTES, SentMail
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol import envelope
from agentbox.nostr.event import Kind, Tags, Timestamp, encode, make_rumor, sign
from agentbox.nostr.kinds import CHAT_MESSAGE
from agentbox.storage.database import Transaction
from agentbox.times import utc

CONTAINER = "/events/outbox/"
# Whoever may write here borrows the owner's signature, so no kind that carries authority is
# signed: only notes, reactions, comments, articles and the ecosystem's agent intents.
PUBLISHED_KINDS = frozenset({1, 7, 1111, 30023, *range(38000, 38200)})

log = logging.getLogger(__name__)


class _Draft(Struct):
    kind: Kind
    content: str = ""
    tags: Tags = field(default_factory=list)
    created_at: Timestamp | None = None


class PodOutbox(Part):
    def __init__(
        self, core: Core, pods: Pods, peers: Peers, mailer: Mailer, sent: SentMail
    ) -> None:
        self._core, self._pods, self._peers, self._mailer, self._sent = (
            core,
            pods,
            peers,
            mailer,
            sent,
        )
        self._written = asyncio.Queue[tuple[str, str]]()
        pods.watch(CONTAINER, lambda owner, path: self._written.put_nowait((owner, path)))

    def background(self) -> Iterator[BackgroundWork]:
        yield forever(self._run)

    async def _run(self) -> None:
        await self._core.restore_pause.released()
        for owner in self._peers.own_keys():
            with suppress(AgentboxError):
                for path in await self._pods.members(owner, owner, CONTAINER):
                    self._written.put_nowait((owner, path))
        while True:
            owner, path = await self._written.get()
            try:
                if path.endswith(".json") and self._peers.is_own(owner):
                    await retry(partial(self._send, owner, path), "sending from a pod's outbox")
            except NotFound:
                pass
            except AgentboxError as error:
                log.warning("%s in a pod's outbox was left as it is: %s", path, error)
            await asyncio.sleep(0)

    async def _send(self, owner: str, path: str) -> None:
        def send_once(tx: Transaction) -> bytes:
            known = "SELECT outcome FROM mesh_posted WHERE etag = ?"
            if (outcome := tx.execute(known, (document.etag,)).get) is None:
                outcome = encode(self._outcome(tx, owner, entry))
                tx.execute("INSERT INTO mesh_posted VALUES (?, ?)", (document.etag, outcome))
            return bytes(outcome)

        def forget(tx: Transaction) -> None:
            tx.execute("DELETE FROM mesh_posted WHERE etag = ?", (document.etag,))

        pods, db = self._pods, self._core.db
        document = await pods.read(owner, owner, path)
        if (entry := _entry(document)).get("status", "pending") != "pending":
            return
        outcome = await db.write(send_once)
        sent_as = msgspec.json.decode(outcome).get("final_event_id")
        if sent_as and (renamed := f"{CONTAINER}{sent_as}.json") != path:
            await pods.write(owner, owner, renamed, outcome, "application/json")
            if (await pods.read(owner, owner, path)).etag == document.etag:
                await pods.delete(owner, owner, path)
        else:
            await pods.write(
                owner, owner, path, outcome, "application/json", if_match=document.etag
            )
        await db.write(forget)

    def _outcome(self, tx: Transaction, owner: str, entry: dict[str, Any]) -> dict[str, Any]:
        now = utc(time.time())
        try:
            with tx:
                event = self._dispatch(tx, owner, msgspec.convert(entry.get("event"), _Draft))
        except (AgentboxError, msgspec.ValidationError) as error:
            cause = str(error) if isinstance(error, AgentboxError) else _malformed(error)
            failed = {"status": "failed", "attempts": [{"at": now, "error": cause}]}
            return entry | failed | {"final_event_id": None}
        sent = {"event": event, "final_event_id": event["id"], "published_at": now}
        return entry | sent | {"status": "published"}

    def _dispatch(self, tx: Transaction, owner: str, draft: _Draft) -> dict[str, Any]:
        core, fields = self._core, (draft.kind, draft.content, draft.tags, draft.created_at)
        if len(text := encode(draft)) > MAX_RUMOR_BYTES:
            raise TooLarge(f"An event in the outbox may have {MAX_RUMOR_BYTES} bytes.")
        if owner != core.operator:
            core.privacy.check(f"{draft.content}\n{text.decode()}", "this event")
        if draft.kind == CHAT_MESSAGE:
            rumor = make_rumor(owner, *fields)
            if self._peers.of(recipient := rumor.value("p") or "") is None:
                raise Invalid("A message needs a p tag with the hex key of a peer or its agent.")
            enclosed = envelope.parse(draft.content)
            kind = enclosed.kind if enclosed else "chat"
            until = int(time.time()) + envelope.DEFAULT_TTL_SECONDS
            message_id = self._sent.put(tx, rumor, recipient, kind, until)
            return msgspec.structs.asdict(rumor) | {"id": message_id}
        if draft.kind not in PUBLISHED_KINDS:
            raise Forbidden(
                f"Kind {draft.kind} is not signed from a pod. Use kind 14 for mail, or 1, 7, 1111, "
                "30023 or 38000 to 38199."
            )
        event = sign(core.signers.of(owner), *fields)
        core.jobs.put(tx, Publish(event))
        return msgspec.structs.asdict(event)


def _entry(document: Document) -> dict[str, Any]:
    """What is not a JSON object is kept whole, inside the report of its failure."""
    text = document.body.decode("utf-8-sig", "replace")
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError):
        return {"original": text}


def _malformed(error: Exception) -> str:
    return f'Write {{"status": "pending", "event": {{"kind", "tags", "content"}}}}: {error}.'
