"""Copies of this box's records and artifacts in their author's pod, the records as JSON-LD."""

import logging
from typing import Any

import msgspec

from agentbox.api.work_records import Artifact
from agentbox.core.activity import PROV_CONTEXT
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.identity.did import did
from agentbox.identity.urn import event_iri
from agentbox.jobs.job import Job
from agentbox.nostr.event import encode
from agentbox.storage.database import Transaction
from agentbox.times import utc
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.model.records import Record
from agentbox.work.signers import Ring
from agentbox.work.store import queries
from agentbox.work.store.writer import Log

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


class CopyRecord(Job, frozen=True):
    kind = "copy-record"
    at_once = 8
    owner: str
    record: str

    @property
    def subject(self) -> str:
        return self.record

    @property
    def lane(self) -> str:
        return f"records {self.owner}"


class Copies(Part):
    def __init__(self, core: Core, ring: Ring, work: Log, artifacts: Artifacts, pods: Pods) -> None:
        self._core, self._ring, self._artifacts = core, ring, artifacts
        self._pods = pods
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
            self._core.jobs.put(tx, CopyRecord(owner, record.id))

    @CopyRecord.handler
    async def _deliver(self, job: CopyRecord) -> None:
        record = queries.find_record(self._core.db.reader, job.record)
        await self._copy(job.owner, record)
        for artifact in record.body.files():
            await self.shelve(job.owner, artifact)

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
