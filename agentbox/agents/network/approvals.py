"""Asking the operator whether a program may reach a public host."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agentbox.agents.network.running import RunningProgram
from agentbox.agents.runtimes.base import Turn
from agentbox.background import Background, first_to_end
from agentbox.core.sources import coming_from, until_ended
from agentbox.errors import AgentboxError, Forbidden
from agentbox.governance.action import Action
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Role

Lapse = Callable[[], Coroutine[Any, Any, None]]
"""Returns once a permission has ended."""


@dataclass
class HostApprovals:
    """A program opens many connections to a host, so one answer holds for the rest of its turn."""

    grants: Grants
    background: Background
    _answers: dict[tuple[str, str], asyncio.Future[Lapse | str]] = field(default_factory=dict)
    """By turn and host. Text is the reason for a refusal."""

    async def permit(self, running: RunningProgram, host: str) -> Lapse:
        if lapse := self._by_rule(running.agent, host):
            return lapse
        if (turn := running.turn) is None:
            raise Forbidden(f"{host} is not allowed, and outside a turn nobody is asked.")
        key = turn.request.id, host
        if key not in self._answers:
            self._answers[key] = asyncio.get_running_loop().create_future()
            self.background.start(self._keep_answer(running, turn, host))
        answer = await asyncio.shield(self._answers[key])
        if isinstance(answer, str):
            raise Forbidden(answer)
        return answer

    def _by_rule(self, agent: str, host: str) -> Lapse | None:
        rule = self.grants.in_force(agent, Role.RULE, host_tool(host))
        return partial(until_ended, self.grants, (rule.term,)) if rule else None

    async def _keep_answer(self, running: RunningProgram, turn: Turn, host: str) -> None:
        """Apart from any one connection, since a client often gives up before the answer comes."""
        key = turn.request.id, host
        try:
            await first_to_end(self._ask(running, turn, host), running.until_done_with(turn))
        finally:
            if not (answer := self._answers.pop(key)).done():
                answer.set_result(f"The turn ended before {host} was approved.")

    async def _ask(self, running: RunningProgram, turn: Turn, host: str) -> None:
        """Returns once the answer no longer holds."""
        answer = self._answers[turn.request.id, host]
        lapse: Lapse = partial(running.until_done_with, turn)
        try:
            with coming_from(turn.request.sources):
                await turn.permit(_action(host))
        except AgentboxError as refusal:
            answer.set_result(str(refusal))
        else:
            lapse = self._by_rule(running.agent, host) or lapse
            answer.set_result(lapse)
        await lapse()


def host_tool(host: str) -> str:
    """What a standing rule for a host is called."""
    return f"network:{host}"


def _action(host: str) -> Action:
    return Action(host_tool(host), f"Connect to {host}", {"host": host})
