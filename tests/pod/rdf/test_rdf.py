"""Content negotiation, bundled contexts, N3 Patch and SPARQL Update."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from urllib.parse import urljoin

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdflib.compare import isomorphic

from agentbox.core.offload import cost, worker
from agentbox.errors import AgentboxError, Invalid
from agentbox.pod import paths
from agentbox.pod.rdf import jobs
from tests.pod.provider import Provider
from tests.pod.support import JSON_LD, N3, N_TRIPLES, SPARQL, TURTLE, graph, n3

TYPES = [TURTLE, JSON_LD, N_TRIPLES]
SAMPLE = '<#a> <urn:p> "ä\\n"@de, 7, <../up>, [ <urn:q> ( 1 2 ) ] .'
PEOPLE = "<#ann> <urn:age> 30; <urn:knows> <#bo> . <#bo> <urn:age> 30 ."


@pytest.mark.parametrize(("stored", "wanted"), list(product(TYPES, TYPES)))
def test_each_rdf_type_is_served_and_patched_as_each_other(shared, folder, stored, wanted):
    expected = graph(SAMPLE, url := shared.url(f"{folder}doc"))
    shared.store(url, "\ufeff" * (stored != wanted) + expected.serialize(format=stored), stored)
    assert isomorphic(shared.graph(url, wanted), expected)

    assert shared.patch(url, n3(inserts="<#a> <#r> <>")).status_code == 204
    assert shared.get(url).headers["Content-Type"] == stored
    assert isomorphic(shared.graph(url, wanted), expected + graph("<#a> <#r> <> .", url))


@pytest.mark.parametrize(
    ("accept", "served"),
    [
        ("text/html, */*;q=0.8", TURTLE),
        ("application/ld+json, text/turtle", TURTLE),
        ("text/turtle;q=0.5, APPLICATION/N-TRIPLES", N_TRIPLES),
        ("text/turtle;q=0, */*", JSON_LD),
        ('application/ld+json; profile="https://www.w3.org/ns/activitystreams"', JSON_LD),
        ("image/png", "application/json"),  # The refusal.
    ],
)
def test_accept_chooses_by_quality_and_ties_go_to_the_stored_type(shared, folder, accept, served):
    shared.store(f"{folder}doc", SAMPLE)

    assert shared.get(f"{folder}doc", Accept=accept).headers["Content-Type"] == served


@pytest.mark.parametrize(
    ("context", "fields", "expected"),
    [
        (
            ["https://www.w3.org/ns/activitystreams", {"x": "urn:x:"}],
            {"type": "Note", "attributedTo": "urn:me", "x:y": 1, "unmapped": 2},
            "a as:Note; as:attributedTo <urn:me>; <urn:x:y> 1",
        ),
        (
            {"@version": 1.1, "@import": "http://schema.org/"},
            {"name": "A", "url": "urn:u"},
            '<http://schema.org/name> "A"; <http://schema.org/url> <urn:u>',
        ),
        (
            "https://www.w3.org/ns/prov.jsonld",
            {"used": {"@context": "https://www.w3.org/ns/did/v1", "controller": "urn:c"}},
            "<http://www.w3.org/ns/prov#used> [ <https://w3id.org/security#controller> <urn:c> ]",
        ),
    ],
)
def test_bundled_contexts_are_understood(shared, folder, context, fields, expected):
    shared.store(f"{folder}doc", json.dumps({"@context": context, "@id": "#a", **fields}), JSON_LD)
    turtle = f"@prefix as: <https://www.w3.org/ns/activitystreams#> . <#a> {expected} ."

    assert isomorphic(shared.graph(f"{folder}doc"), graph(turtle, shared.url(f"{folder}doc")))


def test_the_boxs_own_did_document_converts(shared, folder):
    document = shared.box.http("GET", f"/.well-known/did/nostr/{shared.box.operator.pubkey}.json")
    shared.store(f"{folder}doc", document.text, JSON_LD)

    assert "fe70102" in shared.get(f"{folder}doc", Accept=TURTLE).text


@pytest.mark.parametrize("media_type", ["text/html", "application/xhtml+xml"])
def test_a_pages_rdfa_is_served_to_those_who_take_only_rdf(shared, folder, media_type):
    with Provider() as web:
        page = (
            f'<!DOCTYPE html SYSTEM "{web.url}/dtd"><html xmlns="http://www.w3.org/1999/xhtml">'
            f'<script type="application/ld+json">{{"@context": "{web.url}"}}</script>'
            f'<p vocab="{web.url}/" about="#a" property="name">Zoë</p></html>'
        )
        shared.store(url := shared.url(f"{folder}page"), page, media_type)

        assert set(graph(f'<#a> <{web.url}/name> "Zoë" .', url)) < set(shared.graph(url))
        assert shared.get(url, Accept=f"{TURTLE}, */*;q=0.1").text == page
        assert web.asked == []


def test_nothing_that_a_document_or_patch_names_is_fetched(shared, folder):
    with Provider() as web:
        for context in (web.url, {"@import": web.url}, {"a": {"@id": "a:", "@context": web.url}}):
            shared.store(path := f"{folder}doc", body := json.dumps({"@context": context}), JSON_LD)
            refused = shared.get(path, Accept=TURTLE)
            assert (refused.status_code, "never fetched" in refused.text) == (406, True)
            assert shared.get(path, Accept=f"{TURTLE}, */*;q=0.1").text == body
            assert shared.patch(path, n3(inserts="<a> <b> <c>")).status_code == 422
        service = f"INSERT {{ ?s ?p ?o }} WHERE {{ SERVICE <{web.url}> {{ ?s ?p ?o }} }}"
        for update in (f"LOAD <{web.url}>", service):
            assert shared.patch(f"{folder}new", update, SPARQL).is_client_error
        assert web.asked == []


@pytest.mark.parametrize(
    ("patch", "media_type", "after"),
    [
        (
            n3(where="?p <urn:knows> []", deletes="?p <urn:age> 30", inserts="?p <urn:age> 31"),
            N3,
            PEOPLE.replace("30", "31", 1),
        ),
        (
            n3(inserts="<#bo> <urn:says> 'who? $5 #1'"),
            N3,
            f'{PEOPLE} <#bo> <urn:says> "who? $5 #1" .',
        ),
        (
            "\ufeffprefix u:<urn:>\r\n# {\r\ndelete data { <#bo> u:age 30. };\r\n"
            'INSERT DATA{<#bo> u:filter """}; ?x""", [ u:age 1 ]};',
            SPARQL,
            PEOPLE.replace("<urn:age> 30 .", '<urn:filter> "}; ?x", [ <urn:age> 1 ] .'),
        ),
        (
            "DELETE { ?p <urn:age> ?n } INSERT { $p <urn:was> ?n } WHERE { ?p <urn:age> ?n }",
            SPARQL,
            PEOPLE.replace("age", "was"),
        ),
        ("DELETE WHERE { ?p <urn:age> 30 }", SPARQL, "<#ann> <urn:knows> <#bo> ."),
        ("DELETE WHERE { ?p <urn:age> 99 }", SPARQL, PEOPLE),
        ("", SPARQL, PEOPLE),
    ],
)
def test_a_patch_changes_just_what_it_says(shared, folder, patch, media_type, after):
    shared.store(url := shared.url(f"{folder}doc"), PEOPLE)

    assert shared.patch(url, patch, media_type).status_code == 204
    assert isomorphic(shared.graph(url), graph(after, url))


@pytest.mark.parametrize(
    ("patch", "media_type", "status"),
    [
        (n3(deletes="<#ann> <urn:age> 99", inserts="<#ann> <urn:age> 1"), N3, 409),
        (n3(where="?p <urn:age> 30", inserts="?p <urn:age> 1"), N3, 409),
        (n3(where="?p <urn:age> 99", inserts="?p <urn:age> 1"), N3, 409),
        (n3(where="<#bo> <urn:age> ?n", inserts="?n <urn:age> 1"), N3, 422),
        (n3(inserts="?p <urn:age> 1"), N3, 422),
        (n3(inserts="[] <urn:age> 1"), N3, 422),
        (n3(where="<a> <b> { <c> <d> <e> }"), N3, 422),
        (n3(inserts="<a> <b> 1 }, { <a> <b> 2"), N3, 422),
        (n3() + " <#other> a solid:InsertDeletePatch .", N3, 422),
        ("<a> <b> <c> .", N3, 422),
        ("solid:inserts {", N3, 400),
        (b"\xff\xfe", N3, 400),
        ("INSERT DATA { <a> <b> 1 }; DELETE DATA { <a> <b> 2 }", SPARQL, 409),
        ("INSERT DATA { ?a <b> 1 }", SPARQL, 400),
        ("INSERT DATA { <a> <b> 1 ", SPARQL, 400),
        ("DELETE WHERE { ?s ?p ?o FILTER (?o > 1) }", SPARQL, 422),
        ("CLEAR ALL", SPARQL, 400),
    ],
)
def test_a_patch_that_fails_changes_nothing(shared, folder, patch, media_type, status):
    shared.store(f"{folder}doc", PEOPLE)

    assert shared.patch(f"{folder}doc", patch, media_type).status_code == status
    assert shared.get(f"{folder}doc").text == PEOPLE


@pytest.mark.parametrize("stored", [TURTLE, JSON_LD])
@pytest.mark.parametrize("name", ["sensor%3A01", "sensor%3a01", "%73ensor:01", "sensor:01"])
def test_a_patch_matches_however_a_name_is_escaped(shared, folder, name, stored):
    url, base = shared.url(f"{folder}a%40b/sensor%3A01"), shared.url(f"{folder}a%40b/")
    body = {TURTLE: "<#a> <urn:p> <café> .", JSON_LD: '{"@id": "#a", "urn:p": {"@id": "café"}}'}
    shared.store(url, body[stored], stored)
    patch = (
        f"DELETE DATA {{ <{base}{name}#a> <urn:p> <{base}caf%C3%A9> }} ;"
        f"INSERT DATA {{ <{base}{name}#b> <urn:p> <./x%3Ay> }}"
    )

    assert shared.patch(url, patch, SPARQL).status_code == 204
    for media_type in TYPES:
        assert set(shared.graph(url, media_type)) == set(graph("<#b> <urn:p> <x%3Ay> .", url))


def test_a_containers_listing_can_be_sent_back_under_any_spelling(shared, folder):
    shared.store(f"{folder}a%40b/doc")
    url = shared.url(f"{folder}a%40b/")
    for media_type in TYPES:
        assert url in map(str, shared.graph(url, media_type).subjects())
        listing = shared.get(url, Accept=media_type).text
        assert shared.put(url, listing, media_type).status_code == 204


def test_a_patch_keeps_prefixes_and_the_spelling_of_literals_and_stores_no_host(shared, folder):
    shared.store(f"{folder}doc", "@prefix my: <urn:my:> . <#a> my:price 1.50, 007; my:in <../x> .")
    shared.patch(f"{folder}doc", "INSERT { ?s <#seen> ?o } WHERE { ?s <urn:my:in> ?o }", SPARQL)
    text = shared.get(f"{folder}doc").text

    assert all(part in text for part in ("my:price", "1.50", "007", "<#seen> <../x>"))
    assert "127.0.0.1" not in text


def test_a_large_document_is_converted_and_patched(shared, folder):
    shared.store(f"{folder}doc", "".join(f"<#s{n}> <urn:p> {n} .\n" for n in range(5000)))
    patch = n3(where="?s <urn:p> 4321", deletes="?s <urn:p> 4321")

    assert shared.patch(f"{folder}doc", patch).status_code == 204
    assert shared.get(f"{folder}doc", Accept=N_TRIPLES).text.count("\n") == 4999


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        ("<a> <b> " + "<<( <a> <b> " * 100_000 + "1" + ")>>" * 100_000 + " .", TURTLE),
        ("<a> <b> <<( <a> <b> <c> )>> .", TURTLE),
        ('{"urn:a":' * 2000 + "1" + "}" * 2000, JSON_LD),
        ('{"@id": "urn:g", "@graph": {"urn:a": 1}}', JSON_LD),
    ],
    ids=["deep Turtle", "triple term", "deep JSON", "named graph"],
)
def test_what_cannot_be_converted_is_refused_and_still_served(shared, folder, body, media_type):
    shared.store(f"{folder}doc", body, media_type)
    other = JSON_LD if media_type == TURTLE else TURTLE

    assert shared.get(f"{folder}doc", Accept=other).status_code == 406
    assert shared.get(f"{folder}doc").text == body


def test_an_endless_patch_is_stopped_while_the_box_keeps_serving(pod, monkeypatch):
    monkeypatch.setattr(worker, "TIME_LIMIT_SECONDS", 1)
    pod.store("/doc", body := "".join(f"<#s> <urn:p> {n} ." for n in range(100)))
    product_of_all = " . ".join(f"?s ?p ?o{n}" for n in range(9))
    with ThreadPoolExecutor() as pool:
        patching = pool.submit(pod.patch, "/doc", f"DELETE WHERE {{ {product_of_all} }}", SPARQL)
        served = 0
        while not patching.done():
            served += pod.get("/doc").text == body

    assert (patching.result().status_code, served > 10) == (422, True)
    assert pod.patch("/doc", "DELETE WHERE { ?s ?p ?o }", SPARQL).status_code == 204


PIECES = [
    *"{}[]();.,'\"\\#<> \n",
    "?x",
    "$",
    "?²",
    "<a>",
    "1",
    "a",
    "p:",
    "_:b",
    "=>",
    "!",
    "PREFIX",
]
PIECES += ["INSERT", "DELETE", "DATA", "WHERE", "INSERT DATA {", "<a> <b> <c>"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join))
def test_any_text_as_a_patch_gives_a_result_or_a_clear_error(text):
    where = paths.Location("http://box", "a" * 64, "/doc")
    for body, media_type in [(text, SPARQL), (n3(inserts=text), N3)]:
        with suppress(AgentboxError, cost.Costly):
            after = jobs.patched(b"<a> <b> <c> .", TURTLE, body.encode(), media_type, where)
            graph(after, where.url)


@given(*[st.text("ab:/.%2EFé ", max_size=12)] * 2)
def test_paths_have_one_spelling_and_relative_references_lead_back_to_them(first, second):
    with suppress(Invalid):
        target, document = paths.canonical(first), paths.canonical(second)
        reference = paths.relative(f"{target}#x", document)

        assert paths.canonical(target) == target
        assert urljoin(f"http://box/pod{document}", reference) == f"http://box/pod{target}#x"


WHERE = paths.Location("http://box", "a" * 64, "/folder/doc")
LOOKALIKES = ['"', "\\", "\n", "<", ">", f"<{WHERE.url}#a>", f'"@id":"{WHERE.url}#a"', WHERE.url]


@given(st.lists(st.sampled_from(LOOKALIKES), max_size=6).map("".join))
def test_a_patch_makes_the_pods_iris_relative_and_leaves_text_that_looks_like_them(text):
    before = f"@prefix box: <http://box/> . <#a> <urn:p> {json.dumps(text)}, <../up> ."
    after = jobs.patched(before.encode(), TURTLE, b"INSERT DATA {}", SPARQL, WHERE)

    moved = WHERE.url.replace("box", "elsewhere")
    assert isomorphic(graph(after, moved), graph(before, moved))


def test_a_patch_keeps_the_comments_of_a_turtle_document(pod):
    values = ["'#1'", r'"\"#2"', "'''it's\n#3'''", '"""a"b\n#4"""', r"p:a\#5"]
    statement = f"<#s> p:p {', '.join(values)} ."
    pod.store("/doc", f"# Bob's <list\r\n@prefix p: <urn:p:> .\n{statement} #last")
    for number in (1, 2):
        assert pod.patch("/doc", n3(inserts=f"<#t> <urn:p> {number}")).status_code == 204

    assert pod.get("/doc").text.startswith("# Bob's <list\n#last\n@prefix")
    assert len(pod.graph("/doc")) == 7
