"""How soon a box is ready, and what it costs while idle, beside another server.

    python -m benchmarks.start [--peer COMMAND]

The command serves HTTP on {port} of loopback, with its data in {folder}. Ready is the first answer
over HTTP. Memory is resident memory; it and the CPU time include all child processes.
"""

import argparse
import asyncio
import compileall
import shlex
import time
from statistics import median

import psutil

import agentbox
from benchmarks import pod_load
from benchmarks.common import fresh_box, serving, store_notes, timed
from tests.support.box import AGENTBOX

SIZES = (5000, 50_000)
STARTS, SETTLE_SECONDS, IDLE_SECONDS = 5, 2, 10
UP = f"{shlex.join(AGENTBOX)} up --port {{port}}"


def cost(process):
    """CPU seconds so far, and megabytes."""
    family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
    seconds = sum(sum(each.cpu_times()[:4]) for each in family)
    return seconds, sum(each.memory_info().rss for each in family) / 1e6


def measure(title, *server):
    waits = []
    for start in range(STARTS):
        with serving(*server) as (process, _, seconds):
            waits.append(1000 * seconds)
            if start == STARTS - 1:
                time.sleep(SETTLE_SECONDS)
                before, _ = cost(process)
                time.sleep(IDLE_SECONDS)
                after, megabytes = cost(process)
    idle = (after - before) / IDLE_SECONDS
    print(f"{title:42}{median(waits):9.0f}{megabytes:9.0f}{idle:10.1%}", flush=True)


def add(box, count):
    store_notes(box, count)
    load = pod_load.Pod("127.0.0.1", box.port, box.operator, connections=16, setup_seconds=300)
    puts = [pod_load.Call("PUT", f"{box.pod}{count}/{n}", body=pod_load.DOC) for n in range(count)]
    asyncio.run(load.send_all(puts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="COMMAND")
    peer = parser.parse_args().peer
    compileall.compile_dir(agentbox.__path__[0], quiet=1)  # As an installed package is.
    print(f"{'':42}{'ready, ms':>9}{'idle MB':>9}{'idle CPU':>10}")
    if peer:
        measure("the peer, empty", peer)
    measure("a first run", f"env AGENTBOX_HOME={{folder}} {UP}", "/ready")
    with fresh_box() as box:
        for stored, size in zip((0, *SIZES), SIZES, strict=False):
            add(box, size - stored)
            box.stop()
            measure(f"{size:,} events and as many documents", UP, "/ready", box.environment)
            box.start()
            print(f"{'  agentbox status':42}{timed(lambda: box.cli('status'), 9):9.0f}", flush=True)


if __name__ == "__main__":
    main()
