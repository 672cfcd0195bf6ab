"""Health, metrics, status and the activity log."""

import hmac
import time
from collections.abc import Sequence
from hashlib import sha256
from typing import Literal

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest

from agentbox import __version__
from agentbox.adapters.health import Health
from agentbox.api import system as api
from agentbox.config.adapters import SLOTS
from agentbox.core.core import Core, Part
from agentbox.core.responses import json_response
from agentbox.errors import Unauthorized
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.identity.urn import Urn
from agentbox.jobs.store import count_failed
from agentbox.management_api.openapi import openapi
from agentbox.nostr.nip98 import EMPTY_BODY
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
        self._core = core
        self._slots = slots
        self._started_at = time.time()
        self._running_since = time.monotonic()
        ProcessCollector(registry=core.metrics)

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get("/metrics", self._metrics), web.get("/v1/openapi.json", self._openapi)]

    @property
    def _uptime(self) -> float:
        return round(time.monotonic() - self._running_since, 3)

    @api.GetLiveness.handler
    async def _liveness(self, *_: object) -> api.Liveness:
        return api.Liveness(live=True, uptime=self._uptime)

    @api.GetReadiness.handler
    async def _readiness(self, *_: object) -> api.Readiness:
        local = [slot for slot in SLOTS if self._core.settings.adapters.of(slot) == "local"]
        return api.Readiness(True, utc(self._started_at), ["database", *local])

    @api.GetHealth.handler
    async def _health(self, *_: object) -> api.Health:
        states = {str(slot): self._slots.state(slot) for slot in SLOTS}
        failing = sum(state == "degraded" for state in states.values())
        failed_jobs = count_failed(self._core.db.reader)
        status: Literal["ok", "degraded"] = "degraded" if failing or failed_jobs else "ok"
        return api.Health(status, self._uptime, states, failing, failed_jobs)

    @api.GetMeta.handler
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

    @api.GetStatus.handler
    async def _status(self, *_: object) -> api.Status:
        core = self._core
        return api.Status(
            operator=did(core.operator),
            agents={name: did(key) for name, key in core.agents().items()},
            relay=core.addresses.relay,
            pod=core.addresses.pod(core.operator),
            api=f"{core.addresses.public}/v1/",
            on_hold=bool(core.restore_pause),
            degraded={str(slot): why for slot, why in self._slots.problems.items()},
            sandbox=core.sandbox.status,
            version=__version__,
            uptime=self._uptime,
        )

    @api.Resume.handler
    async def _resume(self, caller: str, _: api.Resume) -> api.Resumed:
        core = self._core
        if held := bool(core.restore_pause):
            await core.db.write(lambda tx: core.activity.record(tx, caller, "resume", did(caller)))
            core.restore_pause.release()
        return api.Resumed(held)

    @api.CheckAuditChain.handler
    async def _check_audit_chain(self, *_: object) -> api.ChainCheck:
        return await self._core.activity.check()

    def resolve_urn(self, urn: Urn) -> str | None:
        known = urn.kind == "activity" and self._core.activity.find(urn)
        return api.ListActivity(id=str(urn)).to_http()[0] if known else None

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
        base = self._core.addresses.base_for(request.headers)
        return json_response(openapi(tuple(self._core.operations.handlers), __version__, base))
