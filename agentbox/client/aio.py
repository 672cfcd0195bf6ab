"""The asyncio client."""

from functools import cached_property
from hashlib import sha256
from typing import Self

import aiohttp
from yarl import URL

from agentbox.api.operation import Operation, Result
from agentbox.client.base import JSON, BaseClient


class AsyncClient(BaseClient):
    async def __call__(self, operation: Operation[Result]) -> Result:
        method, (target, body) = operation.route.method, operation.to_http()
        headers = JSON | self._authorization(method, target, sha256(body).hexdigest())
        url = URL(self.url + target, encoded=True)  # Exactly as it was signed.
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False
            ) as response:
                return operation.from_http(response.status, await response.read())
        except aiohttp.ClientError as error:
            raise self._unreachable(error) from None

    async def close(self) -> None:
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(sock_connect=30), cookie_jar=aiohttp.DummyCookieJar()
        )
