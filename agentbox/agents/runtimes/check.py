"""Trying an agent's program, without giving it anything to do."""

import os
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agentbox.agents.files.question import Question
from agentbox.agents.runtimes import installation
from agentbox.agents.runtimes.base import Runtime, Turn
from agentbox.agents.turns.request import TurnRequest
from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core
from agentbox.errors import Forbidden, Unavailable


class _Ready(Exception):
    """The program has started, and would now be given the message."""


async def _stop() -> None:
    raise _Ready


async def _go_on() -> None:
    pass


async def _refuse(_: object) -> None:
    raise Forbidden("This is only a test, so nothing is allowed.")


async def check_start(core: Core, name: str, runtime: Runtime) -> str:
    """Begin a turn as any other, and end it where it would first have an effect."""
    with suppress(_Ready):
        await runtime.answer(_turn(core, name, _stop))
    return "its program starts"


async def check_answer(core: Core, name: str, runtime: Runtime) -> str:
    """Only a request to its model shows that it is signed in."""
    turn = _turn(core, name, _go_on)
    try:
        await runtime.answer(turn)
    finally:
        await runtime.forget(turn.conversation)
    return "its program starts, and answers"


def _turn(core: Core, name: str, acting: Callable[[], Awaitable[None]]) -> Turn:
    request = TurnRequest(agent=core.agent_key(name), sender=core.operator, sources=(), content=())
    return Turn(
        request=request,
        conversation=secrets.token_hex(8),
        history=[],
        question=Question("Reply with the word OK."),
        emit=lambda _: None,
        acting=acting,
        permit=_refuse,
    )


def check_command(core: Core, settings: AgentSettings) -> str:
    """A command does its work as soon as it starts, so it is only looked for."""
    word = (settings.command or ("",))[0]
    if installation.locate(word) is None:
        raise Unavailable(f"{word} is not on the box's PATH. Give its full path")
    for variable in settings.env:
        if not (core.secret(variable) or os.environ.get(variable)):
            raise Unavailable(f"{variable} is not set. Run `agentbox secret set {variable}`")
    return "its program is there"
