"""Starting an agent's program in the sandbox, with what its operator listed and a token."""

import asyncio
import codecs
import os
import re
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from yarl import URL

from agentbox.agents.gateway.credentials import Credential, choose
from agentbox.agents.network.rule import allowing_command, on_loopback
from agentbox.agents.network.running import RunningProgram, RunningPrograms
from agentbox.agents.runtimes import installation
from agentbox.agents.runtimes.output import Output
from agentbox.agents.runtimes.presets import (
    GATEWAY,
    GATEWAY_PATH,
    GATEWAY_WITH_TOKEN,
    TOKEN,
    Recipe,
)
from agentbox.agents.runtimes.task_calls import needs_no_approval
from agentbox.background import Background, first_to_end
from agentbox.config.agents import AgentSettings
from agentbox.core.authentication import PROGRAM_NOTE
from agentbox.core.core import Core
from agentbox.core.sources import current_sources, until_ended
from agentbox.core.workspaces import SIDE_HOME
from agentbox.errors import Unavailable
from agentbox.home import TOKEN_VARIABLE, URL_VARIABLE
from agentbox.identity.rights import Grant, Right, Terms
from agentbox.sandbox.launcher import Policy, base_env
from agentbox.sandbox.process import Confined
from agentbox.sandbox.supervisor.plan import Network

MEMORY_MB, PROCESSES = 4096, 1024
_SECRET_NAME = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$")
_LOOPBACK = "localhost,127.0.0.1,::1"
_PROC = Path("/proc")  # Node does not start without it.


class Program:
    def __init__(
        self,
        core: Core,
        name: str,
        settings: AgentSettings,
        recipe: Recipe,
        log: Output,
        programs: RunningPrograms,
    ) -> None:
        self._programs = programs
        self._core = core
        self._name = name
        self.recipe = recipe
        self.settings = settings
        self.log = log
        self._tokens: dict[tuple[str, Terms], tuple[str, Grant]] = {}
        """One for each side workspace and each set of sources that turns have had."""
        self._issuing = asyncio.Lock()
        self._background = Background()

    def folder(self, workspace: str) -> Path:
        return self._core.workspace(self._core.agent_key(self._name), workspace)

    def allowing(self, place: str) -> str:
        """The command that lets it reach a place."""
        return allowing_command(self._name, self.settings.network, place)

    def may_make(self, workspace: str, call: dict[str, Any]) -> bool:
        """Whether a tool call needs no approval, as part of a task."""
        folder = self.folder(workspace)
        equipment = self._core.sandbox.equipment.get(folder)
        return equipment is not None and needs_no_approval(call, folder, equipment)

    def locate(self) -> Path:
        word = self.recipe.command[0]
        if (program := installation.locate(word)) is None:
            cure = (
                f"Install it with {self.recipe.install}"
                if self.recipe.install
                else "Give its full path"
            )
            raise Unavailable(f"{word} is not on the box's PATH. {cure}")
        return program

    async def start(self, workspace: str, env: dict[str, str]) -> RunningProgram:
        program = self.locate()
        arguments = self.recipe.command[1:]
        named_files = [Path(word) for word in arguments if installation.is_file(word)]
        path = os.pathsep.join([*installation.search_path(program), base_env()["PATH"]])
        folder = self.folder(workspace)
        home = folder / SIDE_HOME if workspace else folder
        core = self._core
        key = core.agent_key(self._name)
        sources = (core.grants.require(key, Right.OBSERVE).term, *current_sources.get())
        credential = self.credential()
        running = RunningProgram(
            key,
            self._name,
            self.settings,
            self.recipe,
            self.log,
            self.allowing,
            sources,
            credential,
        )
        box, network = await self._network()
        env = {
            "PATH": path,
            "HOME": str(home),
            "AGENT_PROGRAM": str(program),
            **_proxy_variables(box.with_user("agent").with_password(running.token)),
            **_filled_in(self.recipe.fixed, box, running.token),
            **self.variables(),
            **_filled_in(env, box, running.token),
            **_filled_in(credential.variables if credential else {}, box, running.token),
        }
        policy = Policy(
            folder,
            readable=[
                _PROC,
                *installation.needs(program),
                *named_files,
                *(credential.files if credential else ()),
                *_paths(self.settings.read_paths),
            ],
            writable=_paths(self.settings.write_paths),
            env=env,
            network=network,
            memory_mb=MEMORY_MB,
            processes=PROCESSES,
        )
        policy = core.sandbox.equipped(policy)
        command = [*installation.command(program, policy.env["PATH"]), *arguments]
        running.process = await core.sandbox.spawn(command, policy)
        self._background.start(self._keep_listed(running))
        return running

    async def _network(self) -> tuple[URL, Network]:
        """The box by its address, since a sandbox has no DNS, and all that may be dialled."""
        url = URL(self._core.addresses.local)
        family = socket.AF_INET6 if ":" in str(url.host) else socket.AF_INET
        found = await asyncio.get_running_loop().getaddrinfo(url.host, url.port, family=family)
        address = str(found[0][4][0])
        named = self.settings.network
        cure = self.allowing("PLACE")
        return url.with_host(address), Network([(address, url.port), *on_loopback(named)], cure)

    async def _keep_listed(self, running: RunningProgram) -> None:
        """The process ends with its grants, and with it the connections that it made itself."""
        with self._programs.listed(running):
            await first_to_end(
                running.process.wait(), until_ended(self._core.grants, running.sources)
            )
            running.process.kill()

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
        async with self._background:
            await self._core.revoke_all(grant for _, grant in tokens.values())

    def credential(self) -> Credential | None:
        return choose(self._core, self._name, self.settings)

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


def _proxy_variables(proxy: URL) -> dict[str, str]:
    """Tools differ on the case of these names. Its own servers are on loopback."""
    usual = {"http_proxy": str(proxy), "https_proxy": str(proxy), "no_proxy": _LOOPBACK}
    capitals = {name.upper(): value for name, value in usual.items()}
    return {**usual, **capitals, "NODE_USE_ENV_PROXY": "1"}


def _filled_in(variables: Mapping[str, str], box: URL, token: str) -> dict[str, str]:
    gateway = box.with_path(GATEWAY_PATH)
    with_token = gateway.with_user("agent").with_password(token)
    filled = dict(variables)
    for blank, value in ((GATEWAY, gateway), (GATEWAY_WITH_TOKEN, with_token), (TOKEN, token)):
        filled = {name: text.replace(blank, str(value)) for name, text in filled.items()}
    return filled


def _paths(listed: tuple[str, ...]) -> list[Path]:
    paths = [Path(path).expanduser() for path in listed]
    for path in paths:
        if not path.exists():
            raise Unavailable(f"{path}, which is listed in its settings, does not exist")
    return paths
