"""The box's CPU time for one PUT, POST and PATCH of common documents, and its memory.

    python -m benchmarks.pod_cpu [requests]

CPU time varies far less than a rate does on a busy machine, so two commits can be compared by it.
"""

import json
import sys
import tempfile
from pathlib import Path

import psutil

from tests.pod.support import JSON_LD, TURTLE, Pod, n3, rule
from tests.support.box import BoxProcess

FIELDS = {f"ex:p{number}": "x" * 75 for number in range(10)}
NOTE = {"id": "#it", "type": "Note", "content": "Hi", "to": ["urn:ann"]}
DOCUMENTS = {
    "Turtle": (TURTLE, "".join(f'<#it> <urn:{key}> "{text}" .\n' for key, text in FIELDS.items())),
    "JSON-LD": (JSON_LD, json.dumps({"@context": {"ex": "urn:ex:"}, "@id": "#it", **FIELDS})),
    "named context": (
        JSON_LD,
        json.dumps({"@context": "https://www.w3.org/ns/activitystreams", **NOTE}),
    ),
}
PATCH = n3(inserts='<#it> <urn:ex:added> "new"')


def measure(pod: Pod, process: psutil.Process, folder: str, name: str, count: int) -> None:
    media_type, body = DOCUMENTS[name]
    requests = {
        "PUT": lambda number: pod.put(f"{folder}{number}", body, media_type, by=None),
        "POST": lambda number: pod.post(folder, body, media_type, by=None),
        "PATCH": lambda number: pod.patch(f"{folder}{number}", PATCH, by=None),
    }
    figures = []
    for method, send in requests.items():
        send(count).raise_for_status()  # It loads the libraries.
        before = sum(process.cpu_times()[:2])
        for number in range(count):
            send(number).raise_for_status()
        figures.append(f"{method} {(sum(process.cpu_times()[:2]) - before) / count * 1e6:5.0f} µs")
    print(f"{name:14}", *figures, f"{process.memory_info().rss >> 20} MB", sep="  ")


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    with tempfile.TemporaryDirectory() as home:
        pod = Pod(BoxProcess(Path(home, "home")).start())
        try:
            [process] = psutil.Process().children()
            print(f"idle {process.memory_info().rss >> 20} MB")
            pod.share("/open/", rule("acl:agentClass foaf:Agent", "RW", "accessTo default"))
            for number, name in enumerate(DOCUMENTS):
                measure(pod, process, f"/open/{number}/", name, count)
        finally:
            pod.box.stop()


if __name__ == "__main__":
    main()
