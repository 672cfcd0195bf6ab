"""The box's connection to a cluster. It is made at first use, and dropped when it is idle."""

import asyncio
import importlib.util
import itertools
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from agentbox.background import Background, Changes, first_to_end
from agentbox.clip import Clip
from agentbox.config.ray import ray_url
from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Unavailable
from agentbox.sandbox.launcher import TEST_PROCESSES, Policy, python_module, save_bytecode
from agentbox.sandbox.process import Child, drain
from agentbox.sandbox.supervisor.plan import Network
from agentbox.work.cluster.frames import framed, read_frame

TOKEN_SECRET = "RAY_AUTH_TOKEN"
DIAL_SECONDS = 10
ANSWER_SECONDS = 90
HEARTBEAT_SECONDS = 5
IDLE_SECONDS = 300
_GOODBYE_SECONDS = 3
_DRIVER = "agentbox.work.cluster.driver"


class ClusterUnavailable(Unavailable):
    """It says nothing of the work, so the check waits."""


class NodeFault(Exception):
    """One node cannot go on with a check. The text is a sentence about it."""


class RayNode(NamedTuple):
    id: str
    host: str
    cpus: float
    memory_mb: int

    @property
    def name(self) -> str:
        return f"{self.host} ({self.id[:8]})"


@dataclass
class Link:
    """The box's end of `driver.py`. Nothing that comes from it is trusted to be well formed."""

    address: str
    driver: Child
    nodes: list[RayNode] = field(default_factory=list)
    heard: Changes = field(default_factory=Changes)
    """Announced each time that `nodes` is fresh."""
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    _waiting: dict[int, asyncio.Future[tuple[str, Any]]] = field(default_factory=dict)
    _why_ended: str = ""

    def tell(self, verb: str, *arguments: object) -> int:
        number = next(self.numbers)
        if not self.driver.stdin.is_closing():
            self.driver.stdin.write(framed(msgspec.msgpack.encode((number, verb, arguments))))
        return number

    async def ask(self, verb: str, *arguments: object) -> Any:
        if self._why_ended:
            raise ClusterUnavailable(self._why_ended)
        number = self.tell(verb, *arguments)
        reply = asyncio.Future[tuple[str, Any]]()
        self._waiting[number] = reply
        try:
            outcome, value = await reply
        finally:
            del self._waiting[number]
        if self._why_ended:
            raise ClusterUnavailable(self._why_ended)
        if outcome != "done":
            raise NodeFault(f"It was lost, or Ray ended the check there ({value!s:.100}).")
        return value

    async def refresh(self) -> None:
        self.nodes = msgspec.convert(await self.ask("nodes"), list[RayNode])
        self.heard.announce()

    async def listen(self) -> str:
        """Gives the reason why the link has ended."""
        errors = Clip(2000)
        draining = asyncio.create_task(drain(self.driver.stderr, errors))
        try:
            while True:
                frame = await read_frame(self.driver.stdout)
                number, outcome, value = msgspec.msgpack.decode(frame, type=tuple[int, str, Any])
                if not number:
                    return self._explained(outcome, str(value)[:400])
                if (reply := self._waiting.get(number)) and not reply.done():
                    reply.set_result((outcome, value))
        except EOFError:
            await draining
            await self.driver.wait()
            last_words = errors.text().strip().rpartition("\n")[2]
            return self._explained("broken", self.driver.stopped or last_words)
        finally:
            draining.cancel()

    def end(self, why: str) -> None:
        self._why_ended = why
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_result(("ended", None))

    def _explained(self, outcome: str, cause: str) -> str:
        if outcome == "refused":
            return (
                f"The Ray cluster at {self.address} does not take the box's token. Run `ray "
                f"get-auth-token` on its head, and `agentbox secret set {TOKEN_SECRET}` here. If "
                "the cluster uses no token, remove that secret."
            )
        return (
            f"The connection to the Ray cluster at {self.address} failed: {cause.rstrip('.')}. "
            "Its head must be up, with the same versions of Ray and Python as the box."
        )


@dataclass
class Connection:
    core: Core
    address: str
    background: Background
    _link: asyncio.Future[Link | str] | None = None
    """Many wait on it, so the reason for a failure is a result."""
    _users: int = 0
    _last_used: float = 0

    @asynccontextmanager
    async def link(self) -> AsyncIterator[Link]:
        if self._link is None:
            self._link = asyncio.Future()
            self.background.start(self._hold(self._link))
        self._users += 1
        try:
            found = await asyncio.shield(self._link)
            if isinstance(found, str):
                raise ClusterUnavailable(found)
            yield found
        finally:
            self._users -= 1
            self._last_used = time.monotonic()

    async def _hold(self, ready: asyncio.Future[Link | str]) -> None:
        why = f"The connection to the Ray cluster at {self.address} has ended."
        try:
            _require_ray()
            host, port = await self._dial()
            async with self._driver(host, port) as driver:
                link = Link(self.address, driver)
                try:
                    why = await first_to_end(
                        link.listen(), self._watch(link, ray_url(host, port), ready)
                    )
                finally:
                    self._link = None
                    link.end(why)
        except (AgentboxError, OSError) as error:
            why = str(error)
        finally:
            if self._link is ready:
                self._link = None
            if not ready.done():
                ready.set_result(why)

    async def _watch(self, link: Link, url: str, ready: asyncio.Future[Link | str]) -> str:
        """Ray's own client takes ten minutes to miss a head that has gone silent."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await link.ask("connect", url)
                await link.refresh()
            ready.set_result(link)
            while self._users or time.monotonic() < self._last_used + IDLE_SECONDS:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                async with asyncio.timeout(ANSWER_SECONDS):
                    await link.refresh()
        except TimeoutError:
            return (
                f"The Ray cluster at {self.address} gave no answer in {ANSWER_SECONDS} s. See "
                "that its head is up, and that this is Ray Client's port."
            )
        return "The connection to the Ray cluster was idle."

    async def _dial(self) -> tuple[str, int]:
        """The sandbox looks up no names. And while the cluster is down, a try costs only this."""
        url = urlsplit(self.address)
        try:
            async with asyncio.timeout(DIAL_SECONDS):
                _, writer = await asyncio.open_connection(url.hostname, url.port)
        except OSError as error:
            known = error.errno and error.errno > 0
            cause = os.strerror(error.errno or 0) if known else error.strerror or "no answer"
            raise Unavailable(
                f"The Ray cluster at {self.address} cannot be reached ({cause}). Start its head "
                f"with `ray start --head --ray-client-server-port {url.port}`, or change "
                "ray.address and restart the box."
            ) from None
        host, port, *_ = writer.get_extra_info("peername")
        writer.close()
        return host, port

    @asynccontextmanager
    async def _driver(self, host: str, port: int) -> AsyncIterator[Child]:
        env = {
            "RAY_AUTH_MODE": "disabled",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # It would look for a project to upload.
        }
        if token := self.core.secret(TOKEN_SECRET):
            env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
        await save_bytecode("ray", "grpc")
        sandbox = self.core.sandbox
        with sandbox.scratch_workspace() as folder:
            policy = Policy(
                Path(folder),
                env=env,
                network=Network([(host, port)], ""),
                memory_mb=4096,
                processes=TEST_PROCESSES,
            )
            driver = await sandbox.spawn_helper(python_module(_DRIVER), policy)
            try:
                yield driver
            finally:
                await _let_go(driver)


def _require_ray() -> None:
    if not all(map(importlib.util.find_spec, ("ray", "grpc"))):
        raise Unavailable("ray.address is set, but Ray is not installed. Install agentbox[ray].")


async def _let_go(driver: Child) -> None:
    """If it has time to say goodbye, the cluster frees this box's seats at once."""
    try:
        driver.stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(driver.wait(), _GOODBYE_SECONDS)
    finally:
        await driver.close()
