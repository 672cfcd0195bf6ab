"""LessonDistilled and SkillVerified, as JSON-LD in their owner's pod."""

import time

import msgspec

from agentbox.core.core import Core
from agentbox.core.pod_copies import CopyToPod
from agentbox.identity.did import did
from agentbox.identity.urn import Urn
from agentbox.storage.database import Transaction
from agentbox.times import timestamp

CONTAINER = "/events/code/"
_LINKS = ("lesson_urn", "skill_urn", "source_agent", "trace_urn", "verifier_kernel_urn")
CONTEXT = {
    "@vocab": "https://narrativegoldmine.com/ns/",
    "created": {
        "@id": "http://www.w3.org/ns/prov#generatedAtTime",
        "@type": "http://www.w3.org/2001/XMLSchema#dateTime",
    },
    **{term: {"@type": "@id"} for term in ("owner_did", "trajectory_id", *_LINKS)},
}


def publish(core: Core, tx: Transaction, owner: str, kind: str, **fields: str | float) -> None:
    if not core.settings.linked_data.code_execution.enabled:
        return
    urn = Urn.of("event", owner, {"type": kind, **fields})
    head = {"@context": CONTEXT, "@id": urn.iri, "@type": kind, "owner_did": did(owner)}
    links = {
        name: Urn.parse(value).iri
        for name, value in fields.items()
        if isinstance(value, str) and name.endswith(("_urn", "_id"))
    }
    event = {**head, **fields, **links, "created": timestamp(time.time())}
    path = f"{CONTAINER}{urn.local}.jsonld"
    core.jobs.put(tx, CopyToPod(owner, path, msgspec.json.encode(event).decode()))
