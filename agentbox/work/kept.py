"""What tasks keep. Their records stay, since peers and trust scores rest on them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from apsw import Connection

from agentbox.core.core import Core
from agentbox.core.kept import BATCH_ROWS, Kept, Pruning, field_of
from agentbox.core.pod_copies import CopyToPod
from agentbox.errors import Damaged
from agentbox.pod.kept import PodPruning, blobs_of
from agentbox.work.artifacts.pieces import Pieces, list_of
from agentbox.work.store.pod_copies import ARTIFACTS, RECORDS

UNUSED_UPLOAD_DAYS = 7

_IN_ARTIFACTS = f"parent = '{ARTIFACTS}'"
_SCOPES = "SELECT sha256 FROM work_artifact_scopes WHERE"
_IS_NAMED = f"sha256 IN ({_SCOPES} kind IN ('task', 'space'))"
_STILL_SENDING = "SELECT peer FROM work_candidates"
_BLOB_TO_COPY = f"coalesce({field_of('blob', 'payload')}, '')"
_IS_IDLE = f"""
    used_at < :before
    AND sha256 NOT IN ({_SCOPES} kind = 'peer' AND name IN ({_STILL_SENDING}))
    AND sha256 NOT IN (SELECT {_BLOB_TO_COPY} FROM jobs WHERE kind = '{CopyToPod.kind}')
"""
_FINAL = "('accepted', 'cancelled', 'closed')"
# A step that was set aside with no reason is done, and any other may yet be taken.
# A task starts from its blockers' results, so those are in use for as long as it is.
_TASKS_IN_USE = f"""
    WITH RECURSIVE in_use (id) AS (
        SELECT id FROM work_tasks WHERE status NOT IN {_FINAL}
        UNION SELECT task FROM work_handlings WHERE set_aside IS NOT ''
        UNION SELECT other FROM work_links JOIN in_use ON task = id
    )
    SELECT id FROM in_use
    UNION SELECT task FROM work_records WHERE task NOT NULL AND (
        arrived_at >= :before OR id IN (
            SELECT record FROM work_deliveries
            WHERE receipt IS NULL AND peer IN (SELECT operator FROM peers)))
"""
_OF_ENDED_TASKS = f"""
    (promised OR {_IS_NAMED}) AND {_IS_IDLE} AND sha256 NOT IN (
        {_SCOPES} kind = 'space' OR kind = 'task' AND name IN ({_TASKS_IN_USE}))
"""
_IS_LOOSE_PIECE = f"""
    used_at < :before AND source NOT IN ({_STILL_SENDING})
    AND (SELECT users FROM blobs WHERE blobs.sha256 = work_pieces.sha256)
      = (SELECT count(*) FROM work_pieces same WHERE same.sha256 = work_pieces.sha256)
"""
_NAMED_BLOBS = f"""
    SELECT sha256 FROM work_artifacts WHERE promised OR {_IS_NAMED}
    UNION ALL SELECT list FROM work_piece_lists
    UNION ALL SELECT sha256 FROM work_pieces JOIN blobs USING (sha256)
        GROUP BY sha256 HAVING users > count(*)
"""


def kept(core: Core, pods: PodPruning) -> list[Kept]:
    artifacts = _Artifacts(Pieces(core), pods)
    return [
        Kept(
            name="task-files",
            worth="evidence",
            holds="Tasks' snapshots, patches and logs",
            tables=("work_artifacts", "work_artifact_scopes", "work_piece_lists"),
            shares={"pod_resources": _IN_ARTIFACTS},
            blobs=f"{_NAMED_BLOBS} UNION ALL {blobs_of(_IN_ARTIFACTS)}",
            free=artifacts.free_those_of_ended_tasks,
        ),
        Kept(
            name="uploads",
            worth="working",
            holds="Pieces of snapshots, and files, that no task names",
            tables=("work_pieces", "work_dropped_lists", "work_chunks"),
            blobs="SELECT sha256 FROM work_artifacts UNION ALL SELECT sha256 FROM work_pieces "
            "UNION ALL SELECT list FROM work_dropped_lists",
            free=artifacts.free_unnamed,
            days=UNUSED_UPLOAD_DAYS,
        ),
        Kept(
            name="work-log",
            worth="evidence",
            holds="Tasks' signed records, and their copies in the pods",
            tables=(
                "work_records",
                "work_heads",
                "work_tasks",
                "work_links",
                "work_history",
                "work_stamps",
                "work_search",
                "work_handlings",
                "work_watches",
                "work_views",
                "work_receipts",
                "work_invitations",
                "work_deliveries",
                "work_candidates",
            ),
            shares={"pod_resources": f"parent = '{RECORDS}'"},
            advice="Stays, since peers and trust scores rest on it",
        ),
    ]


@dataclass
class _Artifacts:
    pieces: Pieces
    pods: PodPruning

    async def free_unnamed(self, pruning: Pruning) -> None:
        await self._free(pruning, f"NOT promised AND NOT {_IS_NAMED} AND {_IS_IDLE}")
        of_removed_peers = "peer NOT IN (SELECT operator FROM peers)"
        await pruning.rows("work_chunks", of_removed_peers)

    async def free_those_of_ended_tasks(self, pruning: Pruning) -> None:
        await self._free(pruning, _OF_ENDED_TASKS)
        staying = f"SELECT sha256 FROM work_artifacts WHERE NOT ({_OF_ENDED_TASKS})"
        is_copy = f"{_IN_ARTIFACTS} AND length(name) = 64 AND name NOT GLOB '*[^0-9a-f]*'"
        await self.pods.documents(pruning, f"{is_copy} AND name NOT IN ({staying})")

    async def _free(self, pruning: Pruning, where: str) -> None:
        dropped: list[Any] = []
        """The id and digest of each list to let go, and how many of its pieces have been."""

        def drop(tx: Connection, artifact: str) -> None:
            pruning.change(tx, "DELETE FROM work_artifact_scopes WHERE sha256 = ?", (artifact,))
            if listing := list_of(tx, artifact):
                pruning.change(tx, "DELETE FROM work_piece_lists WHERE artifact = ?", (artifact,))
                pruning.change(tx, "INSERT INTO work_dropped_lists (list) VALUES (?)", (listing,))
                dropped.append((0, listing, 0))
            else:
                pruning.release(tx, artifact)

        def release(tx: Connection, source: str, piece: str) -> None:
            pruning.release(tx, piece)

        await pruning.rows("work_artifacts", where, drop)
        if not pruning.dry_run:  # With any that a crash has left.
            query = "SELECT id, list, released FROM work_dropped_lists"
            dropped = await pruning.core.db.query(query)
        for row in dropped:
            await self._let_go(pruning, *row)
        await pruning.rows("work_pieces", _IS_LOOSE_PIECE, release)

    async def _let_go(self, pruning: Pruning, row: int, listing: str, released: int) -> None:
        """A snapshot may have too many pieces for one write."""
        try:
            held = sorted(set(await self.pieces.listed(listing, listing)))
        except Damaged:
            held = []  # Nothing says which they were, so they stay.

        def release_some(tx: Connection, start: int) -> None:
            for digest in held[start : start + BATCH_ROWS]:
                sources = tx.execute("SELECT count(*) FROM work_pieces WHERE sha256 = ?", (digest,))
                pruning.release(tx, digest, others_going=sources.get)
            note = "UPDATE work_dropped_lists SET released = ? WHERE id = ?"
            pruning.change(tx, note, (start + BATCH_ROWS, row))

        def end(tx: Connection) -> None:
            pruning.release(tx, listing)
            pruning.change(tx, "DELETE FROM work_dropped_lists WHERE id = ?", (row,))

        for start in range(released, len(held), BATCH_ROWS):
            await pruning.step(partial(release_some, start=start))
        await pruning.step(end)
