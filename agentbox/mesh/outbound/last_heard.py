"""When each peer was last heard from, kept across restarts."""

from dataclasses import dataclass, field

from agentbox.storage.database import Database, Transaction

STORE_SECONDS = 60
"""A busy peer costs one write in this time, and a crash makes its date at most this much older."""

# A peer may be removed while this waits its turn.
_STORE = """
INSERT OR REPLACE INTO peers_heard (operator, at) SELECT operator, ? FROM peers WHERE operator = ?
"""


@dataclass
class LastHeard:
    db: Database
    _stored: dict[str, int] = field(default_factory=dict)

    def stored(self, operator: str) -> int | None:
        find = "SELECT at FROM peers_heard WHERE operator = ?"
        at: int | None = self.db.reader.execute(find, (operator,)).get
        return at

    def note(self, operator: str, at: int) -> None:
        if abs(at - self._stored.get(operator, 0)) >= STORE_SECONDS:
            self._stored[operator] = at
            written = self.db.write(lambda tx: tx.execute(_STORE, (at, operator)).fetchall())
            # Nobody waits for it, and the next one makes up for one that fails.
            written.add_done_callback(lambda done: done.cancelled() or done.exception())

    def forget(self, tx: Transaction, keys: list[str]) -> None:
        for key in keys:
            self._stored.pop(key, None)
            tx.execute("DELETE FROM peers_heard WHERE operator = ?", (key,))
