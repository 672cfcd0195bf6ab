"""A browser's session is bound to a key of the browser's, which signs each request (RFC 9449).

Used proofs are kept in memory, since a write for each read would make the console look again
without end. A proof carries this run's nonce, so none outlives a restart.
"""

import asyncio
import secrets
import time
from collections import OrderedDict
from importlib import import_module

from aiohttp import web
from msgspec import Struct

from agentbox.core.addresses import Addresses
from agentbox.errors import Unauthorized

_STALE = "The DPoP proof lacks the box's present nonce. Get it from /v1/console/nonce."


class _Claims(Struct):
    nonce: str = ""


class BrowserProofs:
    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self._nonce = ""
        self._used = OrderedDict[str, int]()
        """When each grows too old, by its id."""

    async def nonce(self) -> str:
        if not self._nonce:
            await asyncio.to_thread(import_module, "agentbox.core.dpop")
            self._nonce = self._nonce or secrets.token_urlsafe(16)
        return self._nonce

    def spend(self, request: web.BaseRequest, token: str, thumbprint: str) -> None:
        """Refuse a request unless that key has signed it, and it is the proof's first use."""
        if not self._nonce:
            raise Unauthorized(_STALE)
        from agentbox.core import dpop

        now = time.time()
        proof = dpop.sent_with(request)
        urls = self._addresses.urls(request.headers, request.raw_path)
        checked = dpop.check(proof, request.method, urls, now, token=token, bound_to=thumbprint)
        _, claims = dpop.refusing("DPoP proof", lambda: dpop.unpack(proof, _Claims))
        if claims.nonce != self._nonce:
            raise Unauthorized(_STALE)
        if checked.id in self._used:
            raise Unauthorized("The box has had this request before (replay), and may have acted.")
        while self._used and next(iter(self._used.values())) + 1 < now:
            self._used.popitem(last=False)
        self._used[checked.id] = checked.stale_at
