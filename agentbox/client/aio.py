"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Self

import aiohttp
from yarl import URL

from agentbox.api.files import File
from agentbox.api.operation import Operation, Result, failure
from agentbox.client import files
from agentbox.client.base import JSON, BaseClient
from agentbox.client.blocking import Client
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

    async def upload(self, agent: str, path: files.AnyPath) -> File:
        """Send a file to the box. Its `id` then goes in the `attachments` of a `Chat`."""
        with Client(self.url, self.credential) as blocking:
            return await asyncio.to_thread(blocking.upload, agent, path)

    async def download(self, file: File, folder: files.AnyPath = ".") -> Path:
        """Save a file of an `Answer`, under a name that is still free."""
        with Client(self.url, self.credential) as blocking:
            return await asyncio.to_thread(blocking.download, file, folder)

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
