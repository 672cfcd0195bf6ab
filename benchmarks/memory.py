"""Memory search through a box's HTTP API, over some entries and over ten times as many.

    python -m benchmarks.memory [--entries N] [--model NAME] [--keep FOLDER]

The entries are real prose: sentences from the comments and docstrings of this Python's libraries.
Each query is made from one entry. "found" is how often that entry is in the first ten, and "bm25"
the same for SQLite's own exhaustive ranking, whose time is given without any HTTP.
"""

import argparse
import asyncio
import random
import re
import statistics
import sysconfig
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import apsw

from agentbox.api.access import CreateToken
from agentbox.api.memory import ListMemory, SearchMemory, StoreMemory
from agentbox.client import Client
from agentbox.client.aio import AsyncClient
from tests.support.box import BoxProcess

QUERIES = {
    "1 word": lambda words, chance: chance.sample(words, 1),
    "3 words": lambda words, chance: chance.sample(words, 3),
    "6 in a row": lambda words, chance: words[chance.randrange(len(words) - 5) :][:6],
    "5 and 2 strays": lambda words, chance: [*chance.sample(words, 5), "how", "remember"],
}


def sentences(count: int) -> list[str]:
    found = set()
    for root in {sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")}:
        for file in Path(root).rglob("*.py"):
            source = file.read_text(errors="replace")
            for prose in re.findall(r'""".*?"""|(?:# [^\n]*\s*)+', source, re.S):
                for sentence in re.split(r"\.\s|\n\n", prose):
                    if 8 <= len(words := re.findall(r"[A-Za-z]+", sentence)) <= 100:
                        found.add(" ".join(words))
    assert len(found) >= count, "too little text: install the dev dependencies"
    return random.Random(0).sample(sorted(found), count)


async def fill(url: str, token: str, texts: list[str]) -> None:
    waiting, started = enumerate(texts), time.perf_counter()
    async with AsyncClient(url, token) as client:

        async def store() -> None:
            for number, text in waiting:
                await client(StoreMemory(str(number), text))

        await asyncio.gather(*(store() for _ in range(64)))
    print(f"stored {len(texts):,} at {len(texts) / (time.perf_counter() - started):,.0f}/s")


class Subject:
    def __init__(self, box: BoxProcess, texts: list[str]) -> None:
        token = box.call(CreateToken("assistant")).token
        self.client, self.texts = Client(box.url, token), texts
        if not self.client(ListMemory(limit=1)).items:
            asyncio.run(fill(box.url, token, texts))
        self.plain = apsw.Connection("")
        self.plain.execute("CREATE VIRTUAL TABLE t USING fts5 (text, tokenize = porter)")
        with self.plain:
            self.plain.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", enumerate(texts))
        database = apsw.Connection(str(box.home.database), flags=apsw.SQLITE_OPEN_READONLY)
        self.embedded = lambda: database.execute("SELECT count(*) FROM memory_vectors").get

    def ask(self, kind: str, chance: random.Random) -> tuple[float, bool, float, bool]:
        target = chance.randrange(len(self.texts))
        words = QUERIES[kind](self.texts[target].split(), chance)
        started = time.perf_counter()
        ours = self.client(SearchMemory(" ".join(words))).results
        between = time.perf_counter()
        query = " OR ".join(f'"{word}"' for word in words)
        theirs = list(self.plain.execute("SELECT rowid FROM t(?) ORDER BY rank LIMIT 10", [query]))
        ended = time.perf_counter()
        assert ours
        found = str(target) in [match.key for match in ours]
        return (between - started) * 1000, found, (ended - between) * 1000, (target,) in theirs


def compare(subjects: list[Subject], queries: int) -> None:
    chance, sizes = random.Random(1), [len(subject.texts) for subject in subjects]
    for kind in QUERIES:
        runs = [[subject.ask(kind, chance) for subject in subjects] for _ in range(queries)]
        medians = []
        for size, results in zip(sizes, zip(*runs, strict=True), strict=True):
            times, found, plain_times, plain_found = zip(*results, strict=True)
            medians.append(statistics.median(times))
            print(
                f"{kind:15} {size:7,}: median {medians[-1]:5.2f} ms, "
                f"p95 {statistics.quantiles(times, n=20)[-1]:5.2f}, "
                f"found {statistics.mean(found):4.0%}; "
                f"bm25 {statistics.median(plain_times):5.2f} ms, "
                f"{statistics.mean(plain_found):4.0%}"
            )
        print(f"{kind:15}   ratio: {medians[1] / medians[0]:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="an embedding model, for hybrid search")
    parser.add_argument("--keep", help="a folder in which to keep the filled boxes between runs")
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--entries", type=int, default=100_000)
    options, subjects = parser.parse_args(), []
    texts = sentences(options.entries)
    config = f'[harness]\nembedding_model = "{options.model}"' if options.model else ""
    with ExitStack() as stack:
        folder = options.keep or stack.enter_context(tempfile.TemporaryDirectory())
        for size in (len(texts) // 10, len(texts)):
            stack.callback((box := BoxProcess(Path(folder, f"home{size}"), config)).stop)
            subjects.append(subject := Subject(box.start(), texts[:size]))
            while options.model and subject.embedded() < size:
                time.sleep(1)
        compare(subjects, options.queries)


if __name__ == "__main__":
    main()
