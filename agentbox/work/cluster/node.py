"""The program that does one order on a node. It talks on its standard streams, and has no Ray.

A patch is compared only with runs on this same node. Against another node's, a package that just
one of them lacks would look like a fix, or like the worker's fault.
"""

import asyncio
import os
import shutil
import socket
import sys
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct
from platformdirs import user_cache_path

from agentbox.background import first_to_end
from agentbox.errors import AgentboxError, StorageFull, Unavailable, Unprocessable
from agentbox.sandbox.launcher import Sandbox, base_env
from agentbox.storage.disk import has_room, naming_a_full_disk
from agentbox.work.checking.environment import last_changed
from agentbox.work.checking.examine import Bench, baseline, examine
from agentbox.work.checking.run import Run
from agentbox.work.checkout import trees
from agentbox.work.cluster import messages
from agentbox.work.cluster.cache import Cache
from agentbox.work.cluster.frames import framed, read_frame
from agentbox.work.cluster.messages import Answer, Digests, Order, Setting

_WANTED_AT_ONCE = 512


class _Baseline(Struct):
    runs: list[Run]


@dataclass
class Box:
    """The other end."""

    inbox: asyncio.Queue[bytes] = field(default_factory=asyncio.Queue)

    def send(self, data: bytes) -> None:
        sys.stdout.buffer.write(framed(data))
        sys.stdout.buffer.flush()

    def tell_first(self, run: Run) -> None:
        self.send(messages.encode(messages.FirstRun(run)))

    async def pieces(self, digests: list[str]) -> list[bytes]:
        self.send(messages.encode(messages.Wanted(tuple(digests[:_WANTED_AT_ONCE]))))
        return msgspec.msgpack.decode(await self.inbox.get(), type=list[bytes])

    async def listen(self) -> None:
        """Until it goes."""
        stream = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(stream)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
        with suppress(EOFError):
            while True:
                self.inbox.put_nowait(await read_frame(stream))


@dataclass
class Node:
    box: Box
    cache: Cache
    folder: Path
    sandbox: Sandbox

    async def do(self, order: Order) -> Answer:
        backend = await self._backend()
        if shutil.which("git", path=base_env()["PATH"]) is None:
            raise Unavailable("It has no git. Install it there.")
        if isinstance(order, messages.Inspect):
            lacking = {name: _lack(folders) for name, folders in order.environments.items()}
            return messages.Inspected(backend, {name: why for name, why in lacking.items() if why})
        if why := _lack(order.setting.check.environment):
            raise Unavailable(why)
        if isinstance(order, messages.RunBaseline):
            return messages.Ran((await self._baseline(order.setting, self.box.tell_first))[0])
        return await self._examine(order)

    async def _backend(self) -> str:
        try:
            return await self.sandbox.backend()
        except Unavailable:
            self._require_room()
            raise Unavailable(
                "No sandbox can start there. It needs Linux 6.12 or later with Landlock, or a "
                "bubblewrap that may make namespaces (see docs/code.md)."
            ) from None

    async def _examine(self, order: messages.Examine) -> Answer:
        async def apply(tree: Path, only: Collection[str] | None) -> list[str]:
            changes = await trees.apply(self.sandbox.spawn, tree, self._whole(order.patch), only)
            return [change.path for change in changes]

        before = await self._baseline(order.setting, lambda _: None)
        await self._fetch(order.patch)
        found = await examine(self._bench(order.setting), apply, order.protected, before)
        if found.verdict != "passed":
            self._require_room()
        return messages.Examined(before[0], found)

    async def _baseline(self, setting: Setting, on_first: Callable[[Run], object]) -> list[Run]:
        state = socket.gethostname(), last_changed(setting.check)  # Nodes may share a home.
        async with self.cache.entry(messages.encode(setting) + repr(state).encode()) as kept:
            with suppress(ValueError):
                known: _Baseline = messages.decode(kept.read(), _Baseline)
                return known.runs
            runs = await baseline(self._bench(setting), on_first)
            if not runs[0].succeeded:
                self._require_room()
            kept.seek(0)
            kept.truncate()
            kept.write(messages.encode(_Baseline(runs)))
            return runs

    def _bench(self, setting: Setting) -> Bench:
        async def unpack(tree: Path) -> None:
            await self._fetch(setting.snapshot)
            await self._fetch(setting.inherited)
            snapshot = self._stream(setting.snapshot) if setting.snapshot else None
            await trees.unpack(self.sandbox.spawn, tree, snapshot)
            if setting.inherited:
                await trees.apply(self.sandbox.spawn, tree, self._whole(setting.inherited))

        return Bench(self.sandbox, setting.check, unpack)

    async def _fetch(self, digests: Digests) -> None:
        """While another check fetches the same artifact, this one waits for it."""
        if not (absent := [digest for digest in digests if not (self.folder / digest).exists()]):
            return
        async with self.cache.entry("".join(digests).encode()):
            lacking = self.cache.take(absent, self.folder)
            while lacking:
                pieces = await self.box.pieces(lacking)
                for piece in pieces:
                    self.cache.add(piece, self.folder)
                del lacking[: len(pieces)]

    async def _stream(self, digests: Digests) -> AsyncIterator[bytes]:
        for digest in digests:
            yield (self.folder / digest).read_bytes()

    def _whole(self, digests: Digests) -> bytes:
        return b"".join((self.folder / digest).read_bytes() for digest in digests)

    def _require_room(self) -> None:
        """What went badly on a full disk proves nothing."""
        if not has_room(self.folder):
            raise StorageFull


def _lack(environment: Collection[str]) -> str:
    for folder in environment:
        if not os.access(f"{Path(folder).expanduser()}/", os.R_OK | os.X_OK):
            return (
                f"It cannot read {folder}, the check's environment. Install the same "
                "dependencies there, or mount the folder at that path."
            )
    return ""


async def answer(box: Box) -> None:
    box.send(messages.version().encode())
    order = messages.decode(await box.inbox.get(), Order)
    cache = Cache(user_cache_path("agentbox-node"))
    found: Answer
    try:
        with naming_a_full_disk():
            async with cache.own_folder() as folder:
                # Never "none", whatever the box uses: unconfined code could command the cluster.
                sandbox = Sandbox(folder, "auto")
                try:
                    found = await Node(box, cache, folder, sandbox).do(order)
                finally:
                    await sandbox.close()
    except StorageFull:
        found = messages.Unfit(f"Its disk is full. Free some space for {cache.folder}.")
    except Unprocessable as error:
        found = messages.BadInput(str(error))
    except AgentboxError as error:
        found = messages.Unfit(str(error))
    except OSError as error:
        found = messages.Unfit(f"{error}. It works in {cache.folder}, which XDG_CACHE_HOME moves.")
    box.send(messages.encode(found))


async def main() -> None:
    box = Box()
    await first_to_end(answer(box), box.listen())


if __name__ == "__main__":
    asyncio.run(main())
