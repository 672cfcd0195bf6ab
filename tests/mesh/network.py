"""What lies between boxes, on loopback: cables that can be cut, and other people's relays."""

import asyncio
import json
import socket
import threading
from contextlib import suppress

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed


class Service:
    """Listens on a free port, with an event loop on a thread of its own."""

    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.port = self._run(self._listen())
        self.url = f"ws://127.0.0.1:{self.port}/"

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(20)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        async def end():
            await self._close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        self._run(end())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Cable(Service):
    """Leads to a box, which gives it out as its address. Left unplugged, it is a NAT."""

    def __init__(self):
        self.box, self.is_cut, self.bytes = None, False, 0
        self._ends, self._frozen = set(), set()
        super().__init__()
        self.config = f'[server]\npublic_urls = ["http://127.0.0.1:{self.port}"]\n'

    def cut(self):
        self.is_cut = True
        self._run(self._drop())

    def mend(self):
        self.is_cut = False

    def freeze(self):
        """The open connections go silent, without closing."""
        self._frozen = set(self._ends)

    async def _listen(self):
        self._server = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        return self._server.sockets[0].getsockname()[1]

    async def _close(self):
        self._server.close()
        await self._drop()

    async def _drop(self):
        for end in list(self._ends):
            end.transport.abort()

    async def _carry(self, near_reader, near):
        async def pump(reader, writer):
            with suppress(OSError):
                while data := await reader.read(65536):
                    if writer not in self._frozen:
                        self.bytes += len(data)
                        writer.write(data)
                        await writer.drain()
            writer.close()
            self._ends.discard(writer)

        self._ends.add(near)
        with suppress(OSError, asyncio.CancelledError):
            if self.box and not self.is_cut:
                far_reader, far = await asyncio.open_connection("127.0.0.1", self.box.port)
                self._ends.add(far)
                await asyncio.gather(pump(near_reader, far), pump(far_reader, near))
        near.close()
        self._ends.discard(near)


class SdkRelay(Service):
    """nostr-sdk's relay. It has NIP-77, and can ask for NIP-42."""

    def __init__(self, auth=False):
        self._auth = auth
        super().__init__()

    async def _listen(self):
        import nostr_sdk as sdk

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        builder = sdk.RelayBuilder().addr("127.0.0.1").port(port)
        builder = builder.rate_limit(sdk.RateLimit(max_reqs=1000, notes_per_minute=1_000_000))
        if self._auth:
            builder = builder.nip42(sdk.RelayBuilderNip42(mode=sdk.RelayBuilderNip42Mode.BOTH))
        self._relay = sdk.LocalRelay(builder)
        await self._relay.run()
        return port

    async def _close(self):
        self._relay.shutdown()


class PlainRelay(Service):
    """Has no NIP-77, caps its pages, and challenges only after a refusal.

    `verdict` gives the refusal of an event, if any, and `keeps` says whether an OK is honest.
    """

    wants_auth = True

    def __init__(self, cap=20):
        self.cap, self.events, self.filters, self.offers = cap, {}, [], []
        self.verdict, self.keeps = lambda event: "", lambda event: True
        self._subscriptions, self.dials = {}, 0
        super().__init__()

    def hang_up(self):
        async def close():
            await asyncio.gather(*(client.close() for client in self._server.connections))

        self._run(close())

    async def _listen(self):
        self._server = await serve(self._converse, "127.0.0.1", 0, close_timeout=0.2)
        return self._server.sockets[0].getsockname()[1]

    async def _close(self):
        self._server.close()
        await self._server.wait_closed()

    async def _converse(self, client):
        known = challenged = False
        self.dials += 1
        with suppress(ConnectionClosed):
            async for text in client:
                match json.loads(text):
                    case ["AUTH", proof]:
                        known = ["challenge", "prove"] in proof["tags"]
                        await _send(client, "OK", proof["id"], known, "")
                    case ["REQ", name, _] if self.wants_auth and not known:
                        await _send(client, "CLOSED", name, "auth-required: who is this?")
                        if not challenged:
                            challenged = True
                            await _send(client, "AUTH", "prove")
                    case ["REQ", name, filter]:
                        await self._query(client, name, filter)
                    case ["CLOSE", name]:
                        self._subscriptions.pop((client, name), None)
                    case ["EVENT", event]:
                        await self._take(client, event)
                    case _:
                        await _send(client, "NOTICE", "unknown command")

    async def _query(self, client, name, filter):
        self.filters.append(filter)
        self._subscriptions[client, name] = filter
        found = [event for event in list(self.events.values()) if _matches(filter, event)]
        found.sort(key=lambda event: (-event["created_at"], event["id"]))
        for event in found[: min(self.cap, filter.get("limit", self.cap))]:
            await _send(client, "EVENT", name, event)
        await _send(client, "EOSE", name)

    async def _take(self, client, event):
        self.offers.append(event)
        refusal = self.verdict(event)
        if not refusal and self.keeps(event) and event["id"] not in self.events:
            self.events[event["id"]] = event
            for (reader, name), filter in list(self._subscriptions.items()):
                if _matches(filter, event):
                    with suppress(ConnectionClosed):
                        await _send(reader, "EVENT", name, event)
        await _send(client, "OK", event["id"], not refusal, refusal)


async def _send(client, *message):
    await client.send(json.dumps(message))


def _matches(filter, event):
    addressees = [tag[1] for tag in event["tags"] if tag[0] == "p"]
    return (
        event["kind"] in filter.get("kinds", [event["kind"]])
        and filter.get("since", 0) <= event["created_at"] <= filter.get("until", 2**53)
        and ("#p" not in filter or any(key in filter["#p"] for key in addressees))
    )
