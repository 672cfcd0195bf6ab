"""Black-box load test of a Solid pod on loopback.

Use a throwaway pod: each workload leaves a sub-container behind (those for listing are reused).
Requests are built and signed before the clock starts, every answer is checked and every write
is read back. A workload that is unsupported or fails (exit status 1) gets a reason, not a rate.
"""

import argparse
import asyncio
import hashlib
import json
import re
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from urllib.parse import urljoin, urlsplit

from agentbox.nostr import nip98
from agentbox.nostr.keys import SecretKey

LOOPBACK = {"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "[::1]": "::1"}
CONTAINER = re.compile(r"http://([^/]+?)(?::(\d{1,5}))?/(?:[\w.~%-]+/)*", re.ASCII)
MEMBER = re.compile(rb"member-\d+\.jsonld")
WORKLOADS = ("get-jsonld", "get-turtle", "put", "post", "patch", "list-1000", "list-10000")
BATCH = 500  # Set-up requests signed at a time, so that no token grows stale.
GRACE = 30.0  # Seconds that an answer may take after the last request was due.
JSONLD, TURTLE = "application/ld+json", "text/turtle"
VALUES = [f"value-{i:02}-{'x' * 66}".encode() for i in range(10)]
FIELDS = {f"ex:p{i}": value.decode() for i, value in enumerate(VALUES)}
DOC = json.dumps({"@context": {"ex": "urn:example:"}, "@id": "#it", **FIELDS}).encode().ljust(1024)
PATCH = b"""@prefix solid: <http://www.w3.org/ns/solid/terms#> .
_:patch a solid:InsertDeletePatch ; solid:inserts { <#it> <urn:example:added> "%s" . } ."""


class Failed(Exception):
    """The server answered wrongly, late or not at all."""


class Unsupported(Failed):
    """The server declines this kind of request."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Call:
    method: str
    url: str
    media: str = JSONLD  # Accept for a GET, Content-Type otherwise.
    body: bytes = b""
    valid: Callable[[bytes], bool] = lambda _: True

    def check(self, reply: Reply) -> None:
        what = f"{self.method} {self.media}: HTTP {reply.status}"
        if reply.status in (405, 406, 415, 501):
            raise Unsupported(what)
        if reply.status not in {"GET": (200,), "PATCH": (200, 204, 205)}.get(self.method, (201,)):
            raise Failed(f"{what} {reply.body[:120]!r}")
        if self.method == "GET" and not reply.headers.get("content-type", "").startswith(
            self.media
        ):
            problem = Unsupported if self.media == TURTLE else Failed  # JSON-LD is what was stored.
            raise problem(f"{what} as {reply.headers.get('content-type')}")
        if not self.valid(reply.body):
            raise Failed(f"{what} with the wrong body")

    def encode(self, key: SecretKey | None) -> bytes:
        url = urlsplit(self.url)
        lines = [f"{self.method} {url.path} HTTP/1.1", f"Host: {url.netloc}"]
        if self.method == "GET":
            lines.append(f"Accept: {self.media}")
        else:
            lines += [f"Content-Type: {self.media}", f"Content-Length: {len(self.body)}"]
        if self.method == "POST":
            lines.append(f"Slug: {secrets.token_hex(8)}.jsonld")
        if key:
            digest = hashlib.sha256(self.body).hexdigest()
            lines.append(
                f"Authorization: {nip98.authorization(key, self.method, self.url, digest)}"
            )
        return "\r\n".join([*lines, "", ""]).encode() + self.body


async def read_reply(reader: asyncio.StreamReader) -> Reply:
    first, *lines = (await reader.readuntil(b"\r\n\r\n"))[:-4].decode("latin-1").split("\r\n")
    headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
    if headers.get("transfer-encoding") == "chunked":
        parts = []
        while size := int((await reader.readline()).split(b";")[0], 16):
            parts.append((await reader.readexactly(size + 2))[:-2])
        while (await reader.readline()).strip():
            pass
        body = b"".join(parts)
    else:
        body = await reader.readexactly(int(headers.get("content-length", 0)))
    return Reply(int(first.split()[1]), headers, body)


@dataclass(frozen=True)
class Pod:
    host: str
    port: int
    key: SecretKey | None
    connections: int
    setup_seconds: float

    async def send(self, calls: Sequence[Call], seconds: float) -> tuple[list[Reply], float]:
        """Send calls until they or the seconds run out; return replies in order and time taken."""
        queue = enumerate([(call, call.encode(self.key)) for call in calls])
        replies: dict[int, Reply] = {}
        start = time.perf_counter()

        async def connection() -> None:
            reader, writer = await asyncio.open_connection(self.host, self.port)
            try:
                while time.perf_counter() - start < seconds and (item := next(queue, None)):
                    index, (call, wire) = item
                    writer.write(wire)
                    reply = await read_reply(reader)
                    call.check(reply)
                    replies[index] = Reply(reply.status, reply.headers, b"")
                    if reply.headers.get("connection", "").lower() == "close":
                        writer.close()
                        reader, writer = await asyncio.open_connection(self.host, self.port)
            finally:
                writer.close()

        tasks = [asyncio.create_task(connection()) for _ in calls[: self.connections]]
        try:
            await asyncio.wait_for(asyncio.gather(*tasks), seconds + GRACE)
        except TimeoutError:
            raise Failed(f"answers still missing after {seconds + GRACE:g} s") from None
        except (OSError, EOFError, ValueError, IndexError, asyncio.LimitOverrunError) as error:
            raise Failed(f"{type(error).__name__}: {error}") from error
        finally:
            for task in tasks:
                task.cancel()
        return [replies[i] for i in range(len(replies))], time.perf_counter() - start

    async def send_all(self, calls: Sequence[Call]) -> None:
        """Send untimed calls: the fixtures before a workload and the read-back after it."""
        deadline, done = time.monotonic() + self.setup_seconds, 0
        while done < len(calls):
            if (left := deadline - time.monotonic()) <= 0:
                raise Failed(f"only {done} of {len(calls)} untimed requests fit --setup-seconds")
            done += len((await self.send(calls[done : done + BATCH], min(left, 20)))[0])


def fetch(url: str, media: str = JSONLD, added: bytes = b"") -> Call:
    """A GET that must return every value of the document, and `added`."""
    return Call("GET", url, media, valid=lambda body: all(v in body for v in (*VALUES, added)))


async def measure(pod: Pod, name: str, box: str, limit: int, seconds: float) -> dict[str, object]:
    """Prepare, time and verify one workload in the container `box`."""
    size = {"patch": min(limit, BATCH), "list-1000": 1000, "list-10000": 10000}.get(name, 1)
    members = [f"{box}member-{i}.jsonld" for i in range(size)]
    present: set[str] = set()

    def note(listing: bytes) -> bool:
        present.update(box + member.decode() for member in MEMBER.findall(listing))
        return True

    with suppress(Failed):  # A container that cannot be listed yet is filled from the start.
        await pod.send_all([Call("GET", box, TURTLE, valid=note)])
    fixtures = [Call("PUT", url, body=DOC) for url in members if url not in present]
    await replace(pod, connections=1).send_all(fixtures)
    marks = [b"added-%d-" % i for i in range(limit)]
    if name == "put":
        calls = [Call("PUT", f"{box}new-{i}.jsonld", body=DOC) for i in range(limit)]
    elif name == "post":
        calls = [Call("POST", box, body=DOC)] * limit
    elif name == "patch":  # In rotation, so that documents stay small and writers rarely meet.
        calls = [
            Call("PATCH", members[i % size], "text/n3", PATCH % m) for i, m in enumerate(marks)
        ]
    elif name.startswith("list"):
        names = {b"member-%d.jsonld" % i for i in range(size)}
        whole = lru_cache(maxsize=1)(lambda body: set(MEMBER.findall(body)) == names)
        calls = [Call("GET", box, TURTLE, valid=whole)] * limit
    else:
        calls = [fetch(members[0], TURTLE if name == "get-turtle" else JSONLD)] * limit
    replies, elapsed = await pod.send(calls, seconds)
    sent = calls[: len(replies)]
    if name == "put":
        await pod.send_all([fetch(call.url) for call in sent])
    elif name == "post":
        created = {urljoin(box, reply.headers.get("location", "")) for reply in replies}
        if len(created) < len(sent) or not all(u.startswith(box) and u != box for u in created):
            raise Failed("POST: Location is missing, repeated or outside the container")
        await pod.send_all([fetch(url) for url in created])
    elif name == "patch":
        await pod.send_all([fetch(call.url, added=marks[i]) for i, call in enumerate(sent)])
    return {"status": "ok", "per_second": round(len(sent) / elapsed, 2), "requests": len(sent)}


def secret_key(text: str) -> SecretKey:
    return SecretKey(bytes.fromhex(text))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="a writable container, such as http://localhost:3000/pod/")
    parser.add_argument("--secret-key", type=secret_key, help="hex key to sign NIP-98")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--connections", type=int, choices=range(1, 65), default=16, metavar="N")
    parser.add_argument("--requests", type=int, default=20000, help="most timed requests of each")
    parser.add_argument("--seconds", type=float, default=5, help="time for each, at most 30")
    parser.add_argument("--setup-seconds", type=float, default=300, help="time to fill or verify")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    match = CONTAINER.fullmatch(args.url)
    if not match or match[1] not in LOOPBACK or (port := int(match[2] or 80)) > 65535:
        parser.error("url must be an http:// container on loopback, ending in /")
    if not (1 <= args.requests <= 100_000 and 0.1 <= args.seconds <= 30):
        parser.error("--requests must be 1 to 100000, and --seconds 0.1 to 30")
    pod = Pod(LOOPBACK[match[1]], port, args.secret_key, args.connections, args.setup_seconds)
    results: dict[str, dict[str, object]] = {}
    for name in args.only:
        box = f"{args.url}load-{name}{'' if 'list' in name else '-' + secrets.token_hex(4)}/"
        try:
            result = asyncio.run(measure(pod, name, box, args.requests, args.seconds))
            line = f"{result['per_second']} req/s ({result['requests']} requests)"
        except Failed as error:
            result = {"status": type(error).__name__.lower(), "reason": str(error)}
            line = f"{result['status']}: {error}"
        results[name] = result
        print(f"{name:<11} {line}", file=sys.stderr if args.json else sys.stdout, flush=True)
    if args.json:
        print(json.dumps(results))
    return int(any(result["status"] == "failed" for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
