"""Health, metrics, status and the activity log."""

import hmac
import time
from collections.abc import Sequence
from hashlib import sha256

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest

from agentbox import __version__
from agentbox.adapters.health import Health
from agentbox.api import system as api
from agentbox.config.adapters import SLOTS
from agentbox.errors import Unauthorized
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.identity.urn import Urn
from agentbox.management_api.openapi import openapi
from agentbox.nostr.nip98 import EMPTY_BODY
from agentbox.runtime.core import Core, Part
from agentbox.runtime.responses import json_response
from agentbox.storage.migrate import FORMAT_VERSION
from agentbox.times import utc

METRICS_TOKEN = "METRICS_TOKEN"
SLOT_VERSIONS = {
    "beads": "1.1.0",
    "pods": "1.0.0",
    "memory": "1.0.0",
    "events": "1.0.0",
    "orchestrator": "1.0.0",
}


class System(Part):
    def __init__(self, core: Core, slots: Health) -> None:
        self._core, self._slots = core, slots
        self._started_at, self._running_since = time.time(), time.monotonic()
        ProcessCollector(registry=core.metrics)
        core.operations.serve(api.GetLiveness, self._liveness)
        core.operations.serve(api.GetReadiness, self._readiness)
        core.operations.serve(api.GetHealth, self._health)
        core.operations.serve(api.GetMeta, self._meta)
        core.operations.serve(api.GetStatus, self._status)
        core.operations.serve(api.Resume, self._resume)
        core.operations.serve(api.CheckAuditChain, lambda *_: core.activity.check())
        core.places["activity"].append(self._place_activity)

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get("/metrics", self._metrics), web.get("/v1/openapi.json", self._openapi)]

    @property
    def _uptime(self) -> float:
        return round(time.monotonic() - self._running_since, 3)

    async def _liveness(self, *_: object) -> api.Liveness:
        return api.Liveness(live=True, uptime=self._uptime)

    async def _readiness(self, *_: object) -> api.Readiness:
        local = [slot for slot in SLOTS if self._core.settings.adapters.of(slot) == "local"]
        return api.Readiness(True, utc(self._started_at), ["database", *local])

    async def _health(self, *_: object) -> api.Health:
        states = {str(slot): self._slots.state(slot) for slot in SLOTS}
        failing = sum(state == "degraded" for state in states.values())
        return api.Health("degraded" if failing else "ok", self._uptime, states, failing)

    async def _meta(self, *_: object) -> api.BoxMeta:
        return api.BoxMeta(
            version=__version__,
            storage_format=FORMAT_VERSION,
            image_hash=None,
            manifest_checksum=sha256(msgspec.json.encode(self._core.settings)).hexdigest(),
            federation_mode=self._core.settings.federation.mode,
            adapter_contract_versions=SLOT_VERSIONS,
            adapter_impls={slot: self._core.settings.adapters.of(slot) for slot in SLOTS},
        )

    async def _status(self, *_: object) -> api.Status:
        core = self._core
        return api.Status(
            operator=did(core.operator),
            agents={name: did(key) for name, key in core.agents().items()},
            relay=core.addresses.relay,
            pod=core.addresses.pod(core.operator),
            api=f"{core.addresses.public}/v1/",
            on_hold=bool(core.hold),
            degraded={str(slot): why for slot, why in self._slots.problems.items()},
            sandbox=core.sandbox.status,
            version=__version__,
            uptime=self._uptime,
        )

    async def _resume(self, caller: str, _: api.Resume) -> api.Resumed:
        core = self._core
        if held := bool(core.hold):
            await core.db.write(lambda tx: core.activity.record(tx, caller, "resume", did(caller)))
            core.hold.release()
        return api.Resumed(held)

    def _place_activity(self, urn: Urn) -> str | None:
        return api.ListActivity(id=str(urn)).to_http()[0] if self._core.activity.find(urn) else None

    async def _metrics(self, request: web.Request) -> web.Response:
        if not self._is_the_scraper(request):
            await self._require_observer(request)
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(self._core.metrics), headers=headers)

    def _is_the_scraper(self, request: web.Request) -> bool:
        """Its token is a stored secret and stands for no key, so it opens nothing else."""
        shown = request.headers.get("Authorization", "").encode(errors="replace")
        token = self._core.secret(METRICS_TOKEN)
        return bool(token) and hmac.compare_digest(shown, f"Bearer {token}".encode())

    async def _require_observer(self, request: web.Request) -> None:
        if (proof := self._core.auth.proof(request)) is None:
            raise Unauthorized(
                f"Metrics need a token. Store one with `agentbox secret set {METRICS_TOKEN}`, "
                "and send it as Authorization: Bearer."
            )
        self._core.grants.require(await proof.confirm(EMPTY_BODY), Right.OBSERVE)

    async def _openapi(self, request: web.Request) -> web.Response:
        base = self._core.addresses.base_for(request.host)
        return json_response(openapi(tuple(self._core.operations.handlers), __version__, base))
