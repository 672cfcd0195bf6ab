"""The blocking client. It keeps to the standard library, so that commands start quickly."""

import hashlib
import select
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from io import SEEK_END, BufferedIOBase
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from agentbox.api.operation import Operation, Result, failure
from agentbox.client.base import JSON, BaseClient

if TYPE_CHECKING:  # Most commands need none of the agents' types.
    from pathlib import Path

    from agentbox.api.files import File
    from agentbox.client.events import Event, Streamable
    from agentbox.client.files import AnyPath


class Client(BaseClient):
    """Safe to share between threads. Failures are the classes of `agentbox.errors`."""

    def __call__(self, operation: Operation[Result]) -> Result:
        target, body = operation.to_http()
        with self.request(operation.route.method, target, body, JSON) as response:
            return operation.from_http(response.status, response.read())

    def stream(self, operation: "Streamable") -> Iterator["Event"]:
        """The text and tool steps of a `Chat` or a `GetRun` as they come, and last its `Answer`."""
        from agentbox.client.events import EventReader, stream_request

        reader = EventReader()
        with self.request(*stream_request(operation), JSON) as response:
            yield from filter(None, map(reader.read, response))
        reader.check_ended()

    def upload(self, agent: str, path: "AnyPath") -> "File":
        """Send a file to the box. Its `id` then goes in the `attachments` of a `Chat`."""
        from agentbox.client import files

        return files.upload(self, agent, path)

    def download(self, file: "File", folder: "AnyPath" = ".") -> "Path":
        """Save a file of an `Answer`, under a name that is still free."""
        from agentbox.client import files

        return files.download(self, file, folder)

    @contextmanager
    def request(
        self,
        method: str,
        target: str,
        body: bytes | BufferedIOBase = b"",
        headers: Mapping[str, str] | None = None,
        on_sent: Callable[[int], object] | None = None,
    ) -> Iterator[HTTPResponse]:
        """Send any request, such as one to a pod, and stream its answer.

        `target` is a percent-encoded path with its query. A file as the body must be seekable, and
        `on_sent` is told the size of each part of the body that has gone.
        """
        if isinstance(body, bytes):
            digest, size = hashlib.sha256(body), len(body)
        else:
            body.seek(0)
            digest, size = hashlib.file_digest(body, "sha256"), body.seek(0, SEEK_END)
            body.seek(0)
        sent = {**(headers or {}), **self._authorization(method, target, digest.hexdigest())}
        sent["Content-Length"] = str(size)
        connection, response = self._connection(), None
        try:
            content = body if isinstance(body, bytes) else _blocks(body, on_sent)
            response = self._exchange(connection, method, target, content, sent)
            if on_sent and isinstance(body, bytes):
                on_sent(size)
            if response.status >= 400:
                raise failure(response.status, response.read())
            yield response
        except HTTPException as error:
            raise self._unreachable(error) from None
        finally:
            if response is not None and response.isclosed():  # It was read to its end.
                self._idle.append(connection)
            else:
                connection.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _idle(self) -> list[HTTPConnection]:
        return []

    def _connection(self) -> HTTPConnection:
        with suppress(IndexError):
            while True:
                connection = self._idle.pop()
                if connection.sock and not _closed_by_peer(connection):
                    return connection
                connection.close()
        url = urlsplit(self.url)
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        return kind(url.netloc)

    def _exchange(
        self,
        connection: HTTPConnection,
        method: str,
        target: str,
        body: bytes | Iterator[bytes],
        headers: dict[str, str],
    ) -> HTTPResponse:
        try:
            # A box that refuses a large body hangs up on it, and its answer says why.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, urlsplit(self.url).path + target, body, headers)
            return connection.getresponse()
        except OSError as error:
            raise self._unreachable(error) from None


def _blocks(file: BufferedIOBase, on_sent: Callable[[int], object] | None) -> Iterator[bytes]:
    while block := file.read(256 * 1024):
        yield block
        if on_sent:
            on_sent(len(block))


def _closed_by_peer(connection: HTTPConnection) -> bool:
    poller = select.poll()
    poller.register(connection.sock, select.POLLIN)
    return bool(poller.poll(0))
