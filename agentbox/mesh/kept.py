"""What mail, peers and phones leave in the home."""

import time

from apsw import Connection

from agentbox.core.core import Core
from agentbox.core.kept import BATCH_ROWS, Kept, Pruning
from agentbox.mesh.phone.chat_log import QUOTABLE_DAYS

_TOO_OLD_TO_QUOTE = "excerpt IS NOT NULL AND said_at < :before"


def kept(core: Core) -> list[Kept]:
    return [
        Kept(
            name="shared-files",
            worth="working",
            holds="Files that phones uploaded, or were sent",
            tables=("shared_files",),
            blobs="SELECT sha256 FROM shared_files",
            free=_free_shared_files,
            days=0,
            takes_an_age=False,
            advice=f"Expires after {core.settings.blossom.keep_days} days; `agentbox blossom rm`",
        ),
        Kept(
            name="quotes",
            worth="working",
            holds="The start of phone messages, for replies to them",
            tables=("chat_messages",),
            free=_free_quotes,
            days=QUOTABLE_DAYS,
        ),
        Kept(
            name="mail-log",
            worth="evidence",
            holds="Peers, and the ids of mail",
            tables=(
                "inbox",
                "inbox_state",
                "peers",
                "peers_heard",
                "own_card",
                "mesh_sent",
                "mesh_received",
                "mesh_streams_in",
                "mesh_streams_out",
                "mesh_held",
                "mesh_posted",
                "mesh_checkpoints",
                "mesh_replicated",
            ),
            advice="Stays, so that no message is acted on twice",
        ),
    ]


async def _free_shared_files(pruning: Pruning) -> None:
    def release(tx: Connection, row: int) -> None:
        pruning.release(tx, tx.execute("SELECT sha256 FROM shared_files WHERE id = ?", (row,)).get)

    await pruning.rows("shared_files", "expires_at <= :now", release, now=time.time())


async def _free_quotes(pruning: Pruning) -> None:
    """A message that is in a transcript keeps its row, so that its sender can still delete it."""
    await pruning.rows("chat_messages", f"{_TOO_OLD_TO_QUOTE} AND page IS NULL")
    old = f"SELECT rowid FROM chat_messages WHERE {_TOO_OLD_TO_QUOTE} LIMIT {BATCH_ROWS}"
    forget = f"UPDATE chat_messages SET excerpt = NULL WHERE rowid IN ({old})"
    values = {"before": pruning.before}
    while not pruning.dry_run and await pruning.core.db.query(old, values):
        await pruning.step(lambda tx: pruning.change(tx, forget, values))
