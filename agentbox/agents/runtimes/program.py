"""Starting an agent's program in the sandbox, with what its operator listed and a token."""

import asyncio
import codecs
import os
import re
from collections.abc import Callable
from pathlib import Path

from agentbox.agents.network.running import RunningPrograms
from agentbox.agents.runtimes import installation
from agentbox.agents.runtimes.output import Output
from agentbox.agents.runtimes.presets import Recipe
from agentbox.config.agents import AgentSettings
from agentbox.core.authentication import PROGRAM_NOTE
from agentbox.core.core import Core
from agentbox.core.sources import current_sources
from agentbox.core.workspaces import SIDE_HOME
from agentbox.errors import Unavailable
from agentbox.home import TOKEN_VARIABLE, URL_VARIABLE
from agentbox.identity.rights import Grant, Terms
from agentbox.sandbox.launcher import Policy, base_env
from agentbox.sandbox.process import Confined

MEMORY_MB, PROCESSES = 4096, 1024
_SECRET_NAME = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$")
_PROC = Path("/proc")  # Node does not start without it.


class Program:
    def __init__(
        self,
        core: Core,
        name: str,
        settings: AgentSettings,
        recipe: Recipe,
        log: Output,
        programs: RunningPrograms | None = None,
    ) -> None:
        self._core = core
        self._programs = programs
        self._name = name
        self.recipe = recipe
        self.settings = settings
        self.log = log
        self._tokens: dict[tuple[str, Terms], tuple[str, Grant]] = {}
        """One for each side workspace and each set of sources that turns have had."""
        self._issuing = asyncio.Lock()

    def folder(self, workspace: str) -> Path:
        return self._core.workspace(self._core.agent_key(self._name), workspace)

    async def start(self, workspace: str, env: dict[str, str]) -> Confined:
        word, *arguments = self.recipe.command
        if (program := installation.locate(word)) is None:
            cure = (
                f"Install it with {self.recipe.install}"
                if self.recipe.install
                else "Give its full path"
            )
            raise Unavailable(f"{word} is not on the box's PATH. {cure}")
        named_files = [Path(word) for word in arguments if installation.is_file(word)]
        path = os.pathsep.join([*installation.search_path(program), base_env()["PATH"]])
        folder = self.folder(workspace)
        home = folder / SIDE_HOME if workspace else folder
        usual = {"PATH": path, "HOME": str(home), "AGENT_PROGRAM": str(program)}
        policy = Policy(
            folder,
            readable=[
                _PROC,
                *installation.needs(program),
                *named_files,
                *_paths(self.settings.read_paths),
            ],
            writable=_paths(self.settings.write_paths),
            env={**usual, **self.recipe.fixed, **self.variables(), **env},
            network=True,
            memory_mb=MEMORY_MB,
            processes=PROCESSES,
        )
        return await self._core.sandbox.spawn([str(program), *arguments], policy)

    async def box_access(self, workspace: str) -> dict[str, str]:
        """The variables with which `agentbox mcp` and the Python client act as this agent."""
        core = self._core
        purpose = workspace, current_sources.get()
        async with self._issuing:
            self._tokens = {
                made_for: (token, grant)
                for made_for, (token, grant) in self._tokens.items()
                if core.grants.stand((grant.term,))
            }
            if purpose not in self._tokens:
                key = core.agent_key(self._name)
                token, grant = core.auth.new_token(key, None, PROGRAM_NOTE, workspace)
                grant = await core.db.write(lambda tx: core.grant(tx, core.operator, grant))
                self._tokens[purpose] = token, grant
            return {URL_VARIABLE: core.addresses.local, TOKEN_VARIABLE: self._tokens[purpose][0]}

    async def close(self) -> None:
        tokens = self._tokens
        self._tokens = {}
        await self._core.revoke_all(grant for _, grant in tokens.values())

    def variables(self) -> dict[str, str]:
        """The secrets and other variables that its settings give it, as they are now."""
        found = {}
        for name in (*self.recipe.variables, *self.settings.env):
            if value := self._core.secret(name) or os.environ.get(name):
                found[name] = value
                if _SECRET_NAME.search(name):  # One from the environment is not known yet.
                    self._core.privacy.remember(value)
            elif name in self.settings.env:
                raise Unavailable(f"{name} is not set. Run `agentbox secret set {name}`")
        return found


async def copy_text(stream: asyncio.StreamReader, *into: Callable[[str], None]) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    while chunk := await stream.read(65536):
        text = decoder.decode(chunk)
        for write in into:
            write(text)


def how_it_ended(process: Confined, code: int, errors: str) -> Unavailable:
    last_words = " ".join(errors.strip().splitlines()[-3:])
    cause = (
        f"was stopped because {process.stopped}" if process.stopped else f"exited with code {code}"
    )
    return Unavailable(f"its program {cause}{f': {last_words}' if last_words else ''}")


def _paths(listed: tuple[str, ...]) -> list[Path]:
    paths = [Path(path).expanduser() for path in listed]
    for path in paths:
        if not path.exists():
            raise Unavailable(f"{path}, which is listed in its settings, does not exist")
    return paths
