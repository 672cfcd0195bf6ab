"""Copies of this box's records and artifacts in their author's pod, the records as JSON-LD."""

from typing import Any

import msgspec

from agentbox.core.activity import PROV_CONTEXT
from agentbox.core.pod_copies import CopyToPod
from agentbox.identity.did import did
from agentbox.identity.urn import event_iri
from agentbox.nostr.event import encode
from agentbox.storage.database import Transaction
from agentbox.times import utc
from agentbox.work.artifacts import pieces
from agentbox.work.model.records import Record
from agentbox.work.part import WorkPart
from agentbox.work.store import queries

RECORDS = "/work/records/"
ARTIFACTS = "/work/artifacts/"
_CONTEXT = {
    **{term: PROV_CONTEXT[term] for term in ("@vocab", "prov", "xsd", "owner_did")},
    "signer": {"@id": "prov:wasAttributedTo", "@type": "@id"},
    "causes": {"@id": "prov:wasDerivedFrom", "@type": "@id"},
    "created": {"@id": "prov:generatedAtTime", "@type": "xsd:dateTime"},
    "task": {"@type": "@id"},
    "artifacts": {"@type": "@id"},
    "says": {"@type": "@json"},
}


class PodRecords(WorkPart):
    def queue(self, tx: Transaction, record: Record[Any]) -> None:
        """A service has no pod of its own, and uses the operator's."""
        if not self.keys.holds(record.signer):
            return
        owner = record.signer if self.core.agent_name(record.signer) else self.core.operator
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
        self.core.jobs.put(tx, CopyToPod(owner, path, msgspec.json.encode(document).decode()))
        for one in record.body.files():
            if queries.has_artifact(tx, one) and pieces.is_for_pods(tx, one):
                self.core.jobs.put(tx, CopyToPod(owner, ARTIFACTS + one.sha256, blob=one.sha256))
