"""What the operator has chosen through NIP-86, mirrored in memory."""

from typing import Literal, get_args

from agentbox.storage.database import Database, Transaction

Topic = Literal["event", "kind", "about"]
ALLOWED, REFUSED = "allowed", "refused"


class Moderation:
    def __init__(self, db: Database) -> None:
        self._topics: dict[str, dict[str, str]] = {topic: {} for topic in get_args(Topic)}
        stored = db.reader.execute("SELECT topic, name, value FROM relay_moderation")
        for topic, name, value in stored:
            self._topics[topic][name] = value
        self.banned_events = self._topics["event"]
        """The reason for each id."""
        self.about = self._topics["about"]
        """Fields of the NIP-11 document."""
        self._kinds = self._topics["kind"]

    def allows_kind(self, kind: int) -> bool:
        return not self._kinds or self._kinds.get(str(kind)) != REFUSED

    def kinds(self, verdict: str) -> list[int]:
        return sorted(int(kind) for kind, value in self._kinds.items() if value == verdict)

    def set(self, tx: Transaction, topic: Topic, name: str, value: str) -> None:
        tx.execute(
            "INSERT OR REPLACE INTO relay_moderation (topic, name, value) VALUES (?, ?, ?)",
            (topic, name, value),
        )
        tx.after_commit(lambda: self._topics[topic].update({name: value}))

    def unset(self, tx: Transaction, topic: Topic, name: str) -> None:
        tx.execute("DELETE FROM relay_moderation WHERE (topic, name) = (?, ?)", (topic, name))
        tx.after_commit(lambda: self._topics[topic].pop(name, None))
