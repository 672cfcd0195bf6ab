"""Views: one participant's next move, in a bounded form that is safe to show a model."""

import secrets
import time
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Literal

import msgspec
from apsw import Connection
from msgspec import Struct

from agentbox.api import work_records as wire
from agentbox.api import work_view as api
from agentbox.api.work_view import Act, Allowed, Item
from agentbox.errors import NotFound
from agentbox.storage.database import Transaction
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.automation.worker import Worker
from agentbox.work.model import describe
from agentbox.work.model.records import short
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import pending_steps, queries, task_index
from agentbox.work.store.pending_steps import COUNTED_UP_TO, Handling

KEPT_VIEWS = 64
"""For each participant."""
SHOWN = 8
SHOWN_EVIDENCE = 16
PAGE_BYTES = 16_000

Thing = Literal["task", "record", "bid", "artifact", "reference", "peer"]
ACTS: dict[Act, tuple[api.Effect, str]] = {
    "post": ("handling.create", "text: a title, then a description. A peer's handle offers it."),
    "take": ("handling.create", "the handle of a ready task"),
    "bid": ("handling.advance", "text: your approach. Optionally estimate_seconds."),
    "assign": ("handling.advance", "the handle of a bid"),
    "note": ("handling.advance", "text: your progress"),
    "complete": ("handling.resolve.completed", "an artifact: changed files, or an attachment"),
    "decline": ("handling.resolve.declined", "text: why"),
    "give_up": ("handling.resolve.unresolved", "text: what stopped you"),
    "accept": ("handling.resolve.completed", "nothing"),
    "rework": ("handling.advance", "text: what must change"),
    "cancel": ("handling.resolve.declined", "text: why"),
    "close": ("handling.resolve.unresolved", "text: why. It ends the task unverified."),
    "publish": ("reference.publish", "text: a new name, and one artifact"),
    "supersede": ("reference.supersede", "a Reference's handle, and one artifact"),
    "retract": ("reference.retract", "a Reference's handle"),
}


class Terms(Struct):
    """What the box remembers of a View."""

    space: str
    task: str | None = None
    handling: int | None = None
    fence: int = 0
    allowed: list[Act] = []
    handles: dict[str, tuple[Thing, str]] = {}

    def item(self, thing: Thing, name: str, facts: dict[str, Any], /, **untrusted: str) -> Item:
        handle = secrets.token_hex(4)
        self.handles[handle] = thing, name
        return Item(handle, facts, {field: text for field, text in untrusted.items() if text})


def terms_of(db: Connection, key: str, view: str) -> Terms | None:
    found = db.execute(
        "SELECT terms FROM work_views WHERE id = ? AND +participant = ?", (view, key)
    ).get
    return msgspec.json.decode(found, type=Terms) if found else None


@dataclass
class Views(WorkPart):
    artifacts: Artifacts
    worker: Worker

    @api.TakeView.handler
    async def _take(self, caller: str, wanted: api.TakeView, workspace: str) -> api.View:
        typed = wanted.task or self.worker.tasks.get(workspace)
        return await self.core.db.write(lambda tx: self._view(tx, caller, typed, wanted.space))

    def _view(self, tx: Transaction, key: str, typed: str | None, space: str | None) -> api.View:
        state = self.access.readable_task(tx, key, typed) if typed else None
        until = int(time.time()) + api.LEASE_SECONDS
        handling = pending_steps.lease(tx, key, state.task.id if state else None, until)
        state = state or (queries.find_state(tx, handling.task) if handling else None)
        shared = state and not space and self.access.can_read(tx, key, state.task.body.space)
        terms = Terms(
            state.task.body.space if state and shared else self.names.space(tx, key, space)
        )
        view = api.View(
            id=secrets.token_hex(8),
            space=self.names.space_name(terms.space),
            current=self._current(tx, terms, handling, state) if handling and state else None,
            evidence=self._evidence(tx, terms, state) if state else [],
            ready=self._ready(tx, terms, state),
            references=self._references(tx, terms),
            peers=self._peers(tx, terms, key),
            others=max(0, pending_steps.count(tx, key) - bool(handling)),
            allowed=[],
            trimmed=[],
        )
        terms.allowed = [*(_acts(key, handling, state) if handling and state else ()), "post"]
        terms.allowed += ["take"] if view.ready else []
        terms.allowed += ["publish", "supersede", "retract"] if view.references else ["publish"]
        view.allowed = [Allowed(act, *ACTS[act]) for act in terms.allowed]
        _trim(view)
        row = (key, view.id, msgspec.json.encode(terms))
        tx.execute("INSERT INTO work_views (participant, id, terms) VALUES (?, ?, ?)", row)
        tx.execute(
            "DELETE FROM work_views WHERE seq IN (SELECT seq FROM work_views "
            "WHERE participant = ? ORDER BY seq DESC LIMIT -1 OFFSET ?)",
            (key, KEPT_VIEWS),
        )
        return view

    def _current(
        self, db: Connection, terms: Terms, handling: Handling, state: TaskState
    ) -> api.Current:
        task = state.body
        terms.task = handling.task
        terms.handling = handling.seq
        terms.fence = handling.fence
        facts = {
            "id": short(handling.task),
            "status": state.status,
            "requester": self.names.of(db, state.task.signer),
            "domain": task.domain,
            "risk": task.risk,
            "priority": task.priority,
            "attempt": f"{len(state.attempts)} of {task.policy.attempts}",
            "checks": [check.name for check in task.policy.checks],
            "reward_sats": task.reward_sats,
        }
        words = {"title": task.title, "description": task.description}
        words["protected"] = " ".join(task.protected)
        item = terms.item("record", handling.task, facts, **words)
        return api.Current(
            move=handling.move, fence=handling.fence, lease_ends_at=handling.leased_until, task=item
        )

    def _evidence(self, db: Connection, terms: Terms, state: TaskState) -> list[Item]:
        """Newest first."""
        name = partial(self.names.of, db)
        items = []
        for record in islice(reversed(state.counted.values()), SHOWN_EVIDENCE + 1):
            facts = {"kind": record.noun, "signer": name(record.signer)}
            fields = ("outcome", "check", "verdict", "ruling", "assessment")
            facts |= {f: getattr(record.body, f) for f in fields if hasattr(record.body, f)}
            thing: Thing = "bid" if isinstance(record.body, wire.Bid) else "record"
            text = describe.step(record, name, state).text
            items.append(terms.item(thing, record.id, facts, text=text))
            for one in record.body.files():
                about = {"kind": "artifact", "role": one.role, "bytes": one.size}
                items.append(terms.item("artifact", one.sha256, about, name=one.name))
        return items

    def _ready(self, db: Connection, terms: Terms, state: TaskState | None) -> list[Item]:
        found = task_index.ready(db, SHOWN + 1, space=terms.space)
        if state and not terms.task and (named := task_index.summary(db, state.task.id)).ready:
            found = [named]
        return [
            terms.item("task", t.id, {"id": short(t.id), "priority": t.priority}, title=t.title)
            for t in found
            if t.id != terms.task
        ]

    def _references(self, db: Connection, terms: Terms) -> list[Item]:
        """The latest to change come first."""
        found = queries.select(
            db,
            "JOIN work_heads h ON id = record WHERE h.kind = ?1 AND name > ?2 || '/' "
            "AND name < ?2 || '0' AND instr(event, '[\"x\",') ORDER BY seq DESC LIMIT ?3",
            *(wire.Reference.kind, terms.space, SHOWN + 1),
        )
        items = []
        for one in found:
            facts = {"author": self.names.of(db, one.signer), "version": one.body.version}
            items.append(terms.item("reference", one.id, facts, name=one.body.name))
        return items

    def _peers(self, db: Connection, terms: Terms, key: str) -> list[Item]:
        space = queries.head(db, wire.Space, terms.space)
        workers = (space and space.body.policy.workers) or self.core.agents().values()
        others = [worker for worker in workers if worker != key][: SHOWN + 1]
        return [terms.item("peer", k, {"name": self.names.of(db, k)}) for k in others]

    @api.ReadArtifact.handler
    async def _read(self, caller: str, wanted: api.ReadArtifact) -> str:
        db = self.core.db.reader
        terms = terms_of(db, caller, wanted.view)
        thing, name = (terms.handles if terms else {}).get(wanted.handle, ("peer", ""))
        if thing == "peer":
            raise NotFound("That View is spent, or has nothing to read under that handle.")
        if thing == "reference":
            thing, name = "artifact", queries.find_record(db, name).body.artifacts[0].sha256
        if thing == "artifact":
            data = await self.artifacts.read_as(caller, name)
        else:
            record = queries.find_record(db, name)
            data = record.event.content.encode()
            if record.task == record.id:
                data = msgspec.json.encode(queries.find_state(db, name).body)
        start, end = (_boundary(data, at) for at in (wanted.offset, wanted.offset + PAGE_BYTES))
        more = f"\n[{len(data) - end} bytes follow, from offset {end}]" if end < len(data) else ""
        return data[start:end].decode(errors="replace") + more

    @api.CountMoves.handler
    async def _count(self, caller: str, wanted: api.CountMoves) -> api.Waiting:
        db = self.core.db.reader
        space = self.names.space(db, caller, wanted.space)
        ready = task_index.ready(db, COUNTED_UP_TO, space=space)
        return api.Waiting(pending_steps.count(db, caller), len(ready))


def _boundary(data: bytes, at: int) -> int:
    """The start of the UTF-8 character at an offset."""
    starts = (i for i in range(at, max(at - 4, 0), -1) if i >= len(data) or data[i] >> 6 != 2)
    return next(starts, at)


def _acts(key: str, handling: Handling, state: TaskState) -> tuple[Act, ...]:
    match handling.move:
        case "bid":
            return "bid", "decline"
        case "assign":
            return ("assign",)
        case "work":
            may_close = state.is_informal or key in state.deciders
            return "note", "complete", "decline", "give_up", *(["close"] if may_close else ())
    acceptable = state.live and state.facts.completed and not state.policy.checks
    return (
        *(["accept"] if acceptable and not state.policy.human_approval else ()),
        *(["rework"] if state.live else ()),
        *("cancel", "close"),
    )


def _trim(view: api.View) -> None:
    """Cut the View down to its limits, and say what went."""

    def note(what: str) -> None:
        if what not in view.trimmed:
            view.trimmed.append(what)

    lists = {"peers": view.peers, "references": view.references, "ready": view.ready}
    lists |= {"evidence": view.evidence}
    for name, items in lists.items():
        if len(items) > (most := SHOWN_EVIDENCE if name == "evidence" else SHOWN):
            del items[most:]
            note(f"more {name}")
    words = view.current.task.untrusted if view.current else {}
    while len(msgspec.json.encode(view)) > api.MAX_VIEW_BYTES:
        parts: dict[str, Any] = {**lists, **words}
        name = max(parts, key=lambda part: len(msgspec.json.encode(parts[part])))
        if name in lists:
            lists[name].pop()
            note(f"more {name}")
        else:
            words[name] = words[name][: len(words[name]) * 3 // 4]
            note(f"the end of the {name}; read the task's handle for all of it")
