"""Every kernel of the box: each caller's named sessions, a warm spare, and clean ones."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from agentbox.background import Background
from agentbox.core.core import Core, Part
from agentbox.core.sources import EXPIRY_CHECK_SECONDS, current_sources, require_standing
from agentbox.errors import RateLimited, Unavailable
from agentbox.harness import wire
from agentbox.harness.kernels.box_calls import BoxCalls, no_calls
from agentbox.harness.kernels.policy import policy_for
from agentbox.harness.kernels.process import MODULE, Kernel, Serve
from agentbox.harness.kernels.session import Session
from agentbox.harness.kernels.traces import Traces
from agentbox.harness.learning.find_repairs import Repairs
from agentbox.identity.rights import Right
from agentbox.sandbox.launcher import save_bytecode

T = TypeVar("T")
Work = Callable[[Session, Repairs], Awaitable[T]]
MAX_SESSIONS = 16
MAX_CLEAN_KERNELS = 4
INLINE_PLOTS = "module://matplotlib_inline.backend_inline"


class SessionId(NamedTuple):
    """A kernel is confined to one workspace, so each side workspace has sessions of its own."""

    owner: str
    workspace: str
    name: str


@dataclass
class _Entry:
    """What a session's name keeps while kernels die and are replaced under it."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    session: Session | None = None
    repairs: Repairs = field(default_factory=Repairs)
    users: int = 0
    idle: asyncio.TimerHandle | None = None


class Kernels(Part):
    def __init__(self, core: Core, traces: Traces, bridge: BoxCalls) -> None:
        self._core = core
        self._traces = traces
        self._bridge = bridge
        self._entries: dict[SessionId, _Entry] = {}
        self._spares: dict[str, asyncio.Task[Kernel]] = {}
        self._live: set[Kernel] = set()
        self._background = Background()
        self._work: set[asyncio.Task[object]] = set()
        self._compiled: asyncio.Task[None] | None = None
        self._clean_limit = asyncio.Semaphore(MAX_CLEAN_KERNELS)
        self._stopping = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._core.sandbox.sweep()
        self._core.sandbox.start()
        try:
            async with self._background:
                self._background.start(self._watch_for_expiry())
                yield
                await self.hang_up()
        finally:
            await asyncio.gather(*map(self._close, list(self._live)))

    async def hang_up(self) -> None:
        """End every kernel, and let running cells leave their traces."""
        self._stopping = True
        for spare in self._spares.values():
            spare.cancel()
        for kernel in self._live:
            kernel.kill("the box is stopping")
        if self._work:
            await asyncio.wait(self._work)

    def session(self, wanted: SessionId) -> Session | None:
        """The session, if its kernel is alive."""
        entry = self._entries.get(wanted)
        return entry.session if entry and entry.session and entry.session.kernel.alive else None

    async def use(self, wanted: SessionId, work: Work[T]) -> T:
        """Wait until the session is free. If the caller stops waiting, the work is interrupted."""
        entry = self._enter(wanted)
        try:
            await entry.lock.acquire()
        except asyncio.CancelledError:
            self._leave(wanted)
            raise
        running = asyncio.create_task(self._run_and_release(wanted, entry, work))
        self._work.add(running)
        running.add_done_callback(self._work.discard)
        try:
            result = await asyncio.shield(running)
        except asyncio.CancelledError:
            self._background.start(self._abandon(running, entry))
            raise
        require_standing(self._core.grants, current_sources.get())
        return result

    async def reset(self, wanted: SessionId) -> Session | None:
        """Gives the session that this ended, if its kernel was alive."""
        if wanted not in self._entries:
            return None
        if ended := self.session(wanted):
            ended.kernel.kill("it was reset")
        entry = self._enter(wanted)
        try:
            async with entry.lock:
                if session := entry.session:
                    entry.session = None
                    await self._close(session.kernel)
        finally:
            self._leave(wanted)
        return ended

    def side_workspace_ended(self, owner: str, workspace: str) -> None:
        for one in self._sessions_of(owner):
            if one.workspace == workspace:
                self._background.start(self.reset(one))

    def kill_unauthorised(self) -> None:
        """Code that a cell leaves running cannot be told from the rest, so its kernel must end."""
        grants = self._core.grants
        for one in self._entries:
            if (session := self.session(one)) is None:
                continue
            if not grants.allows(one.owner, Right.ACT):
                session.kernel.kill("its agent's grant ended")
            elif not grants.stand(tuple(session.kernel.sources)):
                session.kernel.kill("a token or grant that had run code in it ended")

    async def _watch_for_expiry(self) -> None:
        while True:
            await asyncio.sleep(EXPIRY_CHECK_SECONDS)
            self.kill_unauthorised()

    @contextlib.asynccontextmanager
    async def clean(self, caller: str) -> AsyncIterator[Session]:
        """A session with an empty workspace and no `box`, for one use."""
        async with self._clean_limit:
            with self._core.sandbox.scratch_workspace() as workspace:
                kernel = await self._start(Path(workspace), {}, no_calls)
                try:
                    yield Session(kernel, self._traces, caller, self._core.sandbox.status)
                finally:
                    await self._close(kernel)

    def _sessions_of(self, owner: str) -> list[SessionId]:
        return [one for one in self._entries if one.owner == owner]

    def _enter(self, wanted: SessionId) -> _Entry:
        if wanted not in self._entries:
            names = [one.name for one in self._sessions_of(wanted.owner)]
            if len(names) >= MAX_SESSIONS:
                raise RateLimited(
                    f"You have {MAX_SESSIONS} kernels already. Reset one of: {', '.join(names)}."
                )
            self._entries[wanted] = _Entry()
        entry = self._entries[wanted]
        entry.users += 1
        if entry.idle:
            entry.idle.cancel()
        return entry

    def _leave(self, used: SessionId) -> None:
        entry = self._entries[used]
        entry.users -= 1
        if entry.users:
            return
        if entry.session:
            entry.idle = self._after_idling(self._expire, used)
        else:
            del self._entries[used]

    def _after_idling(self, action: Callable[..., None], *args: object) -> asyncio.TimerHandle:
        seconds = self._core.settings.harness.idle_timeout_s
        return asyncio.get_running_loop().call_later(seconds, action, *args)

    def _expire(self, idle: SessionId) -> None:
        if session := self._entries.pop(idle).session:
            self._background.start(self._close(session.kernel))

    async def _run_and_release(self, wanted: SessionId, entry: _Entry, work: Work[T]) -> T:
        try:
            if entry.session and not entry.session.kernel.alive:
                self._background.start(self._close(entry.session.kernel))
                entry.session = None
            if entry.session is None:
                kernel = await self._fresh(wanted.owner, wanted.workspace)
                entry.session = Session(
                    kernel, self._traces, wanted.owner, self._core.sandbox.status
                )
                # Starting the next spare at once would hold up a quick first cell.
                asyncio.get_running_loop().call_later(0.02, self._warm_spare, wanted.owner)
            return await work(entry.session, entry.repairs)
        finally:
            entry.lock.release()
            self._leave(wanted)

    async def _abandon(self, running: asyncio.Task[T], entry: _Entry) -> None:
        while not running.done() and not (entry.session and entry.session.interrupt()):
            await asyncio.wait([running], timeout=0.05)

    async def _fresh(self, caller: str, workspace: str) -> Kernel:
        if not workspace and (spare := self._spares.pop(caller, None)):
            if (kernel := await spare).alive:
                return kernel
            await self._close(kernel)
        return await self._start_for(caller, workspace)

    def _warm_spare(self, caller: str) -> None:
        """A sandbox is made for one workspace, so each caller that uses kernels has a spare."""
        if caller not in self._spares and not self._stopping:
            self._spares[caller] = spare = self._background.start(self._start_for(caller))
            self._after_idling(self._drop_spare, caller, spare)

    def _drop_spare(self, caller: str, spare: asyncio.Task[Kernel]) -> None:
        if self._spares.get(caller) is not spare:
            return
        if self._sessions_of(caller):
            self._after_idling(self._drop_spare, caller, spare)
            return
        del self._spares[caller]
        if not spare.done():
            spare.cancel()
        elif not spare.cancelled() and not spare.exception():
            self._background.start(self._close(spare.result()))

    async def _start_for(self, caller: str, workspace: str = "") -> Kernel:
        serve = partial(self._bridge.serve, caller, workspace=workspace)
        folder = self._core.workspace(caller, workspace)
        return await self._start(folder, self._bridge.signatures, serve)

    async def _start(
        self, workspace: Path, calls: dict[str, wire.Signature], serve: Serve
    ) -> Kernel:
        await self._core.sandbox.backend()
        self._compiled = self._compiled or self._background.start(
            save_bytecode("IPython", f"{MODULE}.shell")
        )
        await asyncio.shield(self._compiled)
        policy = policy_for(self._core, workspace, MPLBACKEND=INLINE_PLOTS)
        kernel = await Kernel.start(self._core.sandbox, policy, calls, serve)
        if self._stopping:
            await kernel.close()
            raise Unavailable("The box is stopping. Try again once it is back.")
        self._live.add(kernel)
        return kernel

    async def _close(self, kernel: Kernel) -> None:
        await kernel.close()
        self._live.discard(kernel)
