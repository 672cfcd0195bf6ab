"""Whether each slot works. A back end is probed in the background, so none delays the start."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from prometheus_client import Gauge

from agentbox.api.system import SlotState
from agentbox.background import BackgroundWork, every, wait_for
from agentbox.config.adapters import SLOTS, Slot
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError

PROBE_SECONDS = 10
PROBE_SECONDS_WHILE_DOWN = 1
_LEVELS = {"off": 0, "healthy": 1, "degraded": 2}

log = logging.getLogger(__name__)


class Health(Part):
    def __init__(self, core: Core) -> None:
        self._db = core.db
        self._settings = core.settings.adapters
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
            yield every(PROBE_SECONDS_WHILE_DOWN, partial(self._probe, slot))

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

    async def _probe(self, slot: Slot) -> None:
        """Returns when the next probe is due: at once after a failure, which any call can meet."""
        self._failed[slot].clear()
        try:
            await self.probes[slot]()
            self.problems.pop(slot, None)
        except AgentboxError as error:
            self.failed(slot, error)
        await wait_for(self._failed[slot], PROBE_SECONDS)
