"""JSON-LD means what its specification says, and a patch keeps the document as it was written."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdflib.compare import isomorphic

from agentbox.core.offload import cost
from agentbox.errors import AgentboxError
from agentbox.pod import paths
from agentbox.pod.rdf import contexts, jobs, syntax
from tests.pod.support import JSON_LD, N_TRIPLES, SPARQL, graph

WHERE = paths.Location("http://box", "a" * 64, "/folder/doc")
SCHEMA, PROV = "https://schema.org", "https://www.w3.org/ns/prov"
PREFIXES = f"PREFIX s: <{contexts.SCHEMA}> PREFIX as: <{contexts.AS}> PREFIX x: <urn:x:> "


@pytest.fixture(autouse=True, scope="module")
def as_in_the_worker():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cost, "in_worker", True)
        yield


def patched(document, update):
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    return jobs.patched(body, JSON_LD, (PREFIXES + update).encode(), SPARQL, WHERE)


def triples(document):
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    return graph(syntax.convert(body, JSON_LD, N_TRIPLES, WHERE.url), WHERE.url, N_TRIPLES)


def says(document, turtle):
    return isomorphic(triples(document), graph(PREFIXES + turtle, WHERE.url))


@pytest.mark.parametrize("named", [[], [SCHEMA]])
def test_a_context_that_does_not_propagate_stops_at_the_next_node(named):
    scoped = {"@propagate": False, "name": "urn:x:inner"}
    inner = {"@context": scoped, "@id": "#b", "name": "B", "to": {"@id": "#c", "name": "C"}}
    context = [*named, {"name": "urn:x:outer", "to": "urn:x:to"}]

    assert says(
        {"@context": context, "@id": "#a", "to": inner},
        '<#a> x:to <#b> . <#b> x:inner "B"; x:to <#c> . <#c> x:outer "C" .',
    )


@pytest.mark.parametrize("named", [[], [SCHEMA]])
def test_a_texts_direction_is_left_out_of_its_triple_and_stays_through_a_patch(named):
    context = [*named, {"@language": "ar", "@direction": "rtl"}]
    document = {"@context": context, "@id": "#a", "urn:x:p": "نص"}

    assert says(document, '<#a> x:p "نص"@ar .')
    assert json.loads(patched(document, "INSERT DATA { <#a> x:n 1 }")) == document | {"urn:x:n": 1}


@pytest.mark.parametrize(
    "earlier", [{"@import": SCHEMA, "name": "urn:x:mine"}, [PROV, {"@vocab": "#"}]]
)
def test_one_documents_context_changes_no_other_document(earlier):
    body = json.dumps({"@context": earlier, "name": "A"}).encode()
    syntax.read(body, JSON_LD, "http://elsewhere/")

    assert says({"@context": SCHEMA, "name": "A"}, '[] s:name "A" .')
    assert says({"@context": [PROV, {"@vocab": "#"}], "name": "A"}, '[] <#name> "A" .')


NOTE = {
    "@context": ["https://www.w3.org/ns/activitystreams", {"x": "urn:x:"}],
    "id": "#a",
    "type": "Note",
    "contentMap": {"en": "Hi", "de": "Hallo"},
    "to": ["urn:ann"],
    "attachment": {"type": "Image", "name": "Cat", "appState": {"zoom": 2}},
    "unmapped": [1, None],
}


@pytest.mark.parametrize(
    ("update", "changes"),
    [
        ("INSERT DATA {}", {}),
        ("INSERT DATA { <#a> as:to <urn:bo> }", {"to": ["urn:ann", "urn:bo"]}),
        (
            "INSERT DATA { <#a> as:inReplyTo <../b>; x:n 7; x:ok true }",
            {"inReplyTo": "../b", "x:n": 7, "x:ok": True},
        ),
        ("DELETE DATA { <#a> a as:Note }; INSERT DATA { <#a> a as:Page }", {"type": "Page"}),
        ('DELETE DATA { <#a> as:content "Hi"@en }', {"contentMap": {"de": "Hallo"}}),
        (
            'DELETE { ?i as:name ?n } INSERT { ?i as:name "Dog" } WHERE { ?i as:name ?n }',
            {"attachment": NOTE["attachment"] | {"name": "Dog"}},
        ),
        ('INSERT DATA { <#b> as:name "B" }', {"@included": [{"id": "#b", "name": "B"}]}),
        (
            "DELETE WHERE { <#a> as:attachment ?i }",
            {"attachment": None, "@included": [NOTE["attachment"]]},
        ),
    ],
)
def test_a_patch_changes_only_the_members_that_it_is_about(update, changes):
    expected = {key: value for key, value in (NOTE | changes).items() if value is not None}

    assert list(json.loads(patched(NOTE, update)).items()) == list(expected.items())


def test_a_patch_keeps_the_indentation_and_the_spelling_of_numbers():
    body = b'{\n    "@id": "#a",\n    "price": 1.50,\n    "urn:x:n": 1\n}\n'
    update = "DELETE DATA { <#a> x:n 1 }; INSERT DATA { <#a> x:n 2 }"

    assert patched(b"\xef\xbb\xbf" + body, update) == body.replace(b": 1\n", b": 2\n")


def test_a_patch_that_would_cost_a_member_is_refused(shared, folder):
    body = json.dumps({"@context": SCHEMA, "@id": "#a", "step": {"@list": ["one", "two"]}})
    shared.store(f"{folder}doc", body, JSON_LD)
    refused = shared.patch(f"{folder}doc", 'DELETE WHERE { ?cell ?p "one" }', SPARQL)

    assert (refused.status_code, "PUT it whole" in refused.text) == (422, True)
    assert shared.get(f"{folder}doc").text == body


SHAPES = [
    b"",
    {},
    NOTE,
    {"@context": {"x": "urn:x:", "@language": "de"}, "@graph": [{"@id": "#a", "x:p": ["a", 1]}]},
    {"@context": {"@base": "urn:x:", "p": {"@id": "urn:x:p", "@type": "@id"}}, "p": "urn:x:b"},
    [{"@context": SCHEMA, "@id": "#a", "author": {"name": "a", "url": "#b"}}],
    {"@context": {"T": {"@id": "urn:x:T", "@context": {"p": "urn:x:p"}}}, "@type": "T", "p": 1},
]
OBJECTS = ["<#a>", "<#b>", "x:T", '"a"', '"a"@de', "1", "01", "1.50", "1e0", "true", "[ x:p 1 ]"]
TRIPLES = st.tuples(
    st.sampled_from(["<#a>", "<#b>", "<>"]),
    st.sampled_from(["a", "x:p", "s:url", "s:name", "as:to", "as:content"]),
    st.sampled_from(OBJECTS),
).map(" ".join)
UPDATES = TRIPLES.map("INSERT DATA {{ {} }}".format) | st.sampled_from(
    [
        "DELETE WHERE { ?s x:p ?o }",
        "DELETE WHERE { <#a> ?p ?o }",
        "INSERT { <#b> x:p ?s } WHERE { ?s ?p ?o }",
    ]
)


@given(st.sampled_from(SHAPES), st.lists(UPDATES, min_size=1, max_size=3).map(" ; ".join))
def test_a_patch_does_to_json_ld_what_it_does_to_the_same_triples(document, update):
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    plain = syntax.convert(body, JSON_LD, N_TRIPLES, WHERE.url)
    expected = jobs.patched(plain, N_TRIPLES, (PREFIXES + update).encode(), SPARQL, WHERE)

    assert isomorphic(triples(patched(body, update)), graph(expected, WHERE.url, N_TRIPLES))


WORDS = st.sampled_from(
    "@context @id @type @value @graph @list @reverse @import @container @nest @vocab @included "
    f"@language @json a urn:x:p #a _:b {SCHEMA}".split()
)
JSON = st.recursive(
    WORDS | st.sampled_from([None, 1, 1.5, True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(JSON, UPDATES)
def test_any_json_is_patched_or_gets_a_clear_error(document, update):
    with suppress(AgentboxError):
        syntax.read(patched(document, update), JSON_LD, WHERE.url)
