"""What a check costs on a local Ray cluster, beside the same check on the box.

    unshare -rn sh -c 'ip link set lo up && python -m benchmarks.cluster [--checks 5]'

The check does next to nothing, so the time is overhead: from a result to its verification.
"""

import argparse
import json
import socket
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.common import fresh_box
from tests.work.cluster.support import RayCluster, completed, verdict
from tests.work.support import QUICK_CHECK, make_repo, manual


def measure(config, repo, checks):
    with fresh_box(config) as box:
        coder = manual(box, "coder")
        seconds = []
        for _ in range(1 + checks):
            task = completed(box, repo, coder)
            started = time.perf_counter()
            assert verdict(box, task) == "passed"
            seconds.append(time.perf_counter() - started)
        process = psutil.Process(box.process.pid)
        children = process.children(recursive=True)
        return {
            "first_check_s": round(seconds[0], 2),
            "later_check_s": round(median(seconds[1:]), 2),
            "box_mb": process.memory_info().rss >> 20,
            "its_children_mb": sum(child.memory_info().rss for child in children) >> 20,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=5)
    checks = parser.parse_args().checks
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("Ray probes the network. Run this with only loopback, as --help shows.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        repo = make_repo(folder / "project")
        print(json.dumps({"on": "the box", **measure(QUICK_CHECK, repo, checks)}))
        cluster = RayCluster(folder, folder / "ray")
        cluster.token = None
        try:
            cluster.start_head(cpus=1)
            config = f'{QUICK_CHECK}[ray]\naddress = "127.0.0.1:{cluster.port}"'
            print(json.dumps({"on": "Ray", **measure(config, repo, checks)}))
        finally:
            cluster.kill()


if __name__ == "__main__":
    main()
