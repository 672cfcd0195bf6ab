"""A server's command, as one more program of its agent, in a folder that the agent cannot see."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentbox.agents.mcp.keys import Filled, hide
from agentbox.agents.network.rule import allowing_command
from agentbox.agents.network.running import RunningPrograms
from agentbox.agents.runtimes import installation
from agentbox.agents.runtimes.output import KEPT_CHARACTERS, Output
from agentbox.agents.runtimes.presets import Recipe
from agentbox.agents.runtimes.program import Program
from agentbox.config.agents import AgentSettings
from agentbox.config.mcp import McpServerSettings
from agentbox.config.places import PUBLIC
from agentbox.core.core import Core
from agentbox.errors import Unavailable


class _Launcher(NamedTuple):
    """A program that downloads a server, and then runs it."""

    install: str
    offline: dict[str, str]
    """The variables that make it use only the packages that it has."""


_NPM_OFFLINE = {"npm_config_offline": "true"}
_LAUNCHERS = {
    **dict.fromkeys(("npx", "npm"), _Launcher("Node.js", _NPM_OFFLINE)),
    **dict.fromkeys(("uvx", "uv"), _Launcher("`pipx install uv`", {"UV_OFFLINE": "true"})),
    "pnpm": _Launcher("`npm install -g pnpm`", _NPM_OFFLINE),
    "bunx": _Launcher("`npm install -g bun`", {}),
    "pipx": _Launcher("your system's package manager", {}),
}
_PASSED_ON = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "TZ")
_FIXED = {
    "npm_config_yes": "true",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "npm_config_fetch_retries": "0",  # Or it takes over a minute to say what is wrong.
}


def launcher_of(command: tuple[str, ...]) -> _Launcher | None:
    return _LAUNCHERS.get(Path(command[0]).name) if command else None


def for_download(settings: McpServerSettings) -> Filled:
    """It may reach any public host, so it gets no secret and none of the operator's folders."""
    bare = replace(settings, read_paths=(), write_paths=(), network=(*settings.network, PUBLIC))
    return Filled(bare, frozenset())


class ServerLog(Output):
    """What a server prints, by whole lines with its keys hidden. Its agent's log gets them too."""

    def __init__(self, server: str, agents_log: Output, keys: Iterable[str]) -> None:
        self.keys = set(keys)
        self._server = server
        self._agents_log = agents_log
        self._unfinished = ""

    def write(self, text: str) -> None:
        whole, _, rest = (self._unfinished + text).rpartition("\n")
        self._unfinished = rest[-KEPT_CHARACTERS:]
        if lines := hide(whole, self.keys).splitlines():
            super().write("".join(f"{line}\n" for line in lines))
            self._agents_log.write("".join(f"[{self._server}] {line}\n" for line in lines))


class ServerProgram(Program):
    def __init__(
        self,
        core: Core,
        agent: str,
        server: str,
        filled: Filled,
        log: ServerLog,
        programs: RunningPrograms,
    ) -> None:
        own = filled.settings
        program = installation.locate(own.command[0])
        launcher = launcher_of(own.command)
        _check_can_run(own.command[0], program)
        settings = AgentSettings(
            read_paths=(*own.read_paths, *_companions(program)),
            write_paths=own.write_paths,
            network=own.network,
        )
        recipe = Recipe(own.command, launcher.install if launcher else "", _PASSED_ON, _FIXED)
        super().__init__(core, agent, settings, recipe, log, programs)
        self._server = server

    def folder(self, workspace: str) -> Path:
        """In the agent's workspace, the agent could plant code that the server's keys then meet."""
        return self._core.home.workspaces.resolve() / "_mcp" / self._name / self._server

    def allowing(self, place: str) -> str:
        return allowing_command(f"{self._name} --mcp {self._server}", self.settings.network, place)


def _check_can_run(word: str, program: Path | None) -> None:
    name = Path(word).name
    if name in ("docker", "podman"):
        raise Unavailable(
            f"{name} cannot run in the sandbox, since it could open the whole machine. Use the "
            "server's npx or uvx command, or run the container yourself and add its URL"
        )
    if program and program.parent.name == "shims":
        manager = program.parent.parent.name.lstrip(".")
        raise Unavailable(
            f"{program} is only a shim, which cannot run in the sandbox. Add the server again "
            f"with the path that `{manager} which {name}` prints"
        )


def _companions(program: Path | None) -> list[str]:
    """uvx only starts the uv that lies beside it."""
    beside = program.resolve().with_name("uv") if program and program.name == "uvx" else None
    return [str(beside)] if beside and beside.exists() else []
