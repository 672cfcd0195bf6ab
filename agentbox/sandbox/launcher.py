"""The one sandbox, for kernels, test runs, verifiers, agent processes and the box's helpers.

A command gets its workspace, a private temporary folder, the system's programs and what its
`Policy` adds. It never gets the box's home. docs/adr/sandbox.md says how.
"""

import asyncio
import contextlib
import importlib.util
import json
import os
import secrets
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from agentbox.errors import Invalid, StorageFull, Unavailable
from agentbox.sandbox.process import Child, Confined, Finished
from agentbox.sandbox.supervisor.paths import PACKAGE, runtime_paths, site_folders
from agentbox.sandbox.supervisor.plan import Backend, Network, Plan
from agentbox.sandbox.supervisor.scratch import remove
from agentbox.storage.disk import FULL, has_room

PROBE_SECONDS = 60
TEST_PROCESSES = 4096
"""Runners start a process for each core, and Node and Go have a dozen threads in each."""
UNCONFINED = "none: code runs unconfined, and can read this box's keys"

# Finds the package by its own folder, since the folder above it may be the user's project.
# A project that is on PYTHONPATH goes last, or it could stand in for one of our libraries.
_BOOT = """import os, sys
if os.getenv('PYTHONPATH'):
    here = os.path.join(os.getcwd(), '')
    given = set(os.environ['PYTHONPATH'].split(os.pathsep))
    sys.path.sort(key=lambda path: path in given and f'{path}/'.startswith(here))
import importlib.util as util, runpy
spec = util.spec_from_file_location('agentbox', sys.argv.pop(1) + '/__init__.py')
spec.loader.exec_module(sys.modules.setdefault('agentbox', util.module_from_spec(spec)))
runpy.run_module(sys.argv.pop(1), None, '__main__')"""
_PROBE = "import os, sys\ntry: os.listdir(sys.argv[1])\nexcept OSError: print('confined')"
_with_bytecode: set[str] = set()


@dataclass(frozen=True)
class Policy:
    workspace: Path
    """The working directory and `HOME`. It may lie inside the box's home."""
    readable: Sequence[Path] = ()
    """Node programs need /proc. Under Landlock that also shows other processes' arguments."""
    writable: Sequence[Path] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    network: Network | None = None
    local_ipc: bool = False
    """Servers of its own on loopback, and shared memory, as test suites need."""
    memory_mb: int = 1024
    processes: int = 256
    """Threads count too."""


@dataclass(frozen=True)
class Equipment:
    """What a project's tests need, for whatever runs in a copy of that project."""

    readable: Sequence[Path] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """PATH and PYTHONPATH go before a policy's own."""
    commands: Sequence[Sequence[str]] = ()
    """How the commands that run the tests begin."""
    memory_mb: int = 0

    def added_to(self, policy: Policy) -> Policy:
        env = {**policy.env, **self.env}
        own = {**base_env(), **policy.env}
        for name in {"PATH", "PYTHONPATH"} & self.env.keys() & own.keys():
            env[name] += os.pathsep + own[name]
        return replace(
            policy,
            readable=[*policy.readable, *self.readable],
            env=env,
            local_ipc=True,
            memory_mb=max(policy.memory_mb, self.memory_mb),
            processes=max(policy.processes, TEST_PROCESSES),
        )


def python_module(name: str, *args: str) -> list[str]:
    """The command that runs one of our modules, inside a sandbox or out."""
    return [sys.executable, "-P", "-c", _BOOT, str(PACKAGE), name, *args]


def base_env() -> dict[str, str]:
    env = {
        "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",  # git gives up on a settings file that it cannot read.
    }
    if elsewhere := [path for path in site_folders() if not Path(path).is_relative_to(sys.prefix)]:
        env["PYTHONPATH"] = os.pathsep.join(elsewhere)
    return env


async def save_bytecode(*modules: str) -> None:
    """Import modules once outside the sandbox, if that has never been done.

    uv installs no bytecode and a sandbox can save none, so each start would compile them.
    """
    for module in set(modules) - _with_bytecode:
        spec = importlib.util.find_spec(module)
        if spec and spec.cached and not os.access(spec.cached, os.F_OK):
            command = [sys.executable, "-P", "-c", f"import {module}"]
            child = await Child().start(command, base_env())
            await child.finish(b"", timeout=PROBE_SECONDS)
        _with_bytecode.add(module)


class Sandbox:
    def __init__(self, home: Path, choice: Backend | Literal["auto"] = "auto") -> None:
        self._home = home.resolve()
        self._scratch = self._home / "scratch"
        self._candidates: list[Backend] = (
            ["landlock", "bubblewrap"] if choice == "auto" else [choice]
        )
        self._probe: asyncio.Task[Backend | Unavailable] | None = None
        self._removals: set[asyncio.Future[None]] = set()
        self.equipment: dict[Path, Equipment] = {}
        """For the workspace of each task that is being worked on."""

    def equipped(self, policy: Policy) -> Policy:
        """With what the tests in its workspace need, if that is a task's."""
        equipment = self.equipment.get(policy.workspace)
        return equipment.added_to(policy) if equipment else policy

    def start(self) -> "asyncio.Task[Backend | Unavailable]":
        """Begin to prove, in the background, that a sandbox really starts here."""
        if self._probe is None:
            self._probe = asyncio.create_task(self._find_backend())
        return self._probe

    def sweep(self) -> None:
        """Remove what a crash left behind. Call it before anything is run."""
        for folder in self._scratch.glob("*"):
            remove(str(folder))

    async def close(self) -> None:
        if self._probe is not None:
            self._probe.cancel()
            await asyncio.wait([self._probe])
        await asyncio.gather(*self._removals)

    async def backend(self) -> Backend:
        """The backend in use. Where none works, raises `Unavailable` with the cure."""
        found = await asyncio.shield(self.start())
        if isinstance(found, Unavailable):
            raise Unavailable(str(found))
        return found

    @property
    def status(self) -> str:
        """For people: the backend in use, or why there is none."""
        if self._probe is None or not self._probe.done() or self._probe.cancelled():
            return "starting"
        return UNCONFINED if (found := self._probe.result()) == "none" else str(found)

    async def spawn(
        self, command: Sequence[str], policy: Policy, *, pass_fds: Sequence[int] = ()
    ) -> Confined:
        """Start a long-lived command. The caller reads its pipes and closes it."""
        if not has_room(self._home):
            raise StorageFull(FULL)
        return await self._spawn(await self.backend(), command, policy, pass_fds)

    async def spawn_helper(self, command: Sequence[str], policy: Policy) -> Child:
        """Start a program that the box itself relies on, confined wherever there is a sandbox."""
        backend = await asyncio.shield(self.start())
        if not isinstance(backend, Unavailable):
            return await self._spawn(backend, command, policy)
        policy.workspace.mkdir(0o700, parents=True, exist_ok=True)
        env = {**base_env(), "HOME": str(policy.workspace), **policy.env}
        return await Child().start(command, env, cwd=policy.workspace)

    async def run(
        self, command: Sequence[str], policy: Policy, *, timeout: float, stdin: bytes = b""
    ) -> Finished:
        """Run a command to its end, keeping the start and the end of long output."""
        process = await self.spawn(command, policy)
        return await process.finish(stdin, timeout=timeout)

    @contextlib.contextmanager
    def scratch_workspace(self) -> Iterator[str]:
        """An empty workspace, for a run that must leave nothing and find nothing."""
        folder = self.new_workspace()
        try:
            yield str(folder)
        finally:
            remove(str(folder))

    def new_workspace(self) -> Path:
        """The same, for a caller that will `discard` it."""
        self._scratch.mkdir(0o700, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self._scratch))

    async def discard(self, folder: Path) -> None:
        """Removing a large tree is slow, so this waits for that only if the room is needed."""
        is_full = not has_room(self._home)
        removal = asyncio.get_running_loop().run_in_executor(None, remove, str(folder))
        self._removals.add(removal)
        removal.add_done_callback(self._removals.discard)
        if is_full:
            await asyncio.shield(removal)

    async def _spawn(
        self, backend: Backend, command: Sequence[str], policy: Policy, pass_fds: Sequence[int] = ()
    ) -> Confined:
        plan = json.dumps(self._plan(backend, command, policy)).encode()
        policy.workspace.mkdir(0o700, parents=True, exist_ok=True)
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with theirs:
            supervisor = python_module("agentbox.sandbox.supervisor", str(theirs.fileno()))
            process = await Confined(ours).start(
                supervisor, base_env(), [theirs.fileno(), *pass_fds]
            )
        with contextlib.suppress(ConnectionError):  # Its stderr and exit code say why.
            await asyncio.get_running_loop().sock_sendall(ours, len(plan).to_bytes(4) + plan)
        return process

    def _plan(self, backend: Backend, command: Sequence[str], policy: Policy) -> Plan:
        for path in (*policy.readable, *policy.writable):
            if path.resolve().is_relative_to(self._home):
                raise Invalid(
                    f"{path} is in the box's home, which no sandbox may see. Move it elsewhere."
                )
        if not command or "\0" in "".join([*command, *policy.env, *policy.env.values()]):
            raise Invalid("A command needs a program to run, and cannot contain NUL characters.")
        workspace = str(policy.workspace.resolve())
        scratch = str(self._scratch / secrets.token_hex(8))
        return Plan(
            backend=backend,
            bwrap=shutil.which("bwrap") if backend == "bubblewrap" else None,
            command=list(command),
            env={**base_env(), "HOME": workspace, "TMPDIR": scratch, **policy.env},
            home=str(self._home),
            workspace=workspace,
            scratch=scratch,
            runtime=runtime_paths(network=policy.network is not None or policy.local_ipc),
            readable=[str(path.absolute()) for path in policy.readable],
            writable=[str(path.absolute()) for path in policy.writable],
            network=policy.network,
            local_ipc=policy.local_ipc,
            memory_mb=policy.memory_mb,
            processes=policy.processes,
        )

    async def _find_backend(self) -> Backend | Unavailable:
        if sys.platform != "linux":
            return Unavailable(
                "The sandbox needs Linux, so this box runs no code. "
                "Run the box in a Linux virtual machine or container."
            )
        failures = []
        for backend in self._candidates:
            failure = await self._try(backend)
            if failure is None:
                return backend
            failures.append(f"{backend}: {failure}.")
        return Unavailable(explain(" ".join(failures)))

    async def _try(self, backend: Backend) -> str | None:
        command = [sys.executable, "-I", "-S", "-c", _PROBE, str(self._scratch / "canary")]
        try:
            with self.scratch_workspace() as workspace:
                (self._scratch / "canary").mkdir(exist_ok=True)
                process = await self._spawn(backend, command, Policy(Path(workspace)))
                result = await process.finish(b"", timeout=PROBE_SECONDS)
        except OSError as error:
            return str(error)
        if result.exit_code != 0:
            return (
                result.failure.removeprefix(f"cannot run {sys.executable}: ") or "it did not start"
            )
        if backend != "none" and result.stdout != "confined\n":
            return "it started, but could read the box's home"
        return None


def explain(failures: str) -> str:
    """The cure for what the backends said when they failed."""
    if "not installed" in failures:
        cure = "Install bubblewrap (`apt install bubblewrap`), or use Linux 6.12 or later."
    elif "uid map" in failures or "RTM_NEWADDR" in failures:
        cure = (
            "AppArmor probably denies bwrap its user namespace, as on Ubuntu 24.04: give "
            "/usr/bin/bwrap a profile with `userns,` in /etc/apparmor.d (see docs/code.md)."
        )
    elif "namespace" in failures or "proc" in failures:
        cure = (
            "This container or system forbids new namespaces or a fresh /proc: allow them, or "
            "use a host with Linux 6.12 or later, where neither is needed."
        )
    else:
        cure = "Use Linux 6.12 or later with Landlock, or a working bubblewrap."
    return (
        f"No sandbox can start, so this box runs no code. {failures} {cure} Then restart the box. "
        'Setting harness.sandbox to "none" runs code unconfined, with access to your keys.'
    )
