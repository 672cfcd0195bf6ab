"""Admission of Intents. One transaction holds the record, its effects and the Receipt."""

import time
from hashlib import sha256
from typing import Any

import msgspec
from apsw import Connection
from msgspec.structs import replace

from agentbox.api import work_records as said
from agentbox.api import work_view as api
from agentbox.api.work import PostTask, SubmitResult
from agentbox.api.work_records import Artifact
from agentbox.api.work_view import Receipt, SubmitIntent
from agentbox.core.core import Core, Part
from agentbox.core.workspaces import side_workspace
from agentbox.errors import AgentboxError, Conflict, Invalid, TooLarge
from agentbox.storage.database import Transaction
from agentbox.work.actions import Acts
from agentbox.work.artifacts import readers
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.automation.worker import Shifts
from agentbox.work.checkout.sandboxed import Bench
from agentbox.work.model.records import Record
from agentbox.work.model.state import first
from agentbox.work.names import tidy
from agentbox.work.operations.views import ACTS, Terms, Thing, terms_of
from agentbox.work.store import pending_steps, queries
from agentbox.work.store.writer import Log, undone_if_refused

_OUTCOMES: dict[str, said.Outcome] = {
    "complete": "completed",
    "decline": "declined",
    "give_up": "unresolved",
}


class Intents(Part):
    def __init__(
        self, core: Core, log: Log, acts: Acts, artifacts: Artifacts, bench: Bench, shifts: Shifts
    ) -> None:
        self._core, self._log, self._acts = core, log, acts
        self._artifacts, self._bench, self._shifts = artifacts, bench, shifts

    @SubmitIntent.handler
    async def _submit(self, caller: str, intent: SubmitIntent, *, derived: bool = False) -> Receipt:
        if len(intent.text.encode()) > api.MAX_INTENT_BYTES:
            raise TooLarge(
                f"An Intent's text may hold {api.MAX_INTENT_BYTES} bytes. Attach the rest."
            )
        fault = await self._artifacts.fault_in(caller, intent.artifacts)
        return await self._core.db.write(lambda tx: self._admit(tx, caller, intent, fault, derived))

    @api.ActOnView.handler
    async def _act(self, caller: str, call: api.ActOnView) -> Receipt:
        """For a model, the box plays the client library: it adds the key, digests and fence."""
        db, key = self._core.db.reader, f"act:{_digest(call)}"
        if stored := _stored(db, caller, key):
            return stored
        terms, invoice = terms_of(db, caller, call.view), None
        artifacts = [
            replace(await self._artifacts.put(text.encode(), caller), name=name)
            for name, text in (call.attach.items() if terms else ())
        ]
        if terms and terms.task and call.act == "complete":
            task = queries.find_story(db, terms.task).task
            artifacts += filter(None, [await self._patch(caller, task)])
            invoice = await self._shifts.invoice(caller, task)
        intent = SubmitIntent(
            *(key, call.view, terms.fence if terms else 0, call.act, call.text, call.handles),
            *(tuple(artifacts), call.estimate_seconds, invoice),
        )
        return await self._submit(caller, intent, derived=True)

    async def _patch(self, caller: str, task: Record[said.Task]) -> Artifact | None:
        """From the workspace that was made for the task, or from the agent's own project."""
        core = self._core
        folder = core.workspace(caller)
        is_project = not folder.is_relative_to(core.home.workspaces.resolve())
        if self._shifts.tasks.get(side_workspace.get()) == task.id:
            since = 0
        elif is_project and first(task.body.artifacts, "snapshot"):
            since = queries.arrival(core.db.reader, task.id)
        else:
            return None
        readers.require_in_task(core.db.reader, task.id, task.body.artifacts)
        return await self._bench.patch(task.body, folder, caller, since=since)

    def _admit(
        self, tx: Transaction, caller: str, intent: SubmitIntent, fault: str | None, derived: bool
    ) -> Receipt:
        key, digest = intent.key, _digest(replace(intent, key=""))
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
                receipt.record, receipt.task = record.id, record.task
                tx.execute("DELETE FROM work_views WHERE id = ?", (intent.view,))
                pending_steps.release(tx, terms.handling or 0, terms.fence)
        except AgentboxError as error:
            receipt.outcome, receipt.reason = "rejected", str(error)
            if derived:  # A model cannot choose a new key, and must be able to try again.
                receipt.key = f"{key}:{digest[:16]}"
        row = (caller, receipt.key, msgspec.json.encode(receipt))
        tx.execute("INSERT OR IGNORE INTO work_receipts VALUES (?, ?, ?)", row)
        return receipt

    def _perform(
        self, tx: Transaction, key: str, intent: SubmitIntent, terms: Terms
    ) -> Record[Any]:
        acts, text = self._acts, intent.text
        match intent.act:
            case "post":
                return self._post(tx, key, intent, terms)
            case "take":
                story = queries.find_story(tx, _one(intent, terms, "task"))
                return acts.assign(tx, key, story, key, taken_as=self._core.agent_name(key) or "")
            case "publish" | "supersede" | "retract":
                return self._refer(tx, key, intent, terms)
        story = queries.find_story(tx, task := terms.task or "")
        match intent.act:
            case "bid":
                bid = said.Bid(task=task, approach=text, estimate_seconds=intent.estimate_seconds)
                return acts.bid(tx, key, story, bid)
            case "assign":
                chosen = story.get(_one(intent, terms, "bid"), said.Bid)
                return acts.assign(tx, key, story, chosen.signer, bid=chosen.id)
            case "note":
                return acts.note(tx, key, story, text, intent.artifacts)
            case "accept" | "rework" | "cancel" | "close":
                return acts.decide(tx, key, story, intent.act, text)
        result = SubmitResult(task, _OUTCOMES[intent.act], text, intent.artifacts, intent.invoice)
        return acts.result(tx, key, story, result)

    def _post(self, tx: Transaction, key: str, intent: SubmitIntent, terms: Terms) -> Record[Any]:
        title, _, description = intent.text.strip().partition("\n")
        order = PostTask(
            title,
            description.strip(),
            space=terms.space,
            artifacts=intent.artifacts,
            workers=tuple(_all(intent, terms, "peer")),
        )
        task = self._acts.post(tx, key, order)
        if terms.task and queries.find_story(tx, terms.task).task.body.space == terms.space:
            self._acts.link(tx, key, queries.find_story(tx, task.id), "discovered-from", terms.task)
        return task

    def _refer(self, tx: Transaction, key: str, intent: SubmitIntent, terms: Terms) -> Record[Any]:
        """Compare and swap: the head must still be the one that the View showed."""
        is_new = intent.act == "publish"
        seen = None if is_new else queries.find_record(tx, _one(intent, terms, "reference"))
        name = seen.body.name if seen else tidy(intent.text, "Reference")
        head = queries.head(tx, said.Reference, f"{terms.space}/{name}")
        if (head if head and head.body.artifacts else None) != seen:
            cause = "is taken" if is_new else "has changed since this View"
            raise Conflict(f"The Reference {name} {cause}. Take a new View.")
        if len(intent.artifacts) != (intent.act != "retract"):
            raise Invalid(f"`{intent.act}` needs {ACTS[intent.act][1]}.")
        body = said.Reference(
            space=terms.space,
            name=name,
            version=head.body.version + 1 if head else 1,
            previous=head.id if head else None,
            artifacts=intent.artifacts,
        )
        return self._log.write(tx, key, body)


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
