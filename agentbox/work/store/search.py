"""Finding tasks by their words, with a count for each status."""

import re
from typing import get_args

import msgspec
from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.api.work import TaskSummary
from agentbox.api.work_board import TaskPage
from agentbox.errors import Invalid
from agentbox.storage.database import Transaction
from agentbox.storage.terms import stems, stems_of
from agentbox.words import telling_words
from agentbox.work.model.state import TaskState

STATUSES: tuple[wire.Status, ...] = get_args(wire.Status)
_START_OF_AN_ID = re.compile("[0-9a-f]{4,64}")
_decode = msgspec.json.Decoder(TaskSummary).decode


def index(tx: Transaction, seq: int, state: TaskState) -> None:
    terms = " ".join(stems(f"{state.body.title} {state.body.description}"))
    tx.execute("INSERT OR REPLACE INTO work_search (rowid, terms) VALUES (?, ?)", (seq, terms))


def statuses_in(typed: str) -> list[wire.Status]:
    named = set(typed.lower().replace(",", " ").split())
    if unknown := sorted(named - set(STATUSES)):
        raise Invalid(f"{unknown[0]!r:.40} is no status. Use {', '.join(STATUSES)}.")
    return [status for status in STATUSES if status in named]


def page(
    db: Connection,
    query: str,
    limit: int,
    *,
    space: str | None,
    statuses: list[wire.Status],
    before: str | None,
) -> TaskPage:
    given = {"space": space, "before": before, "limit": limit + 1}
    conditions = ["space = :space" if space else "1"]
    if query := query.strip().lower():
        given |= {"words": _all_of(query), "id": query}
        conditions.append(_matching(query))
    counting = f"SELECT status, count(*) FROM work_tasks WHERE {' AND '.join(conditions)}"
    counts = dict.fromkeys(STATUSES, 0) | dict(db.execute(f"{counting} GROUP BY status", given))

    if statuses:
        conditions.append(f"status IN ({', '.join(map(repr, statuses))})")
    if before:
        conditions.append("seq < (SELECT seq FROM work_tasks WHERE id = :before)")
    listing = f"SELECT summary FROM work_tasks WHERE {' AND '.join(conditions)}"
    rows = db.execute(f"{listing} ORDER BY seq DESC LIMIT :limit", given)
    found = [_decode(summary) for (summary,) in rows]
    return TaskPage(
        tasks=found[:limit],
        total=sum(counts[status] for status in statuses or STATUSES),
        counts=counts,
        next=found[limit - 1].id if found[limit:] else None,
    )


def _matching(query: str) -> str:
    found = "SELECT rowid FROM work_search WHERE work_search MATCH :words"
    if _START_OF_AN_ID.fullmatch(query):
        found += " UNION SELECT seq FROM work_tasks WHERE id >= :id AND id < :id || 'g'"
    return f"seq IN ({found})"


def _all_of(query: str) -> str:
    """Each word, whole or as the start of a longer one. Words hold no quotation mark."""
    wanted = (f'("{word}"* OR "{stems_of([word])[0]}"*)' for word in telling_words(query))
    return " AND ".join(wanted) or '""'
