"""Any command as an agent: the conversation goes to its standard input, and it prints an answer."""

import asyncio

from agentbox.agents.runtimes.base import Answer, Turn
from agentbox.agents.runtimes.output import Output
from agentbox.agents.runtimes.program import Program, copy_text, how_it_ended


class CommandRuntime:
    def __init__(self, program: Program) -> None:
        self._program = program

    async def answer(self, turn: Turn) -> str:
        program = self._program
        workspace = turn.request.workspace
        answer = Answer()
        errors = Output()
        access = await program.box_access(workspace) if program.settings.tools else {}
        running = await program.start(workspace, access)
        process = running.process
        try:
            with running.taking(turn):
                await turn.acting()
                if not process.stdin.is_closing():
                    process.stdin.write(_input(turn, program.settings.instructions).encode())
                    process.stdin.close()
                await asyncio.gather(
                    copy_text(process.stdout, answer.add, turn.say),
                    copy_text(process.stderr, errors.write, program.log.write, turn.log),
                )
            if code := await process.wait():
                raise how_it_ended(process, code, errors.tail)
        finally:
            await process.close()
        return answer.text

    async def forget(self, conversation: str) -> None:
        """A command holds nothing between turns."""

    async def close(self) -> None:
        await self._program.close()


def _input(turn: Turn, instructions: str) -> str:
    """With only the time to add, the message goes bare, so that a plain filter can answer it."""
    told = (instructions, turn.request.instructions, turn.history, turn.profile, turn.recalled)
    return turn.prompt(instructions) if any(told) else turn.text
