"""Many tasks, files, concepts and failed jobs, for the tests and the benchmarks."""

from concurrent.futures import ThreadPoolExecutor

from agentbox.api.attention import GetAttention
from agentbox.api.console import StartSession
from agentbox.api.mesh import Send
from agentbox.api.pod import FILES_PER_IMPORT, ImportFiles, SmallFile
from agentbox.api.work import PostTask
from agentbox.client import Client
from tests.support.box import eventually

CONCEPT = """@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix dcterms: <http://purl.org/dc/terms/> .
<#it> a skos:Concept; skos:prefLabel "Topic {n}"; skos:definition "What topic {n} is about";
    skos:broader <topic-{above}.ttl#it>; dcterms:modified "2026-01-01T00:00:00Z" ."""


def tasks(box, count):
    token = box.call(StartSession()).token
    with Client(box.url, token) as client, ThreadPoolExecutor(8) as pool:
        list(pool.map(client, (PostTask(f"Chore {n}") for n in range(count))))


def files(box, count):
    _store(box, [SmallFile(f"/scans/scan-{n}.txt", "text/plain", b"x") for n in range(count)])


def concepts(box, count):
    """One document each. Every hundredth is below Topic 0, and the rest below one of those."""

    def document(n):
        above = n - n % 100 if n % 100 else int(n == 0)
        body = CONCEPT.format(n=n, above=above).encode()
        return SmallFile(f"/kg/personal/topic-{n}.ttl", "text/turtle", body)

    _store(box, [document(n) for n in range(count)])


def failed_jobs(box, count):
    """A document stands where mail is copied to."""
    box.http("DELETE", box.pod + "events/inbox/", box.operator)
    box.http("PUT", box.pod + "events/inbox", box.operator, "x", {"Content-Type": "text/plain"})
    for number in range(count):
        box.call(Send("operator", f"Report {number} is **ready**."), box.agent())
    eventually(lambda: box.call(GetAttention()).failed_jobs == count)


def _store(box, documents):
    for start in range(0, len(documents), FILES_PER_IMPORT):
        box.call(ImportFiles(box.operator.pubkey, documents[start : start + FILES_PER_IMPORT]))
