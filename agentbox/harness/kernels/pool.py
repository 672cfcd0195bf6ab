"""Every kernel of the box: each caller's named sessions, a warm spare, and clean ones."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from agentbox.background import Background
from agentbox.core.core import Core
from agentbox.core.workspaces import side_workspace
from agentbox.errors import RateLimited, Unavailable
from agentbox.harness import wire
from agentbox.harness.kernels.box_calls import Bridge, no_calls
from agentbox.harness.kernels.policy import policy_for
from agentbox.harness.kernels.process import MODULE, Kernel, Serve
from agentbox.harness.kernels.session import Session
from agentbox.harness.kernels.traces import Traces
from agentbox.harness.learning.find_repairs import Repairs
from agentbox.identity.rights import Grant, Right
from agentbox.sandbox.launcher import save_bytecode

T = TypeVar("T")
MAX_SESSIONS = 16
MAX_CLEAN_KERNELS = 4
INLINE_PLOTS = "module://matplotlib_inline.backend_inline"


@dataclass
class Seat:
    """A session's name, which outlasts the kernels that die under it."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    session: Session | None = None
    repairs: Repairs = field(default_factory=Repairs)
    users: int = 0
    idle: asyncio.TimerHandle | None = None


class Kernels:
    def __init__(self, core: Core, traces: Traces, bridge: Bridge) -> None:
        self._core, self._traces, self._bridge = core, traces, bridge
        self._seats: dict[str, dict[str, Seat]] = {}
        self._spares: dict[str, asyncio.Task[Kernel]] = {}
        self._live: set[Kernel] = set()
        self._tasks = Background()
        self._work: set[asyncio.Task[object]] = set()
        self._compiled: asyncio.Task[None] | None = None
        self._clean_turns = asyncio.Semaphore(MAX_CLEAN_KERNELS)
        self._stopping = False
        core.grants.listeners.append(self._grant_changed)
        core.on_side_workspace_end.append(self._side_workspace_ended)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with self._tasks:
                yield
                await self.stop()
        finally:
            await asyncio.gather(*map(self._close, list(self._live)))

    async def stop(self) -> None:
        """End every kernel, and let running cells leave their traces."""
        self._stopping = True
        for spare in self._spares.values():
            spare.cancel()
        for kernel in self._live:
            kernel.kill("the box is stopping")
        if self._work:
            await asyncio.wait(self._work)

    def session(self, caller: str, name: str) -> Session | None:
        seat = self._seats.get(caller, {}).get(_seat_name(name))
        return seat.session if seat and seat.session and seat.session.kernel.alive else None

    async def use(
        self, caller: str, name: str, work: Callable[[Session, Repairs], Awaitable[T]]
    ) -> T:
        """Wait for the session's turn. If the caller stops waiting, the work is interrupted."""
        seat = self._seat(caller, name := _seat_name(name))
        try:
            await seat.turn.acquire()
        except asyncio.CancelledError:
            self._leave(caller, name)
            raise
        self._work.add(task := asyncio.create_task(self._take_turn(caller, name, seat, work)))
        task.add_done_callback(self._work.discard)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self._tasks.start(self._abandon(task, seat))
            raise

    async def reset(self, caller: str, name: str) -> None:
        name = _seat_name(name)
        if (seat := self._seats.get(caller, {}).get(name)) is None:
            return
        if seat.session:
            seat.session.kernel.kill("it was reset")
        self._seat(caller, name)
        try:
            async with seat.turn:
                session, seat.session = seat.session, None
                if session:
                    await self._close(session.kernel)
        finally:
            self._leave(caller, name)

    @contextlib.asynccontextmanager
    async def clean(self, caller: str) -> AsyncIterator[Session]:
        """A session with an empty workspace and no `box`, for one use."""
        async with self._clean_turns:
            with self._core.sandbox.scratch_workspace() as workspace:
                kernel = await self._start(Path(workspace), {}, no_calls)
                try:
                    yield Session(kernel, self._traces, caller, self._core.sandbox.status)
                finally:
                    await self._close(kernel)

    def _seat(self, caller: str, name: str) -> Seat:
        seats = self._seats.setdefault(caller, {})
        if name not in seats:
            if len(seats) >= MAX_SESSIONS:
                raise RateLimited(
                    f"You have {MAX_SESSIONS} kernels already. Reset one of: {', '.join(seats)}."
                )
            seats[name] = Seat()
        seat = seats[name]
        seat.users += 1
        if seat.idle:
            seat.idle.cancel()
        return seat

    def _leave(self, caller: str, name: str) -> None:
        seat = self._seats[caller][name]
        seat.users -= 1
        if seat.users:
            return
        if seat.session:
            seat.idle = self._after_idling(self._expire, caller, name)
        else:
            del self._seats[caller][name]

    def _after_idling(self, action: Callable[..., None], *args: object) -> asyncio.TimerHandle:
        seconds = self._core.settings.harness.idle_timeout_s
        return asyncio.get_running_loop().call_later(seconds, action, *args)

    def _expire(self, caller: str, name: str) -> None:
        if session := self._seats[caller].pop(name).session:
            self._tasks.start(self._close(session.kernel))

    async def _take_turn(
        self, caller: str, name: str, seat: Seat, work: Callable[[Session, Repairs], Awaitable[T]]
    ) -> T:
        try:
            if seat.session and seat.session.kernel.alive:
                return await work(seat.session, seat.repairs)
            if seat.session:
                self._tasks.start(self._close(seat.session.kernel))
                seat.session = None
            kernel = await self._fresh(caller)
            seat.session = Session(kernel, self._traces, caller, self._core.sandbox.status)
            # Not yet: starting a process would hold up a quick first cell.
            asyncio.get_running_loop().call_later(0.02, self._warm_spare, caller)
            return await work(seat.session, seat.repairs)
        finally:
            seat.turn.release()
            self._leave(caller, name)

    async def _abandon(self, task: asyncio.Task[T], seat: Seat) -> None:
        while not task.done() and not (seat.session and seat.session.interrupt()):
            await asyncio.wait([task], timeout=0.05)

    async def _fresh(self, caller: str) -> Kernel:
        if not side_workspace.get() and (spare := self._spares.pop(caller, None)):
            if (kernel := await spare).alive:
                return kernel
            await self._close(kernel)
        return await self._start_for(caller)

    def _warm_spare(self, caller: str) -> None:
        """A sandbox is made for one workspace, so each caller that uses kernels has a spare."""
        if caller not in self._spares and not self._stopping:
            self._spares[caller] = spare = self._tasks.start(self._start_for(caller))
            self._after_idling(self._drop_spare, caller, spare)

    def _drop_spare(self, caller: str, spare: asyncio.Task[Kernel]) -> None:
        if self._spares.get(caller) is not spare:
            return
        if self._seats.get(caller):
            self._after_idling(self._drop_spare, caller, spare)
        elif (
            not self._spares.pop(caller).cancel()
            and not spare.cancelled()
            and not spare.exception()
        ):
            self._tasks.start(self._close(spare.result()))

    async def _start_for(self, caller: str) -> Kernel:
        serve = partial(self._bridge.serve, caller)
        return await self._start(self._core.workspace(caller), self._bridge.signatures, serve)

    async def _start(
        self, workspace: Path, calls: dict[str, wire.Signature], serve: Serve
    ) -> Kernel:
        await self._core.sandbox.backend()
        self._compiled = self._compiled or self._tasks.start(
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

    def _side_workspace_ended(self, caller: str, side: str) -> None:
        for name in self._seats.get(caller, {}):
            if name.endswith(f"@{side}"):
                self._tasks.start(self.reset(caller, name))

    def _grant_changed(self, grant: Grant) -> None:
        if not self._core.grants.allows(grant.key, Right.ACT):
            for seat in self._seats.get(grant.key, {}).values():
                if seat.session:
                    seat.session.kernel.kill("its agent's grant ended")


def _seat_name(session: str) -> str:
    """A kernel is confined to one workspace, so each side workspace has sessions of its own."""
    return f"{session}@{side}" if (side := side_workspace.get()) else session
