"""A cell through a box's HTTP API, its synced trace included, beside jupyter_client and ipykernel.

    uv run --group bench python -m benchmarks.kernel [--sandbox bubblewrap]

The two take turns, and every answer is checked.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from jupyter_client.manager import start_new_kernel

from agentbox.api.access import CreateToken
from agentbox.api.harness import KernelExec, KernelReset
from agentbox.client import Client
from tests.support.box import BoxProcess

Cell = Callable[[str], str]
"""Runs code, and gives what it printed followed by its value."""

CELLS = {
    "value": ("{n} + 1", "{m}"),
    "print": ("x = [i * i for i in range(50)]\nprint({n} + x[1])", "{m}\n"),
}


def ours(client: Client, code: str) -> str:
    cell = client(KernelExec(code))
    return cell.stdout + (cell.result or "")


@contextmanager
def jupyter() -> Iterator[Cell]:
    manager, client = start_new_kernel(stderr=tempfile.TemporaryFile())  # noqa: SIM115

    def cell(code: str) -> str:
        parts = []

        def hear(message: dict) -> None:
            content = message["content"]
            parts.append(content.get("text") or content.get("data", {}).get("text/plain", ""))

        client.execute_interactive(code, output_hook=hear)
        return "".join(parts)

    try:
        yield cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def milliseconds(cell: Cell, kind: str, n: int) -> float:
    code, expected = (text.format(n=n, m=n + 1) for text in CELLS[kind])
    started = time.perf_counter()
    answer = cell(code)
    elapsed = time.perf_counter() - started
    assert answer == expected, (answer, expected)
    return elapsed * 1000


def show(title: str, times: list[float], peer: list[float]) -> None:
    mine, theirs = statistics.median(times), statistics.median(peer)
    print(f"{title:34} {mine:8.2f} {theirs:8.2f} {mine / theirs:7.3f}", flush=True)


def starts(client: Client, rounds: int) -> None:
    cell, peer, warm = partial(ours, client), [], []
    cold = milliseconds(cell, "value", 0)
    for n in range(rounds):
        client(KernelReset())
        time.sleep(1)  # The spare starts now, and must not slow the peer.
        started = time.perf_counter()
        with jupyter():
            peer.append((time.perf_counter() - started) * 1000)
        warm.append(milliseconds(cell, "value", n))
    rushed = []
    for n in range(rounds):
        client(KernelReset())
        rushed.append(milliseconds(cell, "value", n))
    show("first cell of a new session", warm, peer)
    show("  of sessions opened back to back", rushed, peer)
    show("  of the box's very first session", [cold], peer)
    time.sleep(1)


def round_trips(clients: dict[str, Client], cells: int) -> None:
    with jupyter() as peer:
        runners = {"peer": peer} | {name: partial(ours, c) for name, c in clients.items()}
        for kind in CELLS:
            times: dict[str, list[float]] = {name: [] for name in runners}
            for first in range(0, cells, 50):
                for name, cell in runners.items():
                    times[name] += [milliseconds(cell, kind, n) for n in range(first, first + 50)]
            for name in clients:
                show(f"{kind} cell, {name}", times[name], times["peer"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandbox", default="auto")
    parser.add_argument("--cells", type=int, default=500)
    parser.add_argument("--starts", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        box = BoxProcess(Path(folder, "home"), f'[harness]\nsandbox = "{options.sandbox}"').start()
        try:
            token = box.call(CreateToken("assistant")).token
            clients = {"token": Client(box.url, token), "NIP-98": Client(box.url, box.agent())}
            print(f"{'median, ms':34} {'agentbox':>8} {'jupyter':>8} {'ratio':>7}")
            starts(clients["token"], options.starts)
            round_trips(clients, options.cells)
        finally:
            box.stop()


if __name__ == "__main__":
    main()
