import asyncio
import os
import sys

import psutil
import uvloop

from agentbox.sandbox.launcher import Policy, Sandbox


def test_under_uvloop_each_of_a_commands_pipes_is_closed_exactly_once(tmp_path, monkeypatch):
    """A second close would hit whatever had been given that number meanwhile."""
    fdopen, owning = os.fdopen, []

    def watched(*arguments, **options):
        owning.append((file := fdopen(*arguments, **options)).closefd)
        return file

    async def main():
        sandbox, counts = Sandbox(tmp_path), []
        for _ in range(2):
            command = [sys.executable, "-S", "-c", "print(input())"]
            done = await sandbox.run(command, Policy(tmp_path / "work"), timeout=30, stdin=b"hi")
            assert done.stdout == "hi\n"
            await asyncio.sleep(0.05)
            counts.append(psutil.Process().num_fds())
        return counts

    monkeypatch.setattr(os, "fdopen", watched)
    first, second = uvloop.run(main())
    assert second <= first
    assert owning and not any(owning)
