"""What a trigger is, and the tables of triggers and of their runs' inputs."""

import time
from typing import Literal

import msgspec
from apsw import Connection
from msgspec import Struct

from agentbox.api.triggers import LastRun
from agentbox.core.authentication import token_id
from agentbox.identity.rights import Terms
from agentbox.storage.database import Transaction
from agentbox.triggers.schedule import Cron, Schedule, Timetable

REMEMBER_INPUTS_SECONDS = 7 * 86400
"""For delivery ids, and for inputs whose run failed. GitHub can deliver again for three days."""

InputState = Literal["waiting", "running", "failed", "done"]

EARLIER_RUNS = 9


class Webhook(Struct, frozen=True, tag=True):
    token: str
    """The secret in its URL."""
    signing_secret: str | None = None


class PodPath(Struct, frozen=True, tag=True):
    path: str
    """In the operator's pod. It covers a document or a container of that name."""
    since: int
    """The last entry of the activity log before the trigger was made."""


Cause = Schedule | Webhook | PodPath


class Run(Struct, frozen=True):
    turn: str
    at: int
    late: str


class Trigger(Struct, kw_only=True, omit_defaults=True):
    id: int = 0
    agent: str
    sender: str
    """The key of whoever asked for it."""
    party: str
    """Whose conversation its answers join: the operator's key, or a caller's."""
    sources: Terms
    by_agent: bool = False
    text: str
    plain: bool = False
    cause: Cause
    times: Timetable = Timetable()
    """For a pod path, `next_at` is when its burst of changes counts as over."""
    operators_zone: str | None = None
    """The zone in which `times` was worked out, if it follows the operator's."""
    paused: str = ""
    """Why, if it is."""
    failures: int = 0
    """In a row."""
    asked_to_run: bool = False
    running: Run | None = None
    last_run: LastRun | None = None
    earlier_runs: tuple[LastRun, ...] = ()
    last_said: str = ""
    hops: int = 0
    """How many agents' runs, each woken by the last one's writes, led to its latest changes."""
    ended_seq: int = -1
    """The last entry of the activity log when its last run ended."""

    def note(self, run: LastRun) -> None:
        if self.last_run:
            self.earlier_runs = (self.last_run, *self.earlier_runs)[:EARLIER_RUNS]
        self.last_run = run

    @property
    def involves_agent(self) -> bool:
        """Pausing an agent stops all that it does and has set going, but no person's reminder."""
        return self.by_agent or not self.plain


_decode = msgspec.json.Decoder(Trigger).decode


def save(tx: Transaction, trigger: Trigger) -> None:
    """A new one gets its id."""
    cause = trigger.cause
    if not trigger.id:
        trigger.id = tx.execute(
            "INSERT INTO triggers (agent, party, by_agent, webhook, pod_path, record) "
            "VALUES (?, ?, ?, ?, ?, x'') RETURNING id",
            (
                *(trigger.agent, trigger.party, trigger.by_agent),
                token_id(cause.token) if isinstance(cause, Webhook) else None,
                cause.path if isinstance(cause, PodPath) else None,
            ),
        ).get
    zone = trigger.operators_zone if isinstance(cause, Cron) else None
    tx.execute(
        "UPDATE triggers SET planned_at = ?, operators_zone = ?, record = ? WHERE id = ?",
        (trigger.times.planned_at, zone, msgspec.json.encode(trigger), trigger.id),
    )


def delete(tx: Transaction, trigger: Trigger) -> None:
    tx.execute("DELETE FROM triggers WHERE id = ?", (trigger.id,))


def by_id(db: Connection, trigger_id: int) -> Trigger | None:
    return next(iter(_select(db, "id = ?", trigger_id)), None)


def by_token(db: Connection, token: str) -> Trigger | None:
    return next(iter(_select(db, "webhook = ?", token_id(token))), None)


def page(
    db: Connection, *, agent: str | None, party: str | None = None, after: int = 0, limit: int = -1
) -> list[Trigger]:
    which = "agent = coalesce(?, agent) AND party = coalesce(?, party) AND id > ?"
    return _select(db, f"{which} ORDER BY id LIMIT ?", agent, party, after, limit)


def on_pod_paths(db: Connection) -> list[Trigger]:
    return _select(db, "pod_path IS NOT NULL")


def any_on_a_pod_path(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM triggers WHERE pod_path IS NOT NULL LIMIT 1").get)


def planned_after(db: Connection, now: float) -> list[Trigger]:
    return _select(db, "planned_at > ?", now)


def follows_a_zone(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM triggers WHERE operators_zone > '' LIMIT 1").get)


def planned_outside(db: Connection, zone: str) -> list[Trigger]:
    return _select(db, "operators_zone < ?1 OR operators_zone > ?1", zone)


def count_made_by_agent(db: Connection, agent: str, party: str) -> int:
    count = "SELECT count(*) FROM triggers WHERE (agent, party, by_agent) = (?, ?, 1)"
    return int(db.execute(count, (agent, party)).get)


def _select(db: Connection, clauses: str, *bindings: str | float | None) -> list[Trigger]:
    rows = db.execute(f"SELECT record FROM triggers WHERE {clauses}", bindings)
    return [_decode(record) for (record,) in rows]


def put_input(tx: Transaction, trigger: Trigger, key: str | None, text: str) -> None:
    """In place of any with the same key."""
    tx.execute(
        "INSERT OR REPLACE INTO trigger_inputs (trigger, key, state, at, text) "
        "VALUES (?, ?, 'waiting', ?, ?)",
        (trigger.id, key, int(time.time()), text),
    )


def has_input(db: Connection, trigger: Trigger, key: str) -> bool:
    found = "SELECT 1 FROM trigger_inputs WHERE (trigger, key) = (?, ?)"
    return bool(db.execute(found, (trigger.id, key)).get)


def count_inputs(db: Connection, trigger: Trigger, state: InputState, most: int = -1) -> int:
    count = "SELECT count(*) FROM (SELECT 1 FROM trigger_inputs WHERE (trigger, state) = (?, ?)"
    return int(db.execute(f"{count} LIMIT ?)", (trigger.id, state, most)).get)


def take_inputs(tx: Transaction, trigger: Trigger, most: int = -1) -> list[str]:
    """Mark the oldest that wait as running, and give their texts."""
    rows = tx.execute(
        "UPDATE trigger_inputs SET state = 'running' WHERE id IN (SELECT id FROM trigger_inputs "
        "WHERE trigger = ? AND state = 'waiting' ORDER BY id LIMIT ?) RETURNING id, text",
        (trigger.id, most),
    )
    return [text for _, text in sorted(rows)]


def move_inputs(tx: Transaction, trigger: Trigger, old: InputState, new: InputState) -> int:
    """Gives their number. One that is done keeps only its key."""
    now = int(time.time())
    tx.execute(
        "UPDATE trigger_inputs SET state = ?1, at = ?2, text = iif(?1 = 'done', '', text) "
        "WHERE (trigger, state) = (?3, ?4)",
        (new, now, trigger.id, old),
    )
    return tx.changes()
