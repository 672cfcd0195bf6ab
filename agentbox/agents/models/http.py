"""The HTTP client under the providers' SDKs. It evens out what "OpenAI-compatible" leaves open."""

import re
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import msgspec
from yarl import URL

from agentbox.errors import TooLarge

NO_KEY = "no-key"
"""The SDKs insist on a key. This one is never sent."""
MAX_REPLY_BYTES = 64 * 1024 * 1024
CONNECT_SECONDS, SILENCE_SECONDS = 15, 600
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_END_OF_CHAT = re.compile(rb'\[DONE\]|"finish_reason": ?"')


class ModelHttp(httpx2.AsyncClient):
    """It follows no redirect, so a key goes only where the operator said."""

    def __init__(self, url: URL) -> None:
        super().__init__(
            timeout=httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
            trust_env=not _LOOPBACK.fullmatch(url.host or ""),  # For HTTPS_PROXY and NO_PROXY.
        )
        self._query = dict(url.query)
        self.streams = True
        """Off for a server that refuses to."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if not self.streams and request.url.path.endswith("/chat/completions"):
            request = _unstreamed(request)
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if key == NO_KEY:
            del request.headers["Authorization"]
        elif key and "api-version" in self._query:
            request.headers["api-key"] = key  # Where Azure looks for it.
        if self._query:
            request.url = request.url.copy_merge_params(self._query)
        options["follow_redirects"] = False
        response = await super().send(request, **options)
        if response.status_code != 200 or not options.get("stream"):
            return response
        headers = response.headers.copy()
        headers.pop("Content-Encoding", None)
        is_chat = request.url.path.endswith("/chat/completions")
        body = _ChatBody(response) if is_chat else _Body(response)
        return httpx2.Response(200, headers=headers, stream=body, request=request)


def _unstreamed(request: httpx2.Request) -> httpx2.Request:
    asked = msgspec.json.decode(request.content) | {"stream": False}
    asked.pop("stream_options", None)
    del request.headers["Content-Length"]
    return httpx2.Request(
        "POST", request.url, headers=request.headers, json=asked, extensions=request.extensions
    )


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response
        self._chunks = self._read()

    def __aiter__(self) -> AsyncIterator[bytes]:
        """An SDK comes back for what follows the last event, to use the connection again."""
        return self._chunks

    async def _read(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._response.aiter_bytes():
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise TooLarge(f"its model sent more than {MAX_REPLY_BYTES} bytes in one reply")
            yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


class _ChatBody(_Body):
    """Events, also from a server that ignores `stream`. One that stops midway is an error."""

    async def _read(self) -> AsyncIterator[bytes]:
        chunks = super()._read()
        recent = b""
        async for chunk in chunks:
            if recent := chunk.lstrip():
                break
        if not recent or recent.startswith((b"{", b"[", b"<")):
            yield _as_event(recent + b"".join([chunk async for chunk in chunks]))
            return
        yield recent
        has_ended = _END_OF_CHAT.search(recent)
        async for chunk in chunks:
            recent = recent[-20:] + chunk
            has_ended = has_ended or _END_OF_CHAT.search(recent)
            yield chunk
        if not has_ended:
            raise httpx2.ReadError("the reply stopped before its end")
        yield b"\n\n"  # Without it, a last event that lacks its blank line is dropped.


def _as_event(body: bytes) -> bytes:
    try:
        reply = msgspec.json.decode(body, type=dict[str, Any])
        if not reply.get("error"):
            choice = reply["choices"][0]
            choice["delta"] = choice.pop("message")
            for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
                call["index"] = index
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        text = body[:16_000].decode(errors="replace")
        reply = {"error": {"message": f"it did not send a chat completion: {text}"}}
    return b"data: " + msgspec.json.encode(reply) + b"\n\n"
