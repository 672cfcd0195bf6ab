"""A fresh box's relay beside other relays: relay_load.py's workloads, and more kinds of filter.

    uv run --group bench python -m benchmarks.relay [PEER_URL ...] [--events N]

Each peer must be empty and on loopback. The relays take turns, with the same events and queries.
"""

import argparse
import asyncio
import gc
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path

import uvloop
from coincurve import PrivateKey

from agentbox.api.access import AddMember
from benchmarks.relay_load import CONNECTIONS, Client, Json, Run, Stopwatch, frame
from tests.support.box import BoxProcess

KEY = PrivateKey(b"\x01" * 32)
SHAPE_SECONDS, SHAPE_QUERIES = 1, 2000


@contextmanager
def fresh_box() -> Iterator[BoxProcess]:
    """With default settings, and KEY as a member."""
    with tempfile.TemporaryDirectory() as folder:
        box = BoxProcess(Path(folder, "home")).start()
        try:
            box.call(AddMember(KEY.public_key_xonly.format().hex()))
            yield box
        finally:
            box.stop()


def anonymous_kib(box: BoxProcess) -> int:
    status = Path(f"/proc/{box.process.pid}/status").read_text().split()
    return int(status[status.index("RssAnon:") + 1])


def shapes(rng: random.Random, stored: list[Json]) -> dict[str, Callable[[], list[Json]]]:
    """Filters that clients send and relay_load.py does not."""
    notes = [event for event in stored if event["kind"] == 1]
    authors = sorted({note["pubkey"] for note in notes})
    topics = [f"topic{n}" for n in range(100)]

    def some(field: str, count: int = 1) -> list[str]:
        return [note[field] for note in rng.sample(notes, count)]

    def follows() -> list[str]:
        return rng.sample(authors, min(500, len(authors)))

    def when() -> int:
        return rng.choice(notes)["created_at"]

    def reply() -> Json:
        while len(tags := rng.choice(notes)["tags"]) < 2:
            pass
        return {f"#{name}": [value] for name, value in tags}

    return {
        "500 authors": lambda: [{"authors": follows(), "kinds": [1, 6], "limit": 100}],
        "500 authors, 500 notes": lambda: [{"authors": follows(), "kinds": [1], "limit": 500}],
        "500 authors, no kinds": lambda: [{"authors": follows(), "limit": 100}],
        "500 profiles": lambda: [{"authors": follows(), "kinds": [0], "limit": 500}],
        "100 ids": lambda: [{"ids": some("id", 100)}],
        "5 values of a tag": lambda: [{"#t": rng.sample(topics, 5), "kinds": [1], "limit": 100}],
        "50 threads": lambda: [{"#e": some("id", 50), "kinds": [1, 7], "limit": 500}],
        "two tags": lambda: [reply() | {"limit": 100}],
        "author and tags": lambda: [
            {"authors": some("pubkey"), "#t": rng.sample(topics, 3), "limit": 100}
        ],
        "500 authors and a tag": lambda: [
            {"authors": follows(), "#t": [rng.choice(topics)], "kinds": [1], "limit": 50}
        ],
        "four filters": lambda: [
            {"authors": some("pubkey"), "kinds": [0]},
            {"authors": some("pubkey"), "kinds": [1], "limit": 50},
            {"#p": some("pubkey"), "kinds": [1, 7], "limit": 50},
            {"#e": some("id")},
        ],
        "deep until": lambda: [{"kinds": [1], "until": when(), "limit": 100}],
        "deep until, an author": lambda: [
            {"authors": some("pubkey"), "until": when(), "limit": 50}
        ],
        "deep until, no kinds": lambda: [{"until": when(), "limit": 100}],
    }


async def time_shape(run: Run, make: Callable[[], list[Json]]) -> Json:
    pending, sizes = iter([frame("REQ", "q", *make()) for _ in range(SHAPE_QUERIES)]), []

    async def ask(client: Client) -> None:
        for request in pending:
            sizes.append(await client.request("q", request))
            if time.perf_counter() > watch.deadline:
                return

    clients = [await run.connect(writer=False) for _ in range(CONNECTIONS)]
    watch = Stopwatch(SHAPE_SECONDS)
    await asyncio.gather(*map(ask, clients))
    return watch.rates(queries=len(sizes)) | {"results": sum(sizes) / len(sizes)}


async def measure(template: Run, url: str, seed: int, more_filters: bool) -> dict[str, float]:
    run = copy(template)
    run.url, run.rng, run.clients = url, random.Random(seed), []

    async def timed(workload):
        try:
            return await workload
        finally:
            while run.clients:
                run.clients.pop().transport.disconnect()

    figures = {"ingest, events/s": (await timed(run.ingest()))["events_per_s"]}
    figures["queries/s"] = (await timed(run.query()))["queries_per_s"]
    for name, make in shapes(run.rng, run.corpus).items() if more_filters else ():
        result = await timed(time_shape(run, make))
        figures[f"  {name}, queries/s"] = result["queries_per_s"]
        figures[f"  {name}, results"] = result["results"]
    figures["OK, p50 ms"] = (await timed(run.latency()))["p50_ms"]
    fanout = await timed(run.fanout())
    figures["fan-out, deliveries/s"] = fanout["deliveries_per_s"]
    figures["one event to 200, p50 ms"] = fanout["p50_ms"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", metavar="PEER_URL", help="ws://127.0.0.1:PORT")
    parser.add_argument("--events", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--more-filters", action="store_true")
    args = parser.parse_args()
    if not all(url.startswith("ws://127.0.0.1:") for url in args.peers):
        parser.error("give each peer as ws://127.0.0.1:PORT")
    gc.disable()
    template = Run("", KEY, args.seed, args.events, cap=60)
    with fresh_box() as box:
        columns = [uvloop.run(measure(template, box.relay, args.seed, args.more_filters))]
        print(f"anonymous memory of the box afterwards: {anonymous_kib(box) / 1024:.0f} MiB")
    for url in args.peers:
        columns.append(uvloop.run(measure(template, url, args.seed, args.more_filters)))
    for name, ours in columns[0].items():
        peers = "".join(f"{peer[name]:12,.2f} {ours / peer[name]:6.2f}x" for peer in columns[1:])
        print(f"{name:38}{ours:12,.2f}{peers}")


if __name__ == "__main__":
    main()
