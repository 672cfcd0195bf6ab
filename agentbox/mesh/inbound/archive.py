"""Admitted mail as AS2 notifications in its recipient's pod, which has the only lasting copy."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from agentbox.api.mesh import Received
from agentbox.core.core import Core
from agentbox.core.pod_copies import CopyToPod
from agentbox.core.slots.pods import Pods
from agentbox.errors import AgentboxError, Unavailable
from agentbox.identity.did import did
from agentbox.identity.urn import event_iri
from agentbox.mesh.peers import Peers
from agentbox.mesh.protocol.envelope import Envelope
from agentbox.mesh.protocol.message import PART_TAG, PROGRESS_TAG, Mail
from agentbox.nostr.event import Event, Rumor, encode
from agentbox.storage.database import Transaction
from agentbox.times import utc

CONTEXT = ["https://www.w3.org/ns/activitystreams", "https://w3id.org/dreamlab/mesh/v1"]
INBOX = "/events/inbox/"
_COLUMNS = "seq, id, kind, sender, recipient, arrived_at, thread, name, continued"


def activity(envelope: Envelope) -> tuple[str, Any]:
    """An envelope's AS2 type and object."""
    body = {"text": envelope.body} if isinstance(envelope.body, str) else envelope.body
    match envelope.kind:
        case "chat":
            attached = {"attachment": body["attachments"]} if body.get("attachments") else {}
            return "Create", {"type": "Note", "content": body["text"], **attached}
        case "tool_invoke":
            return "Offer", {"type": "Tool", "id": body["tool"], "instrument": body.get("args")}
        case "tool_result":
            return "Add", body
        case "knowledge_link":
            return "Announce", body["subject_urn"]
        case "moderation":
            return "Block", body["target"]
        case "mesh_ping":
            return "View", body


def notification(mail: Mail, outer: Rumor) -> dict[str, Any]:
    """The outer event is the wrap, or the rumor itself for mail that never left the box."""
    envelope = mail.envelope
    plain = ("Create", {"type": "Note", "content": mail.text})
    kind, about = activity(envelope) if envelope else plain
    members = {
        "@context": CONTEXT,
        "id": event_iri(outer.id),
        "type": kind,
        "published": utc(outer.created_at),
        "actor": envelope.sender if envelope else did(mail.sender),
        "target": did(mail.recipient),
        "object": about,
        "x:envelope": envelope,
        "x:via": (envelope and envelope.via) or None,
        "x:nostrEvent": outer,
    }
    return {name: value for name, value in members.items() if value is not None}


def thread_of(mail: Mail, rumor: Rumor) -> str | None:
    """The message that this one answers. "Still working" is no answer."""
    if [PROGRESS_TAG] in rumor.tags:
        return None
    if (envelope := mail.envelope) is None:
        return rumor.value("e")
    named = envelope.body.get("in_reply_to") if isinstance(envelope.body, dict) else None
    return envelope.thread or (named if isinstance(named, str) else None)


@dataclass
class Archive:
    core: Core
    pods: Pods
    peers: Peers
    on_reply: list[Callable[[str], object]] = field(default_factory=list)
    """Each gets the id of a message that has been answered."""
    on_mail: list[Callable[[Transaction, Mail], object]] = field(default_factory=list)

    def add(self, tx: Transaction, mail: Mail, rumor: Rumor, gift: Event | None) -> None:
        outer = gift or rumor
        thread = thread_of(mail, rumor)
        text = encode(notification(mail, outer))
        self.core.jobs.put(tx, CopyToPod(mail.recipient, path_of(outer.id), text.decode()))
        continued = any(len(t) == 3 and t[0] == PART_TAG and t[1] != t[2] for t in rumor.tags)
        about = (mail.id, mail.kind, mail.sender, mail.recipient, mail.arrived_at)
        tx.execute(
            f"INSERT INTO mesh_received ({_COLUMNS}, size) VALUES (NULL{', ?' * 9})",
            (*about, thread and thread[:64], outer.id, continued, len(text)),
        )
        for hear in self.on_mail:
            hear(tx, mail)
        if thread:
            for listener in self.on_reply:
                tx.after_commit(partial(listener, thread))

    async def page(self, recipient: str | None, limit: int, after: int | None) -> list[Received]:
        """Oldest first. Mail whose notification was deleted from the pod is gone."""
        whose = "recipient = :recipient" if recipient else "1"
        onward = "seq < :seq ORDER BY seq DESC" if after is None else "seq > :seq ORDER BY seq"
        found: list[Received] = []
        seq: Any = 2**62 if after is None else after
        while rows := self.core.db.reader.execute(
            f"SELECT {_COLUMNS} FROM mesh_received WHERE {whose} AND {onward} LIMIT :most",
            {"recipient": recipient, "seq": seq, "most": limit - len(found)},
        ).fetchall():
            found += [received for row in rows if (received := await self._read(row))]
            seq = rows[-1][0]
            await asyncio.sleep(0)
        return sorted(found, key=lambda received: received.seq)

    async def reply(self, thread: str, sender: str, recipient: str) -> Received | None:
        """The first answer from the key that was asked, once all its parts are here."""
        rows = self.core.db.reader.execute(
            f"SELECT {_COLUMNS} FROM mesh_received INDEXED BY mesh_received_by_thread "
            "WHERE thread = ? AND (sender, recipient) = (?, ?) ORDER BY seq",
            (thread, sender, recipient),
        ).fetchall()
        last = next((at for at, (*_, continued) in enumerate(rows) if not continued), -1)
        parts = [part for row in rows[: last + 1] if (part := await self._read(row))]
        if len(parts) > 1:
            parts[0].text = text = "".join(part.text for part in parts)
            body = parts[0].body
            parts[0].body = body | {"text": text} if isinstance(body, dict) else text
        return next(iter(parts), None)

    async def _read(self, row: Any) -> Received | None:
        seq, mail_id, kind, sender, recipient, arrived_at, thread, name, _ = row
        path = path_of(name)
        try:
            if waiting := self.core.jobs.find(CopyToPod, f"{recipient} {path}"):
                stored = msgspec.json.decode(waiting.text)
            else:
                document = await self.pods.read(self.core.operator, recipient, path)
                stored = msgspec.json.decode(document.body)
            envelope = stored.get("x:envelope")
            body = envelope["body"] if envelope else stored["object"]["content"]
            text = stored["object"]["content"] if kind == "chat" else encode(body).decode()
        except Unavailable:
            raise
        except (AgentboxError, ValueError, LookupError, TypeError, AttributeError):
            return None  # Its owner has deleted or rewritten it.
        sender_name, recipient_name = map(self.peers.name_of, (sender, recipient))
        parties = (sender, sender_name, recipient, recipient_name)
        return Received(seq, mail_id, kind, *parties, arrived_at, thread, str(text), body, path)


def path_of(name: str) -> str:
    return f"{INBOX}{name}.json"
