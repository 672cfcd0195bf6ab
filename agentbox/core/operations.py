"""Calling an operation: its right is checked here, whichever interface the call came by."""

import time
from collections.abc import Awaitable, Callable
from functools import cache
from inspect import signature
from typing import Any

from msgspec.structs import astuple
from prometheus_client import CollectorRegistry, Histogram

from agentbox.api.operation import Operation, Result
from agentbox.core.authentication import Admitted
from agentbox.core.nesting import check_nesting
from agentbox.core.privacy import PrivacyFilter
from agentbox.core.sources import coming_from, ending_with
from agentbox.errors import AgentboxError
from agentbox.handlers import HandlerTable
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Right
from agentbox.storage.connection import naming_damage
from agentbox.storage.disk import naming_a_full_disk

Handler = Callable[..., Awaitable[Any]]
"""Gets the caller's hex key, whose right has been checked, and the operation.

One that has a parameter `workspace` also gets the caller's side workspace, or "" for the usual one.
"""
ANONYMOUS = ""


class Operations:
    def __init__(self, grants: Grants, metrics: CollectorRegistry, privacy: PrivacyFilter) -> None:
        self._grants = grants
        self._privacy = privacy
        self.handlers = HandlerTable[type[Operation[Any]], Handler]()
        self.guards: list[Callable[[str, Operation[Any], str], Awaitable[None]]] = []
        """Each gets the caller, operation and workspace, and may refuse or wait for approval."""
        self._given_workspace: set[type[Operation[Any]]] = set()
        seconds = Histogram(
            "agentbox_operation_duration_seconds",
            "How long operations took, and how they ended.",
            ["operation", "outcome"],
            buckets=[0.001, 0.01, 0.1, 1, 10],
            registry=metrics,
        )
        self._timer = cache(seconds.labels)

    def add_handler(self, kind: type[Operation[Any]], handler: Handler) -> None:
        self.handlers[kind] = handler
        if "workspace" in signature(handler).parameters:
            self._given_workspace.add(kind)

    async def call_for(self, request: Admitted, operation: Operation[Result]) -> Result:
        """For a request from outside. What it starts comes from its token, and ends with it."""
        sources = request.proof.sources
        if operation.route.makes_credential and request.proof.token:
            sources = (request.proof.token.term,)
        with coming_from(sources):
            async with ending_with(self._grants, request.terms):
                return await self.call(request.key, operation, request.proof.workspace)

    async def call(self, caller: str, operation: Operation[Result], workspace: str = "") -> Result:
        kind = type(operation)
        extra = {"workspace": workspace} if kind in self._given_workspace else {}
        started = time.perf_counter()
        outcome = AgentboxError.code
        try:
            if operation.route.right is not Right.PUBLIC:
                self._grants.require(caller, operation.route.right)
            for value in astuple(operation):
                if isinstance(value, dict | list):
                    check_nesting(value, "A value")
            with naming_a_full_disk(), naming_damage():
                for guard in self.guards:
                    await guard(caller, operation, workspace)
                result: Result = await self.handlers[kind](caller, operation, **extra)
            outcome = "ok"
            return result
        except AgentboxError as error:
            outcome = error.code
            error.args = (self._privacy.mask(str(error)),)
            raise
        finally:
            self._timer(kind.__name__, outcome).observe(time.perf_counter() - started)
