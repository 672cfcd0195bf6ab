"""Trying an agent's program, without giving it anything to do."""

import os
import secrets
from contextlib import suppress

from agentbox.agents.files.question import Question
from agentbox.agents.runtimes import installation
from agentbox.agents.runtimes.base import Runtime, Turn
from agentbox.agents.turns.request import TurnRequest
from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core
from agentbox.errors import Unavailable


class _Ready(Exception):
    """The program has started, and would now be given the message."""


async def _stop(*_: object) -> None:
    raise _Ready


async def check_start(core: Core, name: str, runtime: Runtime) -> str:
    """Begin a turn as any other, and end it where it would first have an effect."""
    request = TurnRequest(agent=core.agent_key(name), sender=core.operator, sources=(), content=())
    turn = Turn(
        request=request,
        conversation=secrets.token_hex(8),
        history=[],
        question=Question(""),
        emit=lambda _: None,
        acting=_stop,
        permit=_stop,
    )
    with suppress(_Ready):
        await runtime.answer(turn)
    return "its program starts"


def check_command(core: Core, settings: AgentSettings) -> str:
    """A command does its work as soon as it starts, so it is only looked for."""
    word = (settings.command or ("",))[0]
    if installation.locate(word) is None:
        raise Unavailable(f"{word} is not on the box's PATH. Give its full path")
    for variable in settings.env:
        if not (core.secret(variable) or os.environ.get(variable)):
            raise Unavailable(f"{variable} is not set. Run `agentbox secret set {variable}`")
    return "its program is there"
