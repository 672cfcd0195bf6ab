"""What the box's shared mechanisms keep, and the small parts that have nothing to free."""

from functools import partial

from apsw import Connection

from agentbox.core.core import Core
from agentbox.core.kept import BATCH_ROWS, Kept, Pruning, field_of
from agentbox.identity.grants import REMEMBER_TOKENS_SECONDS
from agentbox.identity.rights import Role
from agentbox.jobs.job import DAY_SECONDS
from agentbox.storage.database import Transaction
from agentbox.times import timestamp

SPARE = "spare"

_TOKEN_ENDED = f"coalesce({field_of('revoked_at')}, {field_of('expires_at')})"
# The last entry stays, and so does whatever a host, an events server or a trigger has yet to see.
_FIRST_TO_STAY = f"""
    SELECT min(seq) FROM (
        SELECT max(seq) AS seq FROM activity
        UNION ALL SELECT seq + 1 FROM activity_cursors
            WHERE follower != 'triggers' OR EXISTS (SELECT 1 FROM triggers WHERE pod_path NOT NULL)
        UNION ALL SELECT * FROM (
            SELECT seq FROM activity WHERE {field_of("ts", "entry")} >= ? ORDER BY seq LIMIT 1))
"""


def kept(core: Core) -> list[Kept]:
    return [
        Kept(
            name="activity",
            worth="evidence",
            holds="The activity log",
            tables=("activity", "activity_start", "activity_cursors"),
            free=_free_activity,
        ),
        Kept(
            name="grants",
            worth="working",
            holds="Grants, tokens and used signatures",
            tables=("grants", "devices", "spent_tokens"),
            paths=("agentbox.spent",),
            free=_free_tokens,
            days=REMEMBER_TOKENS_SECONDS // DAY_SECONDS,
            takes_an_age=False,
            advice=f"A token goes {REMEMBER_TOKENS_SECONDS // DAY_SECONDS} days after its end",
        ),
        Kept(
            name="jobs",
            worth="working",
            holds="Work that is owed, or has failed",
            tables=("jobs",),
            advice="A job goes when it is done; `agentbox job drop`",
        ),
        Kept(
            name="settings",
            worth="stored",
            holds="Settings, keys, triggers and the like",
            tables=(
                "triggers",
                "proposals",
                "urn_mappings",
                "tenant_items",
                "blobs",
                "stamp",
                "sqlite_schema",
                "sqlite_sequence",
            ),
            paths=(
                "agentbox.toml",
                "agentbox.stamp",
                "agentbox.lock",
                "agentbox.url",
                "agentbox.db-shm",
                "keys",
                "secrets",
                "on-hold",
                "open.html",
            ),
            advice="Stays",
        ),
        Kept(
            name="unclaimed",
            worth="stored",
            holds="Files that the database did not know at a start",
            paths=("unclaimed", "agentbox.db-wal-unclaimed"),
            advice="Delete unclaimed/ once you miss nothing",
        ),
        Kept(
            name=SPARE,
            worth="working",
            holds="The database's free pages, and its log",
            paths=(core.home.database_log.name,),
            advice="Given back daily, and by `agentbox prune`",
        ),
    ]


async def _free_tokens(pruning: Pruning) -> None:
    grants = pruning.core.grants

    def forget(tx: Connection, key: str, role: str, token: str) -> None:
        pruning.change(tx, "DELETE FROM devices WHERE id = ?", (token,))
        if isinstance(tx, Transaction):
            tx.after_commit(partial(grants.forget_token, token))

    await pruning.rows(
        "grants", f"role = '{Role.TOKEN.value}' AND {_TOKEN_ENDED} < :before", forget
    )


async def _free_activity(pruning: Pruning) -> None:
    """From the start, so that what stays is one chain from a hash that is noted."""
    db = pruning.core.db
    end = (await db.query(_FIRST_TO_STAY, (timestamp(pruning.before),)))[0][0] or 0

    def cut(tx: Connection, start: int) -> None:
        span = (start, min(start + BATCH_ROWS, end))
        entries = "FROM activity WHERE seq >= ?1 AND seq < ?2"
        size = f"SELECT count(*), total(octet_length(entry) + octet_length(hash)) {entries}"
        count, taken = tx.execute(size, span).get
        pruning.items += count
        pruning.row_bytes += int(taken)
        last_hash = "SELECT hash FROM activity WHERE seq = ?1 - 1"
        pruning.change(
            tx, f"UPDATE activity_start SET seq = ?1, prev_hash = ({last_hash})", span[1:]
        )
        pruning.change(tx, f"DELETE {entries}", span)

    for start in range(pruning.core.activity.first_seq(), end, BATCH_ROWS):
        await pruning.step(partial(cut, start=start))
