"""How much longer the assistant takes to answer while another client keeps the box busy.

    python -m benchmarks.neighbours

The chat is chat.py's, over WebSocket. The other client is a process that repeats one job without
a pause, at a usual size and at ten times that. The chat is timed alone just before each.
"""

import json
import os
import tempfile
import time
from multiprocessing import get_context
from statistics import median, quantiles

from websockets.sync.client import connect

from agentbox.api.harness import KernelExec
from agentbox.api.knowledge import AddConcept, QueryGraph
from agentbox.api.pod import ImportFiles, ListContainer, SmallFile
from agentbox.client import Client
from agentbox.nostr.event import encode, sign
from benchmarks.chat import round_trips
from benchmarks.common import fresh_box, store_notes

MESSAGES, EVENTS, CONCEPTS = 150, 20_000, 1000


def relay_query(client, _, results):
    with connect(url := client.url.replace("http", "ws"), proxy=None, max_queue=None) as socket:
        challenge = json.loads(socket.recv())[1]
        proof = sign(client.credential, 22242, "", [["relay", url], ["challenge", challenge]])
        socket.send(encode(["AUTH", proof]), text=True)
        assert json.loads(socket.recv())[2]
        while True:
            socket.send(json.dumps(["REQ", "q", {"kinds": [1], "limit": results}]))
            assert sum(socket.recv().startswith('["EVENT"') for _ in range(results + 1)) == results
            yield


def graph_query(client, _, rows):
    join = "?a skos:prefLabel ?x . ?b skos:prefLabel ?y"
    query = QueryGraph(f"SELECT (COUNT(*) AS ?n) {{ SELECT * {{ {join} }} LIMIT {rows} }}")
    while True:
        assert client(query).rows == [{"n": rows}]
        yield


def upload(client, _, megabytes):
    with tempfile.TemporaryFile() as file:
        file.write(os.urandom(megabytes << 20))
        target = f"/pods/{client.credential.pubkey}/large"
        while True:
            file.write(b"so that each is new")
            with client.request("PUT", target, file, {"Content-Type": "a/b"}):
                pass
            yield


def unrelated_writes(_, __, megabytes):
    """It never calls the box, so it shows what an upload costs by sharing the disk alone."""
    data = os.urandom(megabytes << 20)
    while True:
        with tempfile.TemporaryFile() as file:
            file.write(data)
            os.fsync(file.fileno())
        yield


def listing(client, _, members):
    folder = f"/of-{members}/"
    files = [SmallFile(f"{folder}{n}", "text/plain", b"x") for n in range(members)]
    for first in range(0, members, 100):
        client(ImportFiles(client.credential.pubkey, files[first : first + 100]))
    while True:
        assert len(client(ListContainer(folder))) == members
        yield


def computing_cell(_, agent, steps):
    while True:
        assert agent(KernelExec(f"sum(n * n for n in range({steps}))")).outcome == "ok"
        yield


def printing_cell(_, agent, lines):
    while True:
        assert agent(KernelExec(f"for n in range({lines}): print(n)")).outcome == "ok"
        yield


JOBS = {
    "relay queries of {:,} events": (relay_query, 500),
    "SPARQL joins of {:,} rows": (graph_query, 100_000),
    "uploads of {:,} MB": (upload, 10),
    "no client: synced files of {:,} MB": (unrelated_writes, 10),
    "listings of {:,} members": (listing, 1000),
    "cells of {:,} steps": (computing_cell, 1_000_000),
    "cells that print {:,} lines": (printing_cell, 10_000),
}


def repeat(job, size, url, keys, under_way, enough):
    for _ in job(*(Client(url, key) for key in keys), size):
        under_way.set()
        if enough.is_set():
            return


def chat(box):
    """Median and 95th percentile. The pauses spread the messages over a job's phases."""
    talk = (box.relay, box.device(), box.agent().pubkey, "/note x", "Noted")
    waits = round_trips(*talk, count=MESSAGES, pause=0.005)
    return median(waits), quantiles(waits, n=20)[-1]


def beside(box, job, size):
    processes = get_context("fork")
    under_way, enough = processes.Event(), processes.Event()
    arguments = (job, size, box.url, (box.operator, box.agent()), under_way, enough)
    (other := processes.Process(target=repeat, args=arguments, daemon=True)).start()
    assert under_way.wait(30)
    figures = chat(box)
    enough.set()
    other.join()
    assert other.exitcode == 0
    return figures


def main():
    with fresh_box() as box, Client(box.url, box.operator) as client:
        store_notes(box, EVENTS)
        for n in range(CONCEPTS):
            client(AddConcept(f"term {n}"))
        print(f"{'ms':34}  alone  beside  ratio  p95 alone  beside  ratio")
        for title, (job, usual) in JOBS.items():
            time.sleep(0.5)
            alone, alone_p95 = chat(box)
            for size in (usual, 10 * usual):
                busy, p95 = beside(box, job, size)
                cells = f"{alone:7.1f}{busy:8.1f}{busy / alone:7.2f}{alone_p95:11.1f}{p95:8.1f}"
                print(f"{title.format(size):34}{cells}{p95 / alone_p95:7.2f}", flush=True)


if __name__ == "__main__":
    main()
