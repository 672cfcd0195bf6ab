"""What idle connections cost a box, and what heavy queries cost its other clients. Linux only.

uv run --group bench python -m benchmarks.relay_strain
"""

import asyncio
import gc
import resource
import time

import uvloop

from benchmarks.relay import KEY, anonymous_kib, fresh_box
from benchmarks.relay_load import Run, frame

IDLE, EVENTS = 5000, 50_000
HEAVY = {
    "first search": ("COUNT", "heavy", {"search": "relay"}),
    "later search": ("COUNT", "heavy", {"search": "signed note"}),
    "sync of everything": ("NEG-OPEN", "heavy", {}, "61"),
    "50 wide counts": ("COUNT", "heavy", *({"since": n} for n in range(50))),
}


async def idle(box) -> None:
    run, before = Run(box.relay, KEY, 1, 100, 10), anonymous_kib(box)
    readers = [await run.connect(writer=False) for _ in range(IDLE)]
    for reader in readers:
        mine = {"kinds": [1059], "#p": [run.rng.randbytes(32).hex()]}
        await reader.request("live", frame("REQ", "live", mine, {"#t": ["idle"]}))
    writer, started = await run.connect(writer=True), time.perf_counter()
    await writer.publish(run.notes(1, "idle"))
    for reader in readers:
        await reader.expect_events(1)
    seconds, each = time.perf_counter() - started, (anonymous_kib(box) - before) / IDLE
    print(f"{IDLE} connections: {each:.1f} KiB each; one event to all in {seconds * 1000:.0f} ms")


async def beside_heavy(box) -> None:
    run = Run(box.relay, KEY, 1, EVENTS, 10)
    await run.ingest()
    light, heavy = await run.connect(writer=False), await run.connect(writer=False)
    for name, message in HEAVY.items():
        heavy.others.clear()
        heavy.write(frame(*message))
        answered, waits = asyncio.create_task(heavy.until(lambda: heavy.others)), []
        while not answered.done():
            started = time.perf_counter()
            await light.request("q", frame("REQ", "q", {"kinds": [1], "limit": 20}))
            waits.append(1000 * (time.perf_counter() - started))
        await answered
        waits.sort()
        median, worst = waits[len(waits) // 2], waits[-1]
        print(f"{name}: {sum(waits):.0f} ms; others wait {median:.2f} ms, at worst {worst:.1f}")


def main() -> None:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (2 * IDLE, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    gc.disable()
    for measure in idle, beside_heavy:
        with fresh_box() as box:
            uvloop.run(measure(box))


if __name__ == "__main__":
    main()
