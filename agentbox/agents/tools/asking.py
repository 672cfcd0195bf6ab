"""The approval gate, for an operation that an agent calls by any interface."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from math import inf

from agentbox.agents.turns.service import Turns
from agentbox.api.governance import Approval
from agentbox.background import first_to_end
from agentbox.core.core import Core, Part
from agentbox.core.sources import current_sources
from agentbox.errors import Forbidden, Unavailable
from agentbox.governance.action import Action, quoted
from agentbox.governance.gate import Gate, refusal
from agentbox.governance.patience import patience
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Role, Terms
from agentbox.storage.database import Transaction

_STOPPING = "The box is stopping. Call again when it is back."


def in_a_turn(grants: Grants, sources: Terms | None = None) -> bool:
    """Whether a call comes from a turn, and not from the operator's script with an agent's token.

    Only a turn has an agent's own grant among its sources.
    """
    terms = current_sources.get() if sources is None else sources
    return any(grant.term in terms for grant in grants.ever(Role.AGENT))


@dataclass
class Asking(Part):
    core: Core
    gate: Gate
    turns: Turns
    _stopping: asyncio.Event = field(default_factory=asyncio.Event)

    async def hang_up(self) -> None:
        self._stopping.set()

    async def permit(self, agent: str, action: Action) -> None:
        """As `Gate.permit`. A request that nobody waits for any more is withdrawn."""

        def ask_unless_allowed(tx: Transaction) -> Approval | None:
            return None if self.gate.spend(tx, agent, action) else self.gate.ask(tx, agent, action)

        with self.gate.waited_for(agent, action):
            while asked := await self.core.db.write(ask_unless_allowed):
                ended = await self._outcome(agent, action, asked)
                if ended.status not in ("approved", "spent"):
                    raise refusal(ended)

    async def _outcome(self, agent: str, action: Action, asked: Approval) -> Approval:
        try:
            ended: Approval = await first_to_end(
                self.gate.outcome(asked.request_event_id),
                self._until_out_of_patience(action),
                self._until_turns_end(agent, action),
                self._until_stopping(),
            )
        except asyncio.CancelledError:
            await asyncio.shield(self._withdraw(agent, action))
            raise
        return ended

    async def _until_out_of_patience(self, action: Action) -> None:
        """The request stays, so that the same call finds its answer."""
        seconds = patience.get()
        await asyncio.sleep(inf if seconds is None else seconds)
        raise Unavailable(
            f"{quoted(action.title)} still waits for the operator. Make the same call again."
        )

    async def _until_turns_end(self, agent: str, action: Action) -> None:
        """A program's call comes by HTTP, so stopping its turn does not cancel it."""
        sources = set(current_sources.get())
        turns = [
            turn
            for turn in self.turns.under_way()
            if turn.begun and turn.request.agent == agent and sources >= set(turn.request.sources)
        ]
        for ended in [turn.ended for turn in turns] or [self._stopping]:
            await ended.wait()
        if self._stopping.is_set():
            raise Unavailable(_STOPPING)
        await self._withdraw(agent, action)
        raise Forbidden(f"The turn ended before {quoted(action.title)} was approved.")

    async def _until_stopping(self) -> None:
        await self._stopping.wait()
        raise Unavailable(_STOPPING)

    async def _withdraw(self, agent: str, action: Action) -> None:
        if not self._stopping.is_set():  # A request outlives a restart.
            await self.core.db.write(partial(self.gate.withdraw_all, agent=agent, actions=[action]))
