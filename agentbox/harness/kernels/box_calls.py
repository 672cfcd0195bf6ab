"""The box's side of a cell's `box` object: each call runs with the rights of the cell's owner."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from agentbox.api.harness_tools import CELL_CALLS, description
from agentbox.core.core import Core
from agentbox.core.slots.pods import Pods
from agentbox.core.sources import current_sources, require_standing
from agentbox.errors import AgentboxError, Forbidden, Invalid, NotFound, TooLarge
from agentbox.governance.patience import waiting_at_most
from agentbox.harness import wire
from agentbox.identity.rights import Right, Role
from agentbox.pod import paths

T = TypeVar("T")
MAX_DOCUMENT_BYTES = 10 << 20
APPROVAL_SECONDS = 20
"""A cell has a time limit, and a call that outlasted it would hold up the next cell's calls."""


class PodCall(Struct):
    own: bool
    path: str
    body: bytes = b""
    content_type: str = ""


@dataclass
class BoxCalls:
    core: Core
    pods: Pods

    @cached_property
    def signatures(self) -> dict[str, wire.Signature]:
        return {
            name: wire.Signature(list(kind.__struct_fields__), description(kind))
            for name, kind in CELL_CALLS.items()
        }

    async def serve(self, caller: str, call: wire.Call, workspace: str = "") -> wire.Reply:
        try:
            require_standing(self.core.grants, current_sources.get())
            if self.core.grants.holds(caller, Role.PAUSED):  # Its kernels may run on.
                raise Forbidden("This agent is paused. Its operator can resume it.")
            with waiting_at_most(APPROVAL_SECONDS):
                if call.name in CELL_CALLS:
                    operation = _arguments(call, CELL_CALLS[call.name])
                    result = await self.core.operations.call(caller, operation, workspace)
                    return wire.Reply(call.id, result)
                return wire.Reply(call.id, await self._pod(caller, call))
        except AgentboxError as error:
            return wire.Reply(call.id, str(error), error.status)

    async def _pod(self, caller: str, call: wire.Call) -> Any:
        core = self.core
        wanted = _arguments(call, PodCall)
        core.grants.require(caller, Right.ACT)
        owner, path = self._place(caller, wanted)
        match call.name:
            case "pod.read":
                document = await self.pods.read(caller, owner, path)
                _check_size(document.body)
                return document
            case "pod.write":
                _check_size(wanted.body)
                await self.pods.write(caller, owner, path, wanted.body, wanted.content_type)
                return path if paths.is_url(path) else core.addresses.pod(owner) + quote(path[1:])
            case "pod.list":
                return await self.pods.members(caller, owner, path.rstrip("/") + "/")
            case "pod.delete":
                return await self.pods.delete(caller, owner, path)
        raise NotFound(f"There is no box.{call.name:.80}. print(box) lists the calls.")

    def _place(self, caller: str, wanted: PodCall) -> tuple[str, str]:
        """The owner and the path. A URL on another box stays whole."""
        owner = caller if wanted.own else self.core.operator
        if not paths.is_url(wanted.path):
            return owner, "/" + wanted.path.lstrip("/")
        here = paths.locate(wanted.path, self.core.addresses.bases)
        return (here.pod, here.path) if here else (owner, wanted.path)


async def no_calls(call: wire.Call) -> wire.Reply:
    return wire.Reply(call.id, "A clean kernel cannot call the box.", Forbidden.status)


def _arguments(call: wire.Call, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(call.arguments, type=kind)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{error}, in the call of box.{call.name:.80}.") from None


def _check_size(body: bytes) -> None:
    if len(body) > MAX_DOCUMENT_BYTES:
        raise TooLarge(
            f"A cell can read or write up to {MAX_DOCUMENT_BYTES >> 20} MiB of a pod at once. "
            "Split the data, or use the pod's own HTTP interface."
        )
