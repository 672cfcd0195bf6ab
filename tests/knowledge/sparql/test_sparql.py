import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api import knowledge as api
from agentbox.api.agents import AddAgent
from agentbox.api.pod import CreateMandate, RevokeMandate
from agentbox.errors import Forbidden, Invalid, NotFound, Unprocessable
from agentbox.knowledge.sparql import index, visibility
from tests.pod.support import JSON_LD, Pod, agent, rule
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.long import long

SAID = "SELECT ?o { ?s <urn:x:says> ?o }"
ENDLESS = "SELECT (COUNT(*) AS ?n) { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j ?k ?l }"


def rows(box, query, key=None, **options):
    return box.call(api.QueryGraph(query, **options), key).rows


def said(box, key=None):
    return sorted(row["o"] for row in rows(box, SAID, key))


def say(box, path, text=None):
    Pod(box).store(path, f'<> <urn:x:says> "{text or path}" .')


def test_the_graph_costs_nothing_until_it_is_queried_and_leaves_nothing_behind(box):
    box.call(api.AddConcept("crab"))
    cache = box.home.path / "cache" / "knowledge"
    assert not cache.exists()
    assert rows(box, "ASK { [] skos:prefLabel 'crab' }") == [{"answer": True}]
    assert cache.stat().st_mode & 0o077 == 0
    box.stop()
    assert not cache.exists()
    assert rows(box.start(), "ASK { [] skos:prefLabel 'crab' }") == [{"answer": True}]


def test_a_query_sees_each_write_and_deletion_made_before_it_and_only_in_kg(box):
    say(box, "/notes/elsewhere")
    assert said(box) == []
    say(box, "/kg/a/b/c", "one")
    Pod(box).store("/kg/j", json.dumps({"@id": "", "urn:x:says": "json"}), JSON_LD)
    Pod(box).store("/kg/text", "<> <urn:x:says> 'text' .", "text/plain")
    assert said(box) == ["json", "one"]
    say(box, "/kg/a/b/c", "two")
    Pod(box).delete("/kg/j")
    assert said(box) == ["two"]
    box.call(api.Reindex())
    assert said(box) == ["two"]


def test_the_default_graph_is_the_merge_of_the_documents(box):
    for path in ("/kg/a", "/kg/b"):
        Pod(box).store(path, "<urn:x:s> <urn:x:says> 'both' . _:b <urn:x:says> 'own' .")
    assert said(box) == ["both", "own", "own"]
    where = rows(box, "SELECT ?g { GRAPH ?g { ?s ?p 'both' } } ORDER BY ?g")
    assert where == [{"g": f"{box.pod}kg/{name}"} for name in "ab"]
    Pod(box).delete("/kg/a")
    assert said(box) == ["both", "own"]
    assert len(rows(box, "SELECT * { GRAPH ?g {} }")) == 1


def test_every_form_of_query_gives_rows_of_plain_or_exact_values(box):
    Pod(box).store("/kg/a", "<urn:x:s> <urn:x:p> 1, 2.5, true, 'x'@en .")
    query = "SELECT ?o ?unbound { ?s ?p ?o }"
    assert {repr(row["o"]) for row in rows(box, query)} == {"1", "2.5", "True", "'x'"}
    assert {"o": '"x"@en'} in rows(box, query, exact=True)
    assert len(rows(box, "DESCRIBE <urn:x:s>")) == 4
    triple = {"subject": "urn:x:s", "predicate": "urn:x:p", "object": 1}
    assert rows(box, "CONSTRUCT { ?s ?p 1 } FROM <a> { ?s ?p 1 }") == [triple]
    assert [box.call(api.QueryGraph(query, limit)).truncated for limit in (3, 4)] == [True, False]


def test_a_query_never_fetches_and_never_writes(box):
    with serving(lambda _: (200, b"<urn:x:s> <urn:x:p> <urn:x:o> .")) as server:
        url = server.url + "/sparql"
        for query in (
            f"SELECT * {{ SERVICE <{url}> {{ ?s ?p ?o }} }}",
            f"ASK {{ sErViCe#comment\nSILENT<{url}>{{ ?s ?p ?o }} }}",
            f"ASK {{ \\u0053ERVICE <{url}> {{ ?s ?p ?o }} }}",
            f"ASK {{ FILTER(1<2) SERVICE <{url}> {{ ?s ?p ?o }} FILTER(2>1) }}",
            f"PREFIX : <{url}> PREFIX SERVICE: <urn:x:> ASK {{ {{}} SERVICE:x {{ ?s ?p ?o }} }}",
            f"PREFIX : <{url}> PREFIX SERVIQE: <urn:x:> ASK {{ {{}} SERVICE:x {{ ?s ?p ?o }} }}",
            f"ASK {{ FILTER EXISTS {{ BIND(<{url}> AS ?u) SERVICE?u{{ ?s ?p ?o }} }} }}",
            f"LOAD <{url}>",
            "INSERT DATA { <urn:x:s> <urn:x:p> 1 }",
        ):
            with pytest.raises(Invalid, match=r"never fetch|read-only|not a valid"):
                rows(box, query)
        assert rows(box, f"SELECT * FROM <{url}> FROM NAMED <{url}> {{ ?s ?p ?o }}") == []
        assert rows(box, f"DESCRIBE <{url}>") == []
        Pod(box).put("/kg/remote", json.dumps({"@context": url, "name": "x"}), JSON_LD)
        assert rows(box, "SELECT * { ?s ?p ?o }") == []
        assert server.requests == []


def test_the_word_service_is_allowed_as_data(box):
    say(box, "/kg/service", "SERVICE <x> {}")
    query = "SELECT ?service ?Service { <service> ?Service ?service } # SERVICE"
    assert rows(box, query) == [{"service": "SERVICE <x> {}", "Service": "urn:x:says"}]


def test_the_time_limit_stops_a_query_and_the_next_one_works(box):
    Pod(box).store("/kg/a", "".join(f"<#{n}> <urn:x:says> {n} ." for n in range(1000)))
    with pytest.raises(Unprocessable, match=r"stopped after 0\.2 s"):
        rows(box, ENDLESS, seconds=0.2)
    with pytest.raises(Unprocessable, match="nests too deeply"):
        rows(box, "ASK " + "{" * 49_000 + "}" * 49_000)
    with pytest.raises(Invalid, match="cannot be run"):
        rows(box, "SELECT (<urn:x:f>(1) AS ?x) {}")
    assert len(said(box)) == 1000


def test_a_document_that_is_not_valid_is_named_and_the_rest_answer(box):
    say(box, "/kg/good")
    Pod(box).store("/kg/bad", json.dumps({"@context": "urn:x:unknown", "a": 1}), JSON_LD)
    found = box.call(api.QueryGraph(SAID))
    assert (len(found.rows), list(found.skipped)) == (1, ["/kg/bad"])
    box.call(RevokeMandate(agent=box.agent().pubkey, container="/kg/"))
    box.call(CreateMandate(box.agent().pubkey, "/kg/good"))
    assert box.call(api.QueryGraph(SAID), box.agent()).skipped == {}


def test_a_graph_of_many_batches_is_read_whole(box, monkeypatch):
    monkeypatch.setattr(index, "BATCH_BYTES", 100)
    for n in range(40):
        say(box, f"/kg/{n % 3}/{n}")
    Pod(box).store("/kg/big", "".join(f"<#{n}> <urn:x:says> {n} ." for n in range(9000)))
    assert rows(box, "SELECT (COUNT(*) AS ?n) { ?s ?p ?o }") == [{"n": 9040}]


def test_a_revocation_or_an_expiry_holds_for_the_very_next_query(box, skip_ahead):
    say(box, "/kg/open/a")
    say(box, "/kg/closed/b")
    key = box.agent()
    assert said(box, key) == ["/kg/closed/b", "/kg/open/a"]
    until = box.call(CreateMandate(key.pubkey, "/kg/open/")).record.issued_at + 100
    box.call(CreateMandate(key.pubkey, "/kg/open/", ("Read",), until))
    box.call(RevokeMandate(agent=key.pubkey, container="/kg/"))
    assert said(box, key) == ["/kg/open/a"]
    assert rows(box, "SELECT * FROM <closed/b> { ?s ?p ?o }", key) == []
    assert rows(box, "SELECT ?g { GRAPH ?g {} }", key) == [{"g": f"{box.pod}kg/open/a"}]
    skip_ahead(101)
    for asked in (api.QueryGraph(SAID), api.GetGraph()):
        with pytest.raises(Forbidden, match="pod grant"):
            box.call(asked, key)
    with pytest.raises(Forbidden):
        said(box, box.member())


def test_a_revocation_during_a_query_withholds_its_answer(box, monkeypatch):
    say(box, "/kg/a")
    refresh, steps = index.Index._refresh, []

    async def held(*arguments):
        await refresh(*arguments)
        steps.append("indexed")
        await index.asyncio.to_thread(eventually, lambda: "revoked" in steps)

    monkeypatch.setattr(index.Index, "_refresh", held)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(said, box, box.agent())
        eventually(lambda: steps)
        box.call(RevokeMandate(agent=box.agent().pubkey, container="/kg/"))
        steps.append("revoked")
        with pytest.raises(Forbidden):
            answer.result()


@long
def test_under_random_changes_a_query_sees_exactly_what_get_would_give(box):
    box.call(AddAgent("other"))
    chance, pod, keys = random.Random(7), Pod(box), [box.agent(), box.agent("other")]
    documents = ["/kg/a", "/kg/x/b", "/kg/x/c", "/kg/x/y/d", "/kg/z/e"]
    places = [*documents, "/kg/", "/kg/x/", "/kg/x/y/", "/kg/z/"]
    for path in documents:
        say(box, path)

    def revoke(key, place):
        with suppress(NotFound):
            box.call(RevokeMandate(agent=key.pubkey, container=place))

    for key in keys:
        revoke(key, "/kg/")
    changes = [
        lambda key, place: box.call(CreateMandate(key.pubkey, place, ("Read",))),
        lambda key, place: [revoke(key, each) for each in places],
        lambda key, place: pod.share(place, rule(agent(key), "R", "accessTo default")),
        lambda key, place: pod.share(place, rule(agent(key), "R", "accessTo")),
        lambda key, place: pod.share(place),
        lambda key, place: pod.delete(f"{place}.acl"),
        lambda key, place: say(box, chance.choice(documents)),
        lambda key, place: pod.delete(chance.choice(documents)),
    ]
    seen = set()
    for _ in range(60):
        with suppress(AssertionError):  # An ACL for a document that has been deleted.
            chance.choice(changes)(chance.choice(keys), chance.choice(places))
        key, found = chance.choice(keys), []
        with suppress(Forbidden):
            found = said(box, key)
        assert found == [path for path in documents if pod.get(path, by=key).is_success]
        seen.add(tuple(found))
    assert len(seen) > 5


PLACES = st.sampled_from(["/kg/", "/kg/a", "/kg/a/", "/kg/a/b", "/kg/a/b/", "/kg/a/b/c", "/kg/d/"])


@given(st.dictionaries(PLACES, st.booleans()), PLACES)
def test_simplifying_rights_changes_no_decision(access, path):
    assert visibility.allows(visibility.simplified(access), path) == visibility.allows(access, path)
