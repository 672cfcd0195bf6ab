"""Admission of Intents. One transaction holds the record, its effects and the Receipt."""

import time
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import msgspec
from apsw import Connection
from msgspec.structs import replace

from agentbox.api import work_records as wire
from agentbox.api import work_view as api
from agentbox.api.work import PostTask, SubmitResult
from agentbox.api.work_records import Artifact
from agentbox.api.work_view import Receipt, SubmitIntent
from agentbox.errors import AgentboxError, Conflict, Invalid, TooLarge
from agentbox.storage.database import Transaction
from agentbox.work.actions import Actions
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.automation.worker import Worker
from agentbox.work.checkout.sandboxed import Checkouts
from agentbox.work.model.records import Record
from agentbox.work.model.state import TaskState, first
from agentbox.work.names import checked_name
from agentbox.work.operations.views import ACTS, Terms, Thing, terms_of
from agentbox.work.part import WorkPart
from agentbox.work.store import pending_steps, queries
from agentbox.work.store.writer import undone_if_refused

_OUTCOMES: dict[str, wire.Outcome] = {
    "complete": "completed",
    "decline": "declined",
    "give_up": "unresolved",
}


@dataclass
class Intents(WorkPart):
    actions: Actions
    artifacts: Artifacts
    checkouts: Checkouts
    worker: Worker

    @SubmitIntent.handler
    async def _submit(self, caller: str, intent: SubmitIntent, *, derived: bool = False) -> Receipt:
        if len(intent.text.encode()) > api.MAX_INTENT_BYTES:
            raise TooLarge(
                f"An Intent's text may hold {api.MAX_INTENT_BYTES} bytes. Attach the rest."
            )
        fault = await self.artifacts.fault_in(caller, intent.artifacts)
        return await self.core.db.write(lambda tx: self._admit(tx, caller, intent, fault, derived))

    @api.ActOnView.handler
    async def _act(self, caller: str, call: api.ActOnView, workspace: str) -> Receipt:
        """For a model, the box plays the client library: it adds the key, digests and fence."""
        db = self.core.db.reader
        key = f"act:{_digest(call)}"
        if stored := _stored(db, caller, key):
            return stored
        terms = terms_of(db, caller, call.view)
        invoice = None
        artifacts = [
            replace(await self.artifacts.put(text.encode(), caller), name=name)
            for name, text in (call.attach.items() if terms else ())
        ]
        if terms and terms.task and call.act == "complete":
            state = queries.find_state(db, terms.task)
            artifacts += filter(None, [await self._patch(caller, state, workspace)])
            invoice = await self.worker.invoice(caller, state.task)
        fence = terms.fence if terms else 0
        intent = SubmitIntent(
            key,
            call.view,
            fence,
            call.act,
            call.text,
            call.handles,
            tuple(artifacts),
            call.estimate_seconds,
            invoice,
        )
        return await self._submit(caller, intent, derived=True)

    async def _patch(self, caller: str, state: TaskState, workspace: str) -> Artifact | None:
        """From the workspace that was made for the task, or from the agent's own project."""
        core = self.core
        task = state.task
        folder = core.workspace(caller, workspace)
        is_project = not folder.is_relative_to(core.home.workspaces.resolve())
        if self.worker.tasks.get(workspace) == task.id:
            since = 0
        elif is_project and first(task.body.artifacts, "snapshot"):
            since = queries.arrival(core.db.reader, task.id)
        else:
            return None
        return await self.checkouts.patch(state, folder, caller, since=since)

    def _admit(
        self, tx: Transaction, caller: str, intent: SubmitIntent, fault: str | None, derived: bool
    ) -> Receipt:
        key = intent.key
        digest = _digest(replace(intent, key=""))
        if stored := _stored(tx, caller, key):
            if stored.digest != digest:
                raise Conflict("That key was used for another Intent. Give each Intent its own.")
            return stored
        receipt = Receipt(key=key, digest=digest, outcome="accepted", effect=ACTS[intent.act][0])
        try:
            with undone_if_refused(tx):
                terms = _usable(tx, caller, intent)
                if fault:
                    raise Invalid(fault)
                record = self._perform(tx, caller, intent, terms)
                receipt.record = record.id
                receipt.task = record.task
                tx.execute("DELETE FROM work_views WHERE id = ?", (intent.view,))
                pending_steps.release(tx, terms.handling or 0, terms.fence)
        except AgentboxError as error:
            receipt.outcome = "rejected"
            receipt.reason = str(error)
            if derived:  # A model cannot choose a new key, and must be able to try again.
                receipt.key = f"{key}:{digest[:16]}"
        row = (caller, receipt.key, msgspec.json.encode(receipt))
        keep = "INSERT OR IGNORE INTO work_receipts (participant, key, receipt) VALUES (?, ?, ?)"
        tx.execute(keep, row)
        return receipt

    def _perform(
        self, tx: Transaction, key: str, intent: SubmitIntent, terms: Terms
    ) -> Record[Any]:
        text = intent.text
        match intent.act:
            case "post":
                return self._post(tx, key, intent, terms)
            case "take":
                state = queries.find_state(tx, _one(intent, terms, "task"))
                return self.actions.assign(
                    tx, key, state, key, taken_as=self.core.agent_name(key) or ""
                )
            case "publish" | "supersede" | "retract":
                return self._refer(tx, key, intent, terms)
        task = terms.task or ""
        state = queries.find_state(tx, task)
        match intent.act:
            case "bid":
                bid = wire.Bid(task=task, approach=text, estimate_seconds=intent.estimate_seconds)
                return self.actions.bid(tx, key, state, bid)
            case "assign":
                chosen = state.get(_one(intent, terms, "bid"), wire.Bid)
                return self.actions.assign(tx, key, state, chosen.signer, bid=chosen.id)
            case "note":
                return self.actions.note(tx, key, state, text, intent.artifacts)
            case "accept" | "rework" | "cancel" | "close":
                return self.actions.decide(tx, key, state, intent.act, text)
        result = SubmitResult(task, _OUTCOMES[intent.act], text, intent.artifacts, intent.invoice)
        return self.actions.result(tx, key, state, result)

    def _post(self, tx: Transaction, key: str, intent: SubmitIntent, terms: Terms) -> Record[Any]:
        title, _, description = intent.text.strip().partition("\n")
        order = PostTask(
            title,
            description.strip(),
            space=terms.space,
            artifacts=intent.artifacts,
            workers=tuple(_all(intent, terms, "peer")),
        )
        task = self.actions.post(tx, key, order)
        if terms.task and queries.find_record(tx, terms.task).body.space == terms.space:
            self.actions.link(
                tx, key, queries.find_state(tx, task.id), "discovered-from", terms.task
            )
        return task

    def _refer(self, tx: Transaction, key: str, intent: SubmitIntent, terms: Terms) -> Record[Any]:
        """Compare and swap: the head must still be the one that the View showed."""
        is_new = intent.act == "publish"
        seen = None if is_new else queries.find_record(tx, _one(intent, terms, "reference"))
        name = seen.body.name if seen else checked_name(intent.text, "Reference")
        head = queries.head(tx, wire.Reference, f"{terms.space}/{name}")
        if (head if head and head.body.artifacts else None) != seen:
            cause = "is taken" if is_new else "has changed since this View"
            raise Conflict(f"The Reference {name} {cause}. Take a new View.")
        if len(intent.artifacts) != (intent.act != "retract"):
            raise Invalid(f"`{intent.act}` needs {ACTS[intent.act][1]}.")
        body = wire.Reference(
            space=terms.space,
            name=name,
            version=head.body.version + 1 if head else 1,
            previous=head.id if head else None,
            artifacts=intent.artifacts,
        )
        return self.log.write(tx, key, body)


def _usable(db: Connection, caller: str, intent: SubmitIntent) -> Terms:
    if (terms := terms_of(db, caller, intent.view)) is None:
        raise Conflict("That View is spent or unknown. Take a new one.")
    if intent.act not in terms.allowed:
        raise Invalid(f"That View allows only: {', '.join(terms.allowed)}.")
    if not set(intent.handles) <= terms.handles.keys():
        raise Invalid("A handle is not from that View. Handles last for one View only.")
    if intent.fence != terms.fence:
        raise Conflict("The fence is not that View's.")
    if terms.handling is not None:
        handling = pending_steps.find(db, terms.handling)
        if handling is None or handling.fence != terms.fence:
            raise Conflict("The fence is stale: the task has moved on, or a later View holds it.")
        if handling.leased_until <= time.time():
            raise Conflict("The lease has run out. Take a new View.")
    return terms


def _all(intent: SubmitIntent, terms: Terms, thing: Thing) -> list[str]:
    return [name for kind, name in map(terms.handles.__getitem__, intent.handles) if kind == thing]


def _one(intent: SubmitIntent, terms: Terms, thing: Thing) -> str:
    if len(named := _all(intent, terms, thing)) != 1:
        raise Invalid(f"`{intent.act}` needs {ACTS[intent.act][1]}.")
    return named[0]


def _stored(db: Connection, caller: str, key: str) -> Receipt | None:
    query = "SELECT receipt FROM work_receipts WHERE (participant, key) = (?, ?)"
    found = db.execute(query, (caller, key)).get
    return replace(msgspec.json.decode(found, type=Receipt), replayed=True) if found else None


def _digest(request: msgspec.Struct) -> str:
    return sha256(msgspec.json.encode(request, order="sorted")).hexdigest()
