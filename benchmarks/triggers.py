"""What stored triggers cost an idle box, and how promptly one fires among them."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil

from agentbox.api.triggers import AddTrigger, ListTriggers
from agentbox.client import Client
from agentbox.times import timestamp
from benchmarks.common import fresh_box, timed
from tests.support.phone import Phone

CAUSES = [{"cron": "0 8 29 2 *"}, {"every": "30d"}, {"at": "in 60 days"}, {"webhook": True}]
CLIENTS = 4


def store(box, count):
    def store_share(first):
        with Client(box.url, box.operator) as client:
            for number in range(first, count, CLIENTS):
                client(AddTrigger("assistant", f"errand {number}", **CAUSES[first % len(CAUSES)]))

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(store_share, range(CLIENTS)))


def report_idle(box, count, seconds):
    began = time.perf_counter()
    process = psutil.Process(box.restart().process.pid)
    restart = time.perf_counter() - began
    time.sleep(1)
    before = cpu_seconds(process)
    time.sleep(seconds)
    busy = 1000 * (cpu_seconds(process) - before) / seconds
    megabytes = process.memory_info().rss >> 20
    print(f"{count:,} triggers: idle CPU {busy:.2f} ms a second, {megabytes} MB, ", end="")
    print(f"restart {restart:.2f} s", flush=True)


def cpu_seconds(process):
    """Of the event loop's thread, to the nanosecond. psutil counts in steps of 10 ms."""
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9


def delay(box, phone, number):
    """From a reminder's time until a phone has it, in milliseconds."""
    due = round(time.time() + 0.5, 3)
    box.call(AddTrigger("assistant", f"tea {number}", at=timestamp(due), plain=True))
    phone.told(f"Reminder: tea {number}")
    return 1000 * (time.time() - due)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=10_000)
    parser.add_argument("--idle-seconds", type=float, default=5)
    options = parser.parse_args()
    with fresh_box() as box:
        report_idle(box, 0, options.idle_seconds)
        store(box, options.count)
        report_idle(box, options.count, options.idle_seconds)
        phone = Phone(box)
        delays = [delay(box, phone, number) for number in range(10)]
        print(f"due until on the phone: median {median(delays):.0f} ms, most {max(delays):.0f} ms")
        print(f"listing 100: {timed(lambda: box.call(ListTriggers()), 5):.1f} ms")


if __name__ == "__main__":
    main()
