"""The asyncio client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from hashlib import sha256
from typing import Self

import aiohttp
from yarl import URL

from agentbox.api.operation import Operation, Result, failure
from agentbox.client.base import JSON, BaseClient
from agentbox.client.events import Event, EventReader, Streamable, stream_request

_LONGEST_LINE = 16 << 20  # The last event holds the whole answer.


class AsyncClient(BaseClient):
    async def __call__(self, operation: Operation[Result]) -> Result:
        target, body = operation.to_http()
        async with self._request(operation.route.method, target, body) as response:
            return operation.from_http(response.status, await response.read())

    async def stream(self, operation: Streamable) -> AsyncIterator[Event]:
        """The text and tool steps of a `Chat` or a `GetRun` as they come, and last its `Answer`."""
        reader = EventReader()
        async with self._request(*stream_request(operation)) as response:
            if response.status != 200:
                raise failure(response.status, await response.read())
            while line := await response.content.readline(max_line_length=_LONGEST_LINE):
                if event := reader.read(line):
                    yield event
        reader.check_ended()

    async def close(self) -> None:
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @asynccontextmanager
    async def _request(
        self, method: str, target: str, body: bytes
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = JSON | self._authorization(method, target, sha256(body).hexdigest())
        url = URL(self.url + target, encoded=True)  # Exactly as it was signed.
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False
            ) as response:
                yield response
        except aiohttp.ClientError as error:
            raise self._unreachable(error) from None

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(sock_connect=30), cookie_jar=aiohttp.DummyCookieJar()
        )
