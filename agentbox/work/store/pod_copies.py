"""Copies of this box's records and artifacts in their author's pod, the records as JSON-LD."""

from dataclasses import dataclass
from typing import Any

import msgspec

from agentbox.core.activity import PROV_CONTEXT
from agentbox.core.slots.pods import Pods
from agentbox.identity.did import did
from agentbox.identity.urn import event_iri
from agentbox.jobs.job import Job
from agentbox.nostr.event import encode
from agentbox.storage.database import Transaction
from agentbox.times import utc
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.model.records import Record
from agentbox.work.part import WorkPart
from agentbox.work.store import queries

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


@dataclass
class PodRecords(WorkPart):
    artifacts: Artifacts
    pods: Pods

    def queue(self, tx: Transaction, record: Record[Any]) -> None:
        """A service has no pod of its own, and uses the operator's."""
        if self.keys.holds(record.signer):
            owner = record.signer if self.core.agent_name(record.signer) else self.core.operator
            self.core.jobs.put(tx, CopyRecord(owner, record.id))

    @CopyRecord.handler
    async def _deliver(self, job: CopyRecord) -> None:
        record = queries.find_record(self.core.db.reader, job.record)
        await self._copy(job.owner, record)
        for artifact in record.body.files():
            if queries.has_artifact(self.core.db.reader, artifact):
                data = await self.artifacts.read(artifact.sha256)
                path = ARTIFACTS + artifact.sha256
                await self.pods.write(job.owner, job.owner, path, data, "application/octet-stream")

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
        await self.pods.write(owner, owner, path, msgspec.json.encode(document))
