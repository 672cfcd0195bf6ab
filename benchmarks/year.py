"""A box after many days of use: its start, its idle memory, and what takes its disk.

    python -m benchmarks.year [--days 365] [--keep-days 90]

Each day has 20 chats with one file of 200 kB, a trigger, 10 cells, a token, and a checked task on
a repository that changes. A year takes about a quarter of an hour, so the default is 14 days.
"""

import argparse
import compileall
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

import agentbox
from agentbox.api.agents import Chat
from agentbox.api.disk import Prune
from agentbox.api.system import CheckAuditChain
from tests.disk.support import DAY
from tests.disk.year import household

STARTS, SETTLE_SECONDS = 5, 2


def cpu_seconds(box):
    """Of all its threads, to the nanosecond. psutil counts in steps of 10 ms."""
    threads = Path(f"/proc/{box.process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def megabytes(box):
    return psutil.Process(box.process.pid).memory_info().rss / 1e6


def report_start(title, box):
    waits, costs = [], []
    for _ in range(STARTS):
        box.stop()
        began = time.perf_counter()
        box.start()
        waits.append(1000 * (time.perf_counter() - began))
        costs.append(1000 * cpu_seconds(box))
    time.sleep(SETTLE_SECONDS)
    print(f"{title}: ready in {median(waits):.0f} ms, with {median(costs):.0f} ms of CPU; ", end="")
    print(f"idle at {megabytes(box):.1f} MB", flush=True)


def report_pruning(title, box, order):
    before, began = cpu_seconds(box), time.perf_counter()
    freed = box.call(order).bytes
    cost, wait = cpu_seconds(box) - before, time.perf_counter() - began
    print(f"{title}: {freed / 1e6:.1f} MB freed in {wait:.2f} s, with {cost:.2f} s of CPU")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.year", description=__doc__)
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--keep-days", type=int, default=90)
    options = parser.parse_args()
    compileall.compile_dir(agentbox.__path__[0], quiet=1)  # As an installed package is.
    with (
        tempfile.TemporaryDirectory() as folder,
        household(Path(folder), options.keep_days) as home,
    ):
        box = home.box
        report_start("New", box)
        columns = {}
        for day in range(1, options.days + 1):
            before = cpu_seconds(box)
            home.live_a_day()
            if day in (2, options.days // 4, options.days // 2, options.days):
                cost = cpu_seconds(box) - before
                columns[f"day {day}"] = taken = home.bytes_by_kind()
                print(f"Day {day}: {cost:.2f} s of CPU; running at {megabytes(box):.1f} MB", end="")
                print(f"; {sum(taken.values()) / 1e6:.1f} MB on disk", flush=True)
        report_start(f"After {options.days} days", box)
        print(f"Said and sent: {home.given_bytes / 1e6:.1f} MB")
        report_pruning("prune", box, Prune())
        age = options.days * DAY // 4
        order = Prune(stored=True, evidence=True, older_than=age, confirm=True)
        report_pruning("prune --stored --evidence, but for the last quarter", box, order)
        columns["pruned"] = home.bytes_by_kind()
        assert box.call(CheckAuditChain()).ok
        assert box.call(Chat("assistant", "Are you well?")).text

    print(f"{'MB':18}" + "".join(f"{title:>10}" for title in columns))
    for kind, size in columns[f"day {options.days}"].items():
        if size > 50_000:
            print(f"{kind:18}" + "".join(f"{one[kind] / 1e6:10.1f}" for one in columns.values()))
    print(f"{'all':18}" + "".join(f"{sum(one.values()) / 1e6:10.1f}" for one in columns.values()))


if __name__ == "__main__":
    main()
