"""What the pods keep, and how other packages free their documents in them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from apsw import Connection

from agentbox.core.kept import Kept, Pruning
from agentbox.pod.paths import Location
from agentbox.pod.store import Store
from agentbox.storage.database import Transaction

OF_OPERATOR = "pod = (SELECT id FROM pods WHERE owner = :operator)"
_IS_EMPTY_CONTAINER = """
    name GLOB '*/' AND NOT EXISTS (
        SELECT 1 FROM pod_resources inside
        WHERE (inside.pod, inside.parent)
            = (pod_resources.pod, pod_resources.parent || pod_resources.name))
"""
_IS_DOCUMENT = "NOT (name GLOB '*/' OR name GLOB '*.acl' OR name GLOB '*.meta')"

PODS = Kept(
    name="pods",
    worth="stored",
    holds="Documents, notes and mail in the pods",
    tables=("pods", "pod_resources"),
    blobs="SELECT blob FROM pod_resources",
    advice="`agentbox pod rm`",
)


def blobs_of(where: str) -> str:
    return f"SELECT blob FROM pod_resources WHERE {where}"


@dataclass
class PodPruning:
    """It frees only what this box holds, and nothing on an external server."""

    store: Store

    async def documents(self, pruning: Pruning, where: str, **values: Any) -> None:
        """Those that meet a condition, and were last written before the time."""
        await self._delete(pruning, f"({where}) AND modified < :before AND {_IS_DOCUMENT}", values)

    async def empty_containers(self, pruning: Pruning, where: str) -> None:
        await self._delete(pruning, f"({where}) AND {_IS_EMPTY_CONTAINER}", {})

    async def _delete(self, pruning: Pruning, where: str, values: dict[str, Any]) -> None:
        delete = partial(self._delete_one, pruning)
        await pruning.rows("pod_resources", where, delete, operator=pruning.core.operator, **values)

    def _delete_one(self, pruning: Pruning, tx: Connection, row: int) -> None:
        """Through the store, which keeps the quota and tells those who follow the pod."""
        owner, path, blob = tx.execute(
            "SELECT owner, parent || name, blob FROM pod_resources r JOIN pods ON pods.id = pod "
            "WHERE r.id = ?",
            (row,),
        ).get
        if blob:
            pruning.count_release(tx, blob)
        where = Location(pruning.core.addresses.local, owner, path)
        if isinstance(tx, Transaction) and (old := self.store.get(where, tx)):
            self.store.delete(tx, where, old)
