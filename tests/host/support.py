"""A host on loopback that keeps what it is sent, and holds the box to the host's contract."""

import asyncio
import json
import threading
from concurrent.futures import Future

import nostr_sdk
from aiohttp import web

from tests.support.box import eventually


class FakeHost:
    def __init__(self):
        self.frames, self.posts, self.logins, self.sockets = [], [], [], []
        self.forum = []
        self.answer = {"noted": True}
        self.heard = []
        """Every byte that the box has sent, as text."""
        self.tokens, self.statuses, self.up, self.sessions = set(), [], True, True

    def __enter__(self):
        started = Future()

        async def main():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            app = web.Application()
            app.router.add_get("/wss/agent-events", self._socket)
            app.router.add_get("/forum/", self._forum)
            app.router.add_post("/api/auth/nostr", self._login)
            app.router.add_post("/{path:.*}", self._post)
            await (runner := web.AppRunner(app, shutdown_timeout=0.05)).setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            started.set_result(f"http://127.0.0.1:{runner.addresses[0][1]}")
            await self._stop.wait()
            await runner.cleanup()

        self._thread = threading.Thread(target=lambda: asyncio.run(main()), daemon=True)
        self._thread.start()
        self.url = started.result(10)
        self.config = f'[host]\nurl = "{self.url}"\n'
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    @property
    def actions(self):
        return [frame["params"]["event"] for frame in self.frames]

    @property
    def proposals(self):
        return [body for path, body, _ in self.posts if path == "/api/ontology-agent/propose"]

    def say(self, *frames):
        socket = eventually(lambda: self.sockets and self.sockets[-1])
        for frame in frames:
            self._run(socket.send_str(frame if isinstance(frame, str) else json.dumps(frame)))

    def go_down(self):
        """It forgets its sessions too, as a restart would."""
        self.up, self.tokens = False, set()
        for socket in list(self.sockets):
            self._run(socket.close())

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(10)

    def _admit(self, request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if not self.up:
            raise web.HTTPServiceUnavailable
        if request.method == "GET":  # The socket.
            admitted = scheme == "Bearer" and token in self.tokens
        else:
            admitted = scheme == "Nostr" or request.headers.get("X-Nostr-Token") in self.tokens
        if not admitted:
            raise web.HTTPUnauthorized

    async def _login(self, request):
        event = nostr_sdk.Event.from_json(await request.text())
        if not self.up or not event.verify():
            raise web.HTTPUnauthorized
        self.logins.append(event.author().to_hex())
        self.tokens.add(token := f"session-{event.id().to_hex()[:20]}" if self.sessions else "")
        return web.json_response({"success": True, "data": {"token": token}})

    async def _post(self, request):
        self._admit(request)
        self.heard.append(text := await request.text())
        self.posts.append((request.path, json.loads(text), request.headers))
        return web.json_response(self.answer, status=(self.statuses or [200]).pop(0))

    async def _forum(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for message in socket:
            _, event = message.json()
            assert nostr_sdk.Event.from_json(json.dumps(event)).verify()
            self.forum.append(event)
            await socket.send_json(["OK", event["id"], True, ""])
        return socket

    async def _socket(self, request):
        self._admit(request)
        socket = web.WebSocketResponse(protocols=["vc-agent-events.v1"])
        assert socket.can_prepare(request).protocol == "vc-agent-events.v1"
        await socket.prepare(request)
        self.sockets.append(socket)
        async for message in socket:
            assert message.type is web.WSMsgType.TEXT
            self.heard.append(message.data)
            self.frames.append(message.json())
        self.sockets.remove(socket)
        return socket


def has_shape_of(value, example):
    """Every member that the example has, with the same type. Metadata is free."""
    if not isinstance(example, dict):
        return type(value) is type(example)
    return all(
        name in value and has_shape_of(value[name], {} if name == "metadata" else member)
        for name, member in example.items()
    )
