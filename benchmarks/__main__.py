"""Runs the benchmarks one after another, each at a usual size and at ten times that.

A peer is the command of a server that listens on {port} of 127.0.0.1 and keeps its data in
{folder}. Each benchmark gets a fresh one. The modules also run alone, with larger sizes.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.common import serving

# For each feature, the modules to run and their arguments. Capitals stand for peers and folders.
FEATURES = {
    "start": ["start POD_COMMAND"],
    "interfaces": ["interfaces"],
    "chat": ["chat NAMED_RELAYS", "neighbours"],
    "turns": ["turns", "added_tools"],
    "files": ["files"],
    "triggers": ["triggers"],
    "web": ["web"],
    "phone_files": ["phone_files"],
    "relay": ["relay --events 5000 RELAYS", "relay --events 50000 RELAYS"],
    "pod": ["pod --seconds 0.5 --requests 2000 POD_URLS", "pod_scale 100 10000", "pod_cpu"],
    "kernel": ["kernel --cells 200 --starts 3"],
    "memory": ["memory --entries 20000 --queries 50"],
    "knowledge": ["knowledge 100000"],
    "mesh": ["mesh NAMED_RELAYS", "mesh_catch_up 10000"],
    "payments": ["payments 5000"],
    "work": ["work FOLDER 10000", "snapshots"],
    "console": ["console"],
    "adapters": ["adapters"],
    "year": ["year"],
}


def expand(word, options, stack):
    def started(command):
        return f"127.0.0.1:{stack.enter_context(serving(command))[1]}"

    relays = dict(relay.split("=", 1) for relay in options.relay)
    match word:
        case "FOLDER":
            return [stack.enter_context(tempfile.TemporaryDirectory())]
        case "RELAYS":
            return [f"ws://{started(command)}" for command in relays.values()]
        case "NAMED_RELAYS":
            return [f"{name}=ws://{started(command)}" for name, command in relays.items()]
        case "POD_COMMAND" | "POD_URLS" if not options.pod:
            return []
        case "POD_COMMAND":
            return ["--peer", options.pod]
        case "POD_URLS":
            url = f"http://{started(options.pod)}"
            return ["--peer-public", f"{url}/public/", "--peer-signed", f"{url}/private/"]
    return [word]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=", ".join(FEATURES))
    parser.add_argument("--relay", action="append", default=[], metavar="NAME=COMMAND")
    parser.add_argument(
        "--pod", metavar="COMMAND", help="a Solid server with /public/ and /private/; see pod.py"
    )
    options, failed = parser.parse_args(), []
    if unknown := set(options.features) - FEATURES.keys():
        parser.error(f"there is no {unknown.pop()!r}; choose from {', '.join(FEATURES)}")
    if not all("=" in relay for relay in options.relay):
        parser.error("give each relay as NAME=COMMAND")
    for run in (run for feature in options.features or FEATURES for run in FEATURES[feature]):
        print(f"\n## {' '.join(word for word in run.split() if word.lower() == word)}", flush=True)
        began = time.monotonic()
        with ExitStack() as stack:
            words = [
                each
                for word in f"benchmarks.{run}".split()
                for each in expand(word, options, stack)
            ]
            if subprocess.call([sys.executable, "-m", *words], cwd=Path(__file__).parents[1]):
                failed.append(words[0])
        print(f"({time.monotonic() - began:.0f} s)", flush=True)
    if failed:
        sys.exit(f"\nFailed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
