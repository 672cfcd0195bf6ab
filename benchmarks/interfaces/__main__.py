"""One call of each feature through each interface that has it, in a small box and a large one.

    python -m benchmarks.interfaces [--times 100] [--only WORD] [--seed N]

The small box holds 20 of each thing, and a text has 1 kB. The large one has so many times both, as
far as the limits allow. Each cell is the median in the small box, and then in the large one, in
milliseconds. Any refusal ends the run. Mesh, payments and the console have benchmarks of their own.
"""

import argparse
import resource
import time
from pathlib import Path
from statistics import median

from benchmarks.interfaces.cases import FEATURES
from benchmarks.interfaces.scene import new_scene

CALLS = {"Python": 11, "HTTP": 11, "MCP": 11, "command": 3}
COLUMNS = (*CALLS, "box's CPU", "command's CPU")


def cpu_of(box):
    """In seconds, without its children. The usual counters are too coarse for one call."""
    threads = Path(f"/proc/{box.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def cpu_of_commands():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(box, case):
    """The box's CPU is that for the first interface."""
    figures = {}
    for name, way in case.ways.items():
        samples = []
        for _ in range(CALLS[name]):
            given = case.make()
            in_box, in_commands, began = cpu_of(box), cpu_of_commands(), time.perf_counter()
            way(given)
            wait = time.perf_counter() - began
            samples.append((wait, cpu_of(box) - in_box, cpu_of_commands() - in_commands))
        figures[name], in_box, in_commands = (1000 * median(s) for s in zip(*samples, strict=True))
        figures.setdefault("box's CPU", in_box)
        if name == "command":
            figures["command's CPU"] = in_commands
    return figures


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--times", type=int, default=100)
    parser.add_argument("--only", action="append", choices=FEATURES)
    parser.add_argument("--seed", type=int, default=0, help="chooses the texts")
    options = parser.parse_args()
    print(f"{'ms: small; large':34}{''.join(f'{name:>15}' for name in COLUMNS)}")
    with new_scene(1, options.seed) as small, new_scene(options.times, options.seed) as large:
        for feature in options.only or FEATURES:
            for one, other in zip(FEATURES[feature](small), FEATURES[feature](large), strict=True):
                few, many = measure(small.box, one), measure(large.box, other)
                cells = (f"{few[n]:.1f}; {many[n]:.1f}" if n in few else "" for n in COLUMNS)
                title = f"{feature}: {one.title}"
                print(f"{title:34}{''.join(f'{cell:>15}' for cell in cells)}", flush=True)


if __name__ == "__main__":
    main()
