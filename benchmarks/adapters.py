"""Each local slot through a box's HTTP API, against the ecosystem's objectives.

    python -m benchmarks.adapters

An agent's token makes the calls. Latency is of one call at a time, and throughput of 32 at a time.
Every write is synced, and the client shares the machine.
"""

import asyncio
import re
import statistics
import tempfile
import time
from itertools import count
from pathlib import Path

import aiohttp
import uvloop

from agentbox.api import agents, beads, memory
from agentbox.api.access import CreateToken
from agentbox.api.slots import DispatchEvent
from agentbox.client import Client
from agentbox.client.aio import AsyncClient
from tests.support.box import BoxProcess

SAMPLES, SECONDS, AT_ONCE = 200, 1.5, 32
CONFIG = f"""
[agents.assistant]
command = ["cat"]
[agents.clock]
command = ["bash", "-c", "for _ in {{0..{SAMPLES}}}; do sleep 0.01; echo $EPOCHREALTIME; done"]
"""
NOTE = b'{"@context": {"@vocab": "https://schema.org/"}, "text": "%s"}' % (b"words " * 150)


async def measure(name, p95_ms, per_second, call, seconds=SECONDS):
    numbers, times = count(), []
    for _ in range(SAMPLES):
        started = time.perf_counter()
        await call(next(numbers))
        times.append(1000 * (time.perf_counter() - started))

    async def keep_calling():
        while time.perf_counter() - started < seconds:
            await call(next(numbers))

    started = time.perf_counter()
    await asyncio.gather(*(keep_calling() for _ in range(AT_ONCE)))
    rate = (next(numbers) - SAMPLES) / (time.perf_counter() - started)
    p95 = statistics.quantiles(times, n=20)[-1]
    print(
        f"| {name} | {p95_ms} | {p95:.2f} | {p95_ms / p95:.0f}x "
        f"| {per_second} | {rate:,.0f} | {rate / per_second:.1f}x |",
        flush=True,
    )


def follow_a_run(box):
    """How long a line takes from a program's output to a subscriber."""
    run, delays = box.call(agents.StartRun("clock", "tick")).task_id, []
    with Client(box.url, box.operator).request("GET", f"/v1/tasks/{run}/logs/stream") as stream:
        for line in stream:
            arrived = time.time()
            delays += [1000 * (arrived - float(at)) for at in re.findall(rb"\d+\.\d+", line)]
    p95 = statistics.quantiles(delays, n=20)[-1]
    print(f"| orchestrator: event | 20 | {p95:.2f} | {20 / p95:.0f}x | | | |")


async def main(box):
    token = box.call(CreateToken("assistant")).token
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/ld+json"}
    async with (
        AsyncClient(box.url, token) as api,
        AsyncClient(box.url, box.operator) as operator,
        aiohttp.ClientSession(headers=headers, raise_for_status=True) as http,
    ):

        async def pod(method, number, body=None):
            async with http.request(method, f"{box.pod}notes/{number}.jsonld", data=body) as answer:
                assert await answer.read() == (b"" if body else NOTE)

        def text(number):
            return f"note {number} on topic{number % 97} and subject{number % 89}"

        print("| Call | p95 goal, ms | p95, ms | Inside | Goal, /s | Calls/s | Inside |")
        await measure(
            "events: dispatch", 50, 500, lambda n: api(DispatchEvent("tick", {"number": n}))
        )
        epic = (await api(beads.CreateEpic("an epic"))).id
        await measure("beads: create", 200, 50, lambda n: api(beads.CreateChild(epic, text(n))))
        ids = [bead.id for bead in (await api(beads.ListReadyBeads(epic, SAMPLES))).beads]
        await measure("beads: show", 100, 200, lambda n: api(beads.GetBead(ids[n % SAMPLES])))
        await measure("pods: write", 300, 20, lambda n: pod("PUT", n, NOTE))
        await measure("pods: read", 150, 100, lambda n: pod("GET", n % SAMPLES))
        await measure("memory: store", 500, 10, lambda n: api(memory.StoreMemory(str(n), text(n))))
        await measure("memory: get", 250, 50, lambda n: api(memory.GetMemory(str(n % SAMPLES))))
        await measure("memory: search", 250, 50, lambda n: api(memory.SearchMemory(text(n))))
        follow_a_run(box)
        await measure(
            "orchestrator: accept a run",
            2000,
            2,
            lambda n: operator(agents.StartRun("assistant", text(n))),
            seconds=0.3,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        box = BoxProcess(Path(folder, "home"), CONFIG).start()
        try:
            uvloop.run(main(box))
        finally:
            box.stop()
