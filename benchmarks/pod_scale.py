"""What size costs a pod: a large body, and a large container.

python -m benchmarks.pod_scale [MEGABYTES MEMBERS]
"""

import asyncio
import hashlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentbox.api.pod import CreateMandate, ListContainer
from agentbox.api.pod_browser import SearchContainer
from agentbox.api.pod_tools import PodList, PodRead
from agentbox.client import Client
from benchmarks import pod_load
from benchmarks.common import fresh_box
from tests.mesh.support import CLIENT, connect
from tests.pod.support import JSON_LD, N_TRIPLES, TURTLE, Pod, rule
from tests.support.box import BoxProcess

MEGABYTES, MEMBERS = map(int, sys.argv[1:] or (1024, 100_000))


def memory(pod: Pod, field: str) -> float:
    """A figure of the box's process in MB, as Linux reports it."""
    status = Path(f"/proc/{pod.box.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


@contextmanager
def timed(what: str, end: str = "\n") -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{what}: {time.perf_counter() - start:.3f} s", end=end, flush=True)


def large_body(pod: Pod, client: Client) -> None:
    target, before = pod.url("/large").removeprefix(pod.box.url), memory(pod, "VmRSS")
    with tempfile.TemporaryFile() as file:
        for _ in range(MEGABYTES):
            file.write(os.urandom(1 << 20))
        with (
            timed(f"{MEGABYTES} MB up, signed"),
            client.request("PUT", target, file, {"Content-Type": "a/b"}),
        ):
            pass
        with timed("and down"), client.request("GET", target) as response:
            received = hashlib.file_digest(response, "sha256")
        file.seek(0)
        assert received.digest() == hashlib.file_digest(file, "sha256").digest()
    print(f"peak memory over the {before:.0f} MB before: {memory(pod, 'VmHWM') - before:.1f} MB")


def large_container(pod: Pod) -> None:
    pod.share("/", rule("acl:agentClass foaf:Agent", "RW", "accessTo default"))
    load = pod_load.Pod("127.0.0.1", pod.box.port, None, connections=16, setup_seconds=300)

    def puts(container: str, count: int) -> list[pod_load.Call]:
        names = (f"{container}{os.urandom(8).hex()}" for _ in range(count))
        return [pod_load.Call("PUT", pod.url(name), body=pod_load.DOC) for name in names]

    def milliseconds(calls: list[pod_load.Call]) -> float:
        alone = pod_load.Pod(load.host, load.port, None, connections=1, setup_seconds=300)
        return asyncio.run(alone.send(calls, 30))[1] / len(calls) * 1000

    empty = statistics.median(milliseconds(puts(f"/empty-{n}/", 100)) for n in range(9))
    asyncio.run(load.send_all(puts("/full/", MEMBERS)))
    full = statistics.median(milliseconds(puts("/full/", 100)) for _ in range(9))
    print(f"PUT: {empty:.3f} ms into an empty container, {full:.3f} ms into {MEMBERS:,} members")


def listings(pod: Pod, client: Client) -> None:
    """The peak is that of the box's process, which still has the database's cache from the PUTs."""
    box = pod.box
    client(CreateMandate(box.agent().pubkey, "/full/"))

    def get(media_type: str) -> None:
        pod.get("/full/", Accept=media_type).raise_for_status()

    ways = {
        "as Turtle": lambda: get(TURTLE),
        "as Turtle again": lambda: get(TURTLE),
        "as JSON-LD": lambda: get(JSON_LD),
        "as N-Triples": lambda: get(N_TRIPLES),
        "by Python": lambda: client(ListContainer("/full/")),
        "by the command": lambda: box.cli("pod", "ls", "/full/"),
        "for the console's first page": lambda: client(SearchContainer("/full/")),
        "for pod_list's first page": lambda: box.call(PodList("/full/"), box.agent()),
        "for pod_read's first part": lambda: box.call(PodRead("/full/"), box.agent()),
    }
    print(f"memory before listing them: {memory(pod, 'VmRSS'):.0f} MB")
    for way, action in ways.items():
        with peak(pod, way):
            action()
    with fresh_box(CLIENT) as peer:
        connect(home=box, away=peer)
        client(CreateMandate(peer.operator.pubkey, "/full/"))
        with peak(Pod(peer), "from a peer, in that box"):
            peer.call(ListContainer("/full/", box.operator.pubkey))


@contextmanager
def peak(pod: Pod, way: str) -> Iterator[None]:
    Path(f"/proc/{pod.box.process.pid}/clear_refs").write_text("5")  # Resets the peak.
    with timed(f"listing them {way}", end=", "):
        yield
    print(f"peak memory {memory(pod, 'VmHWM'):.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        pod = Pod(BoxProcess(Path(folder, "home"), CLIENT).start())
        try:
            with Client(pod.box.url, pod.box.operator) as client:
                large_body(pod, client)
                large_container(pod)
                listings(pod, client)
        finally:
            pod.box.stop()


if __name__ == "__main__":
    main()
