"""Whether each slot works. A back end is probed in the background, so none delays the start."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial

from prometheus_client import Gauge

from agentbox.api.system import SlotState
from agentbox.background import BackgroundWork, forever
from agentbox.config.adapters import SLOTS, Slot
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError

PROBE_SECONDS, PROBE_SECONDS_WHILE_DOWN = 10, 1
_LEVELS = {"off": 0, "healthy": 1, "degraded": 2}

log = logging.getLogger(__name__)


class Health(Part):
    def __init__(self, core: Core) -> None:
        self._db, self._settings = core.db, core.settings.adapters
        self.probes: dict[Slot, Callable[[], Awaitable[object]]] = {}
        self.problems = dict.fromkeys(self._settings.external, "It has not been reached yet.")
        self._failed = {slot: asyncio.Event() for slot in self.problems}
        gauge = Gauge(
            "agentbox_adapter_health",
            "0 if a slot is off, 1 if it works, 2 if it is degraded.",
            ["slot"],
            registry=core.metrics,
        )
        for slot in SLOTS:
            gauge.labels(slot).set_function(partial(self._level, slot))

    def background(self) -> Iterator[BackgroundWork]:
        for slot in self.probes:
            yield forever(partial(self._watch, slot))

    def state(self, slot: Slot) -> SlotState:
        """Every slot records its changes in the database, and so fails with it."""
        if self._settings.of(slot) == "off":
            return "off"
        return "degraded" if self._db.failing or slot in self.problems else "healthy"

    def failed(self, slot: Slot, error: AgentboxError) -> None:
        if self.problems.get(slot) != str(error):
            log.warning("the %s slot is degraded: %s", slot, error)
        self.problems[slot] = str(error)
        self._failed[slot].set()

    def _level(self, slot: Slot) -> int:
        return _LEVELS[self.state(slot)]

    async def _watch(self, slot: Slot) -> None:
        while True:
            self._failed[slot].clear()
            try:
                await self.probes[slot]()
                self.problems.pop(slot, None)
            except AgentboxError as error:
                self.failed(slot, error)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._failed[slot].wait(), PROBE_SECONDS)
            await asyncio.sleep(PROBE_SECONDS_WHILE_DOWN)
