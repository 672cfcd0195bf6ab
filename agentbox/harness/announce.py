"""LessonDistilled and SkillVerified, as JSON-LD in their owner's pod."""

import logging
import time

import msgspec

from agentbox.errors import Conflict, Forbidden, NotFound
from agentbox.identity.did import did
from agentbox.identity.urn import Urn
from agentbox.mesh.outbox import Outbox
from agentbox.runtime.core import Core
from agentbox.runtime.slots.pods import Pods
from agentbox.storage.database import Transaction
from agentbox.times import timestamp

COURIER = "code-events"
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

log = logging.getLogger(__name__)


class Announcer:
    def __init__(self, core: Core, pods: Pods, outbox: Outbox) -> None:
        self._enabled = core.settings.linked_data.code_execution.enabled
        self._pods, self._outbox = pods, outbox
        outbox.couriers[COURIER] = self._deliver

    def announce(self, tx: Transaction, owner: str, kind: str, **fields: str | float) -> None:
        if not self._enabled:
            return
        urn = Urn.of("event", owner, {"type": kind, **fields})
        head = {"@context": CONTEXT, "@id": urn.iri, "@type": kind, "owner_did": did(owner)}
        links = {
            name: Urn.parse(value).iri
            for name, value in fields.items()
            if isinstance(value, str) and name.endswith(("_urn", "_id"))
        }
        event = {**head, **fields, **links, "created": timestamp(time.time())}
        self._outbox.put(tx, COURIER, owner, str(urn), msgspec.json.encode(event))

    async def _deliver(self, owner: str, events: list[bytes]) -> None:
        for event in events:
            name = Urn.parse(msgspec.json.decode(event)["@id"]).local
            try:
                await self._pods.write(owner, owner, f"{CONTAINER}{name}.jsonld", event)
            except (Conflict, Forbidden, NotFound) as error:
                log.warning("the pod of %s refused an event: %s", did(owner), error)
