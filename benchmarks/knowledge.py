"""How a selective SPARQL query scales to ten times the triples, through the HTTP API.

python -m benchmarks.knowledge [TRIPLES]
"""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from agentbox.api import knowledge as api
from agentbox.api.access import CreateToken
from agentbox.api.pod import CreateMandate, RevokeMandate
from agentbox.client import Client
from tests.support.box import BoxProcess

LARGE = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
SIZES = (LARGE // 10, LARGE)
LINKS, TRIPLES_EACH = 2, 21
DOMAINS, ROUNDS = 10, 300
QUERIES = {
    "by label": 'SELECT ?d {{ ?c skos:prefLabel "term {}"; skos:definition ?d }}',
    "two hops": 'SELECT ?t {{ ?c skos:prefLabel "term {}"; '
    "skos:related/skos:related/skos:prefLabel ?t }}",
}


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def concept(count: int, n: int) -> api.AddConcept:
    targets = random.Random(n).sample(range(count), LINKS)
    links = tuple(api.NewLink(f"term {t}", domain=f"field {t % DOMAINS}") for t in targets)
    return api.AddConcept(f"term {n}", f"What term {n} means", f"field {n % DOMAINS}", links)


def fill(box: BoxProcess, agent: Client, count: int) -> None:
    """One document for each concept. The agent then keeps only a mandate for each domain."""
    with ThreadPoolExecutor(8) as pool:
        orders = [concept(count, n) for n in range(count)]
        rate = count / milliseconds(lambda: list(pool.map(agent, orders))) * 1000
    box.call(api.AddConcept("hidden", domain="private"))
    box.call(RevokeMandate(agent=box.agent().pubkey, container=api.CONTAINER))
    for n in range(DOMAINS):
        box.call(CreateMandate(box.agent().pubkey, f"/kg/field-{n}/"))
    first = milliseconds(lambda: agent(api.QueryGraph("ASK {}")))
    (counted,) = agent(api.QueryGraph("SELECT (COUNT(*) AS ?n) { ?s ?p ?o }")).rows
    assert counted["n"] == count * TRIPLES_EACH
    size = sum(f.stat().st_size for f in (box.home.path / "cache").rglob("*") if f.is_file())
    print(
        f"{counted['n']:,} triples in {count:,} documents: added at {rate:.0f}/s; the first query "
        f"builds {size >> 20} MB of index in {first / 1000:.1f} s",
        flush=True,
    )


def query(template: str, agent: Client, count: int) -> None:
    rows = agent(api.QueryGraph(template.format(random.randrange(count)))).rows
    assert len(rows) in (1, LINKS**2), rows


def write_and_query(agent: Client, count: int) -> None:
    order = concept(count, n := random.randrange(count))
    order.definition = f"Changed at {time.time()}"
    agent(order)
    assert agent(api.QueryGraph(QUERIES["by label"].format(n))).rows == [{"d": order.definition}]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sides = []
        for triples in SIZES:
            stack.callback((box := BoxProcess(Path(folder, str(triples))).start()).stop)
            agent = stack.enter_context(Client(box.url, box.call(CreateToken("assistant")).token))
            fill(box, agent, count := triples // TRIPLES_EACH + 1)
            sides.append((agent, count))
        jobs = {name: partial(query, template) for name, template in QUERIES.items()}
        for name, job in (jobs | {"a change, then a query": write_and_query}).items():
            rounds = [[milliseconds(partial(job, *side)) for side in sides] for _ in range(ROUNDS)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name}: {small:.2f} ms and {large:.2f} ms (medians), {large / small:.2f}x")


if __name__ == "__main__":
    main()
