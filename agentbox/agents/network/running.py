"""The agents' programs that run now. Each has a token, by which the box knows its requests."""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiohttp import web

from agentbox.agents.gateway.credentials import Credential
from agentbox.agents.runtimes.base import Turn
from agentbox.agents.runtimes.output import Output
from agentbox.agents.runtimes.presets import Recipe
from agentbox.background import Changes
from agentbox.config.agents import AgentSettings
from agentbox.core.authentication import TOKEN_PREFIX, token_id
from agentbox.core.core import Core
from agentbox.core.secret_trial import Trial, current_trial
from agentbox.errors import AgentboxError, Unauthorized
from agentbox.identity.rights import Terms
from agentbox.sandbox.process import Confined


@dataclass(eq=False)
class RunningProgram:
    agent: str
    name: str
    settings: AgentSettings
    recipe: Recipe
    log: Output
    allowing: Callable[[str], str]
    """Gives the command that lets it reach a place."""
    sources: Terms
    """The agent's grant, and those of the turn that started it. It ends with any of them."""
    credential: Credential | None = None
    """How it signs in to its provider, if it is a preset's."""
    token: str = field(default_factory=lambda: TOKEN_PREFIX + secrets.token_urlsafe(32), repr=False)
    """Opens the proxy and the provider gateway, and nothing in the API. It is never stored."""
    trial: Trial = field(default_factory=current_trial, repr=False)
    """The key that it was started to try, if any."""
    turn: Turn | None = None
    process: Confined = field(init=False)
    _ended: asyncio.Event = field(default_factory=asyncio.Event)
    _refusal: AgentboxError | None = None
    _turn_changes: Changes = field(default_factory=Changes)

    @contextmanager
    def taking(self, turn: Turn) -> Iterator[None]:
        self.turn = turn
        self._refusal = None
        try:
            yield
        finally:
            self.turn = None
            self._turn_changes.announce()

    async def until_done_with(self, turn: Turn) -> None:
        while self.turn is turn:
            await self._turn_changes.next()

    def fail_turn(self, refusal: AgentboxError) -> None:
        """For what only the operator can cure. A program would retry, or give another cause."""
        self._refusal = refusal
        self._turn_changes.announce()

    async def until_turn_fails(self) -> None:
        while self._refusal is None:
            await self._turn_changes.next()
        raise self._refusal

    async def until_ended(self) -> None:
        await self._ended.wait()

    def end(self) -> None:
        self._ended.set()


@dataclass
class RunningPrograms:
    core: Core
    _by_token: dict[str, RunningProgram] = field(default_factory=dict)

    def find(self, request: web.BaseRequest, token: str) -> RunningProgram:
        running = self._by_token.get(token_id(token))
        if running is None or not self.core.grants.stand(running.sources):
            raise Unauthorized(
                "No running program has this token. Use the one in the program's environment."
            )
        self.core.auth.on_proof(request, running.agent)
        return running

    @contextmanager
    def listed(self, running: RunningProgram) -> Iterator[None]:
        """Its token holds for as long as this block lasts."""
        self._by_token[token_id(running.token)] = running
        try:
            yield
        finally:
            del self._by_token[token_id(running.token)]
            running.end()
