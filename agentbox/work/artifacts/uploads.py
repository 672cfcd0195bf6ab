"""Taking a snapshot in pieces from a key of this box."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
from aiohttp import web

from agentbox.api.work_snapshots import BATCH_PIECES, PIECES, StoredSnapshot, StoreSnapshot
from agentbox.core.core import Core, Part
from agentbox.errors import Invalid, TooLarge, Unprocessable
from agentbox.identity.rights import Right
from agentbox.work.artifacts.store import Artifacts


@dataclass
class SnapshotUploads(Part):
    core: Core
    artifacts: Artifacts

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.post(PIECES, self._take_pieces)]

    async def _take_pieces(self, request: web.Request) -> web.Response:
        admitted = await self.core.auth.admit(request, Right.ACT)
        await self.artifacts.pieces.put(admitted.key, decoded(admitted.body))
        return web.Response(status=204)

    @StoreSnapshot.handler
    async def _store(self, caller: str, order: StoreSnapshot) -> StoredSnapshot:
        pieces = self.artifacts.pieces
        if missing := await pieces.missing(caller, order.sha256, order.pieces):
            return StoredSnapshot(missing=missing)
        try:
            await self.artifacts.screen_pieces(order.sha256, order.pieces, by=caller)
        except (TooLarge, Unprocessable):  # So that no backup gets the secret.
            await self.core.db.write(partial(pieces.withdraw, source=caller, digests=order.pieces))
            raise
        return StoredSnapshot(await pieces.join("uploader", caller, order.sha256, order.pieces))


def decoded(body: bytes) -> list[bytes]:
    try:
        pieces = msgspec.msgpack.decode(body, type=list[bytes])
    except msgspec.DecodeError:
        raise Invalid("Pieces travel as a MessagePack array of binaries.") from None
    if len(pieces) > BATCH_PIECES:
        raise TooLarge(f"Send at most {BATCH_PIECES} pieces at once.")
    return pieces
