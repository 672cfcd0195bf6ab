"""The toRdf cases of w3c/json-ld-api. `pytest -rP` shows the scores."""

import json
import os
from contextlib import suppress
from pathlib import Path

import pyoxigraph
import pytest

from agentbox.core.offload import cost
from agentbox.errors import AgentboxError
from agentbox.pod import paths
from agentbox.pod.rdf import contexts, jobs, syntax
from tests.pod.support import JSON_LD, SPARQL

FOLDER = os.environ.get("AGENTBOX_JSON_LD", "")
HOME = "https://w3c.github.io/json-ld-api/tests/"

pytestmark = [
    pytest.mark.skipif(not FOLDER, reason="set AGENTBOX_JSON_LD to tests/ of w3c/json-ld-api"),
    pytest.mark.filterwarnings("ignore::SyntaxWarning"),
]


@pytest.fixture(autouse=True)
def with_the_suites_contexts(monkeypatch):
    monkeypatch.setattr(cost, "in_worker", True)
    monkeypatch.setattr(contexts, "bundled", as_if_bundled)


def cases():
    return list(filter(applies, json.loads(content("toRdf-manifest.jsonld"))["sequence"]))


def content(name):
    return Path(FOLDER, name.removeprefix(HOME)).read_bytes()


def load(url, options=None):
    return {"contextUrl": None, "documentUrl": url, "document": json.loads(content(url))}


def as_if_bundled(url):
    with suppress(OSError, KeyError):
        return load(url)["document"]["@context"]


def by_the_box(body, url):
    return syntax.read(body, JSON_LD, url).quads


def by_pyoxigraph(body, url):
    return pyoxigraph.parse(body, pyoxigraph.RdfFormat.JSON_LD, base_iri=url)


def by_pyld(body, url):
    from pyld import jsonld

    options = {"base": url, "documentLoader": load, "format": "application/n-quads"}
    return n_quads(jsonld.to_rdf(json.loads(body), options))


def n_quads(text):
    return pyoxigraph.parse(text, pyoxigraph.RdfFormat.N_QUADS, lenient=True)


def canonical(quads):
    dataset = pyoxigraph.Dataset(quads)
    dataset.canonicalize(pyoxigraph.CanonicalizationAlgorithm.UNSTABLE)
    return set(dataset)


def applies(case):
    """A pod reads JSON-LD 1.1, and has no way to be given a processor's options."""
    options = case.get("option", {})
    only_describes = options.keys() <= {"specVersion", "base", "normative", "useJCS"}
    return only_describes and options.get("specVersion") != "json-ld-1.0"


def passes(case, read):
    url = case.get("option", {}).get("base", HOME + case["input"])
    try:
        found = canonical(read(content(case["input"]), url))
    except Exception:
        return "expectErrorCode" in case
    if "expect" not in case:
        return "expectErrorCode" not in case
    return found == canonical(n_quads(content(case["expect"])))


def test_the_box_fails_only_where_its_processor_does():
    total = len(cases())
    failed = {
        read: {case["@id"] for case in cases() if not passes(case, read)}
        for read in (by_the_box, by_pyoxigraph, by_pyld)
    }
    for read, ids in failed.items():
        print(f"{read.__name__}: {total - len(ids)} of {total}; fails", *sorted(ids))

    naming = {case["@id"] for case in cases() if b".jsonld" in content(case["input"])}
    assert total > 400
    assert failed[by_the_box] <= failed[by_pyoxigraph]
    assert failed[by_the_box] & naming <= failed[by_pyld]


def test_a_patch_to_any_of_its_documents_does_what_it_says_or_is_refused():
    where = paths.Location("http://box", "a" * 64, "/doc")
    done = refused = 0
    for case in cases():
        body = content(case["input"])
        try:
            before = by_the_box(body, where.url)
        except AgentboxError:
            continue
        for quad in before[:3]:
            if "_:" in str(quad) or quad.graph_name != syntax.DEFAULT_GRAPH:
                continue
            added = pyoxigraph.Quad(quad.subject, quad.predicate, pyoxigraph.Literal("new"))
            for update, wanted in [
                (f"INSERT DATA {{ {added} }}", [*before, added]),
                (f"DELETE DATA {{ {quad} }}", [each for each in before if each != quad]),
            ]:
                try:
                    after = jobs.patched(body, JSON_LD, update.encode(), SPARQL, where)
                except AgentboxError:
                    refused += 1
                    continue
                assert canonical(by_the_box(after, where.url)) == canonical(wanted), case["@id"]
                done += 1
    print(f"{done} patches were made, and {refused} refused")
    assert done > 5 * refused
