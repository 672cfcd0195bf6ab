"""Giving checks to a cluster's nodes. Ray picks the node, and one that fails is passed over."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import msgspec

from agentbox.api.work_cluster import ClusterInfo, ClusterNode, GetCluster
from agentbox.api.work_records import Artifact
from agentbox.api.work_spaces import ListChecks
from agentbox.background import Background, first_to_end
from agentbox.config.work import CheckSettings
from agentbox.core.core import Core, Part
from agentbox.errors import Unprocessable
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.checking.run import CANNOT_START, Run
from agentbox.work.checking.verdict import Finding
from agentbox.work.checkout.sandboxed import Input
from agentbox.work.cluster import messages
from agentbox.work.cluster.link import (
    ANSWER_SECONDS,
    ClusterUnavailable,
    Connection,
    Link,
    NodeFault,
    RayNode,
)
from agentbox.work.cluster.messages import Digests, Examined, Ran
from agentbox.work.cluster.seat import Seat, seat_on

AUTOSCALER_SECONDS = 10
"""A request that no node fits stays this long, so that Ray's autoscaler may see it."""
_BATCH_BYTES = 8 << 20
_NAMED_NODES = 3


@dataclass
class _Search:
    """For a node that can do one order."""

    cpus: int
    memory_mb: int
    faults: dict[RayNode, str] = field(default_factory=dict)

    @property
    def where(self) -> str:
        return f"!in({','.join(node.id for node in self.faults)})" if self.faults else ""

    def too_small(self, node: RayNode) -> str:
        if node.cpus < self.cpus:
            return f"It has too few CPUs for the {self.cpus} of ray.cpus_per_check."
        if node.memory_mb < self.memory_mb:
            return f"It offers {node.memory_mb} MB, and the check's memory_mb is {self.memory_mb}."
        return ""

    def has_hope(self, link: Link) -> bool:
        tried = {node.id for node in self.faults}
        return any(node.id not in tried and not self.too_small(node) for node in link.nodes)

    async def until_hopeless(self, link: Link) -> None:
        if not self.faults:
            await asyncio.sleep(AUTOSCALER_SECONDS)
        while self.has_hope(link):
            await link.heard.next()

    def failure(self, link: Link) -> ClusterUnavailable:
        small = {node: why for node in link.nodes if node.cpus and (why := self.too_small(node))}
        said = [f"{node.name}: {why}" for node, why in (self.faults | small).items()]
        if said[_NAMED_NODES:]:
            said[_NAMED_NODES:] = ["`agentbox cluster` lists the rest."]
        why = " ".join(said) or "None has a CPU. Add one with `ray start --address HEAD:6379`."
        return ClusterUnavailable(f"No node of the Ray cluster can run the check. {why}")


@dataclass
class Cluster(Part):
    core: Core
    artifacts: Artifacts
    _background: Background = field(default_factory=Background)
    _box_start: str = field(default_factory=partial(secrets.token_hex, 8))

    @property
    def is_used(self) -> bool:
        return self.core.settings.ray.address is not None

    @cached_property
    def _connection(self) -> Connection:
        return Connection(self.core, self.core.settings.ray.address or "", self._background)

    @cached_property
    def _limit(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self.core.settings.ray.checks_at_once)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._background:
            yield

    async def baseline(
        self, check: CheckSettings, given: Input, on_first: Callable[[Run], object]
    ) -> list[Run]:
        """Only the first run. The others stay on the node, whose verdicts alone rest on them."""
        order = messages.RunBaseline(await self._setting(check, given))
        _, ran = await self._on_some_node(order, on_first)
        on_first(ran.first)
        return [ran.first]

    async def examine(
        self,
        check: CheckSettings,
        given: Input,
        patch: Artifact,
        protected: tuple[str, ...],
        on_placed: Callable[[], object],
    ) -> tuple[list[Run], Finding]:
        """Also gives the first run without the patch. `on_placed` is called as a node takes it."""
        setting = await self._setting(check, given)
        order = messages.Examine(setting, await self._pieces_of(patch), protected)
        node, answer = await self._on_some_node(order, lambda _: None, on_placed)
        assert isinstance(answer, Examined)
        found = answer.finding
        log = f"{found.log or found.reason}\n\nIt ran on the Ray node {node.id}."
        return [answer.first], replace(found, log=log)

    async def _setting(self, check: CheckSettings, given: Input) -> messages.Setting:
        await self._screen(check)
        snapshot = await self._pieces_of(given.snapshot)
        inherited = await self._pieces_of(given.inherited)
        return messages.Setting(check, snapshot, inherited, self._box_start)

    async def _screen(self, check: CheckSettings) -> None:
        words = "\n".join([*check.command, *check.environment])
        await self.artifacts.screen(words.encode(errors="replace"), "the check's command")

    async def _pieces_of(self, artifact: Artifact | None) -> Digests:
        if artifact is None:
            return ()
        await self.artifacts.require_clean(artifact.sha256)
        return tuple(await self.artifacts.pieces.of(artifact.sha256))

    async def _on_some_node(
        self,
        order: messages.RunBaseline | messages.Examine,
        on_first: Callable[[Run], object],
        on_placed: Callable[[], object] = lambda: None,
    ) -> tuple[RayNode, Ran | Examined]:
        """A command that starts on no node at all gives that as its result, as on a box."""
        search = _Search(self.core.settings.ray.cpus_per_check, order.setting.check.memory_mb)
        unstarted = []
        async with self._limit, self._connection.link() as link:
            while not search.faults or search.has_hope(link):
                with seat_on(link) as seat:
                    taking = seat.take(search.cpus, search.memory_mb, search.where)
                    try:
                        node = await first_to_end(taking, search.until_hopeless(link))
                    except NodeFault as fault:
                        raise ClusterUnavailable(f"A Ray node failed at once. {fault}") from None
                    if node is None:
                        break
                    on_placed()
                    try:
                        answer = await self._follow(seat, order, on_first)
                    except NodeFault as fault:
                        search.faults[node] = str(fault)
                        continue
                if _has_started(answer):
                    return node, answer
                search.faults[node] = "The check's command cannot start there. Install its program."
                unstarted.append((node, answer))
        if unstarted and len(unstarted) == len(search.faults):
            return unstarted[0]
        raise search.failure(link)

    async def _follow(
        self,
        seat: Seat,
        order: messages.RunBaseline | messages.Examine,
        on_first: Callable[[Run], object],
    ) -> Ran | Examined:
        is_patch = isinstance(order, messages.Examine)
        allowed = {*order.setting.snapshot, *order.setting.inherited, *getattr(order, "patch", ())}
        said = await seat.give(order)
        while True:
            match said:
                case messages.Wanted(pieces) if pieces and allowed.issuperset(pieces):
                    said = await seat.exchange(await asyncio.to_thread(self._batch, pieces))
                case messages.FirstRun(run):
                    if _has_started(Ran(run)):
                        on_first(run)
                    said = await seat.exchange()
                case messages.BadInput(why):
                    raise Unprocessable(why)
                case Ran() | Examined() if isinstance(said, Examined) == is_patch:
                    return said
                case _:
                    raise NodeFault("It sent what is no part of this check.")

    def _batch(self, digests: Digests) -> bytes:
        pieces = []
        room = _BATCH_BYTES
        for digest in digests:
            pieces.append(self.artifacts.pieces.read(digest, digest))
            if (room := room - len(pieces[-1])) <= 0:
                break
        return msgspec.msgpack.encode(pieces)

    @GetCluster.handler
    async def _get(self, caller: str, wanted: GetCluster) -> ClusterInfo:
        if not self.is_used:
            return ClusterInfo(None)
        checks = await self.core.operations.call(caller, ListChecks())
        async with self._connection.link() as link:
            await link.refresh()
            nodes = sorted(node for node in link.nodes if node.cpus and node.id > wanted.after)
            shown = nodes[: wanted.limit]
            found = await asyncio.gather(*(self._inspect(link, node, checks) for node in shown))
        return ClusterInfo(link.address, found, len(nodes) - len(shown))

    async def _inspect(
        self, link: Link, node: RayNode, checks: dict[str, CheckSettings]
    ) -> ClusterNode:
        """It reserves nothing, so a busy node answers too."""
        found = ClusterNode(*node)
        folders = {name: check.environment for name, check in checks.items()}
        try:
            with seat_on(link) as seat:
                async with asyncio.timeout(ANSWER_SECONDS):
                    await seat.take(0, 0, node.id)
                    said = await seat.give(messages.Inspect(folders))
        except TimeoutError:
            found.problem = f"It gave no answer in {ANSWER_SECONDS} s. See `ray status`."
        except NodeFault as fault:
            found.problem = str(fault)
        else:
            if isinstance(said, messages.Inspected):
                found.sandbox = said.sandbox
                found.cannot_run = said.cannot_run
        cpus = self.core.settings.ray.cpus_per_check
        for name, check in checks.items():
            if why := _Search(cpus, check.memory_mb).too_small(node):
                found.cannot_run[name] = why
        return found


def _has_started(answer: Ran | Examined) -> bool:
    if isinstance(answer, Examined):
        return answer.finding.verdict != "inconclusive"
    return bool(answer.first.tests) or answer.first.exit_code not in CANNOT_START
