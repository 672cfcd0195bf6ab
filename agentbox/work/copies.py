"""Copies of this box's records and artifacts in their author's pod, the records as JSON-LD."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import Any

import msgspec

from agentbox.api.work_records import Artifact
from agentbox.errors import PASSING, AgentboxError
from agentbox.identity.did import did
from agentbox.identity.urn import event_iri
from agentbox.mesh.outbox import Outbox
from agentbox.nostr.event import encode
from agentbox.runtime.activity import PROV_CONTEXT
from agentbox.runtime.core import Core
from agentbox.runtime.slots.pods import Pods
from agentbox.storage.database import Transaction
from agentbox.times import utc
from agentbox.work import store
from agentbox.work.artifacts import Artifacts
from agentbox.work.log import Log
from agentbox.work.records import Record
from agentbox.work.ring import Ring

COURIER = "work-copies"
RECORDS, ARTIFACTS = "/work/records/", "/work/artifacts/"
_CONTEXT = {
    **{term: PROV_CONTEXT[term] for term in ("@vocab", "prov", "xsd", "owner_did")},
    "signer": {"@id": "prov:wasAttributedTo", "@type": "@id"},
    "causes": {"@id": "prov:wasDerivedFrom", "@type": "@id"},
    "created": {"@id": "prov:generatedAtTime", "@type": "xsd:dateTime"},
    "task": {"@type": "@id"},
    "artifacts": {"@type": "@id"},
    "says": {"@type": "@json"},
}

log = logging.getLogger(__name__)


class Copies:
    def __init__(
        self, core: Core, ring: Ring, work: Log, artifacts: Artifacts, pods: Pods, outbox: Outbox
    ) -> None:
        self._core, self._ring, self._artifacts = core, ring, artifacts
        self._pods, self._outbox = pods, outbox
        outbox.couriers[COURIER] = self._deliver
        work.on_record.append(self._owe)

    async def shelve(self, owner: str, artifact: Artifact) -> str:
        """Put an artifact in a pod, and give its path there."""
        data, path = await self._artifacts.read(artifact.sha256), ARTIFACTS + artifact.sha256
        await self._pods.write(owner, owner, path, data, "application/octet-stream")
        return path

    def _owe(self, tx: Transaction, record: Record[Any]) -> None:
        """A service has no pod of its own, and uses the operator's."""
        if self._ring.holds(record.signer):
            owner = record.signer if self._core.agent_name(record.signer) else self._core.operator
            self._outbox.put(tx, COURIER, owner, record.id, record.id.encode())

    async def _deliver(self, owner: str, ids: list[bytes]) -> None:
        records = [store.find_record(self._core.db.reader, one.decode()) for one in ids]
        for record in records:
            for artifact in record.body.files():
                await _unless_refused(self.shelve(owner, artifact))
        await asyncio.gather(*(_unless_refused(self._copy(owner, record)) for record in records))

    async def _copy(self, owner: str, record: Record[Any]) -> None:
        document = {
            "@context": _CONTEXT,
            "@id": event_iri(record.id),
            "@type": ["prov:Entity", type(record.body).__name__],
            "owner_did": did(owner),
            "signer": did(record.signer),
            "created": utc(record.at),
            "task": record.task and event_iri(record.task),
            "causes": [*map(event_iri, record.causes)],
            "artifacts": [f"../artifacts/{one.sha256}" for one in record.body.files()],
            "says": record.body,
            "event": encode(record.event).decode(),
        }
        path = f"{RECORDS}{record.id}.jsonld"
        await self._pods.write(owner, owner, path, msgspec.json.encode(document))


async def _unless_refused(copying: Awaitable[object]) -> None:
    try:
        await copying
    except PASSING:
        raise
    except AgentboxError as error:
        log.warning("a pod refused its copy of a work record: %s", error)
