"""The one path of every call to a slot: metrics, privacy filter, adapter."""

import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import cache
from inspect import iscoroutinefunction, isfunction
from types import SimpleNamespace
from typing import Any

from prometheus_client import Counter, Histogram

from agentbox.adapters.filtering import WriteFilter
from agentbox.adapters.health import Health
from agentbox.config.adapters import Slot
from agentbox.core.core import Core
from agentbox.core.slots.errors import AdapterDisabled, AdapterDown
from agentbox.errors import AgentboxError

Method = Callable[..., Awaitable[Any]]


def methods_of(contract: type) -> dict[str, Any]:
    return {name: m for name, m in vars(contract).items() if isfunction(m) and name[0] != "_"}


class Dispatcher:
    def __init__(self, core: Core, health: Health) -> None:
        self._settings = core.settings.adapters
        self._health = health
        self._filter = WriteFilter(core)
        self._calls = Counter(
            "agentbox_adapter_dispatch",
            "Calls to the slots, and how they ended.",
            ["slot", "method", "impl", "outcome"],
            registry=core.metrics,
        )
        self._seconds = Histogram(
            "agentbox_adapter_duration_seconds",
            "How long calls to the slots took.",
            ["slot", "method", "impl"],
            buckets=[0.001, 0.01, 0.1, 1, 10],
            registry=core.metrics,
        )

    def wrap(
        self,
        slot: Slot,
        contract: type,
        adapter: object,
        writes: Mapping[str, int],
        even_off: Collection[str] = (),
    ) -> Any:
        """An object with the contract's methods, which features call in the adapter's place.

        `writes` names the methods to filter, each with the position of its content.
        """

        async def refuse(*_: object, **__: object) -> None:
            raise AdapterDisabled.of(slot)

        def method(name: str, declared: object) -> object:
            if not iscoroutinefunction(declared):
                return getattr(adapter, name)
            if self._settings.of(slot) == "off" and name not in even_off:
                return self._path(slot, name, refuse, None)
            return self._path(slot, name, getattr(adapter, name), writes.get(name))

        return SimpleNamespace(**{n: method(n, m) for n, m in methods_of(contract).items()})

    def _path(self, slot: Slot, name: str, adapter: Method, content_at: int | None) -> Method:
        labels = (slot, name, self._settings.of(slot))

        @cache
        def meters(outcome: str) -> tuple[Counter, Histogram]:
            return self._calls.labels(*labels, outcome), self._seconds.labels(*labels)

        async def dispatch(*args: Any, **named: Any) -> Any:
            started = time.perf_counter()
            outcome = AgentboxError.code
            try:
                if content_at is not None and content_at < len(args):
                    args = await self._filter.apply(slot, args, named, content_at)
                result = await adapter(*args, **named)
                outcome = "ok"
                return result
            except AgentboxError as error:
                outcome = error.code
                if isinstance(error, AdapterDown):
                    self._health.failed(slot, error)
                raise
            finally:
                calls, seconds = meters(outcome)
                calls.inc()
                seconds.observe(time.perf_counter() - started)

        return dispatch
