from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdflib import PROV, RDF, SKOS, Literal, URIRef

from agentbox.api import knowledge as api
from agentbox.api.harness import KernelExec
from agentbox.api.pod import RevokeMandate
from agentbox.api.system import ListActivity
from agentbox.errors import Forbidden, Invalid, NotFound, Unprocessable
from agentbox.identity.did import did
from agentbox.knowledge import names
from agentbox.nostr import nip19
from agentbox.pod import paths
from tests.pod.support import JSON_LD, Pod, n3
from tests.support.long import long


def test_an_agents_concept_is_in_the_operators_pod_with_its_provenance(box):
    links, sources = (api.NewLink("Habitat", "broader"),), ("https://example.org/shore",)
    order = api.AddConcept("Tide Pool", 'A "rocky"\nhollow', "Ecology", links, sources)
    added = box.call(order, agent := box.agent())
    assert added.path == "/kg/ecology/tide-pool.ttl"
    graph, it = Pod(box).graph(added.path, JSON_LD), URIRef(added.concept.id)
    author, habitat = URIRef(did(agent.pubkey)), URIRef(f"{box.pod}kg/ecology/habitat.ttl#it")
    assert graph.value(it, SKOS.definition) == Literal('A "rocky"\nhollow')
    assert graph.value(it, SKOS.broader) == habitat
    assert graph.value(it, PROV.wasAttributedTo) == author
    assert graph.value(it, PROV.wasDerivedFrom) == URIRef(sources[0])
    assert graph.value(graph.value(None, RDF.object, habitat), PROV.wasAttributedTo) == author
    record = box.call(ListActivity(limit=1)).events[0]["payload"]
    assert (record["subject_did"], record["object_urn"][-13:]) == (str(author), "tide-pool.ttl")
    assert box.url not in Pod(box).get(added.path).text
    assert Pod(box).get(added.path, by=None).status_code == 401


def test_without_its_mandate_an_agent_adds_and_removes_nothing(box):
    box.call(api.AddConcept("kept"), agent := box.agent())
    box.call(RevokeMandate(agent=agent.pubkey, container="/kg/"))
    for order in (api.AddConcept("new"), api.RemoveConcept("kept")):
        with pytest.raises(Forbidden, match="mandate was revoked"):
            box.call(order, agent)


def test_adding_again_keeps_what_was_not_given_and_what_others_wrote(box):
    added = box.call(api.AddConcept("Tide Pool", "A hollow", role="habitat"), box.agent())
    Pod(box).patch(added.path, n3(inserts="<#it> <urn:x:depth> 3 .")).raise_for_status()
    again = box.call(api.AddConcept("  tide_POOL", links=(api.NewLink("Crab", "home of"),))).concept
    assert (again.term, again.definition, again.role) == ("Tide Pool", "A hollow", "habitat")
    assert set(again.authors) == {did(box.operator.pubkey), did(box.agent().pubkey)}
    assert Pod(box).graph(added.path).value(URIRef(again.id), URIRef("urn:x:depth")) == Literal(3)


def test_links_added_at_once_are_all_kept_and_can_be_taken_off(box):
    def link(n):
        return api.NewLink(f"spoke {n}", "narrower")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: box.call(api.AddConcept("hub", links=(link(n),))), range(60)))
    box.call(api.RemoveLink("hub", link(0)))
    assert len(box.call(api.GetGraph()).links) == 59
    assert "spoke-0." not in Pod(box).get("/kg/personal/hub.ttl").text
    with pytest.raises(NotFound, match="no such link"):
        box.call(api.RemoveLink("hub", link(0)))


def test_the_graph_gives_concepts_and_links_by_domain_and_search(box):
    assert box.call(api.GetGraph()).concepts == []
    terms = ["C", "C++", "C#", "TCP/IP", "潮だまり", "x.acl"]
    links = (api.NewLink("Sea", "is near", "Ecology"), api.NewLink("urn:x:y", "owl:sameAs"))
    for term in terms:
        box.call(api.AddConcept(term, f"All about {term}", "computing", links))
    sea = box.call(api.AddConcept("Sea", domain="ecology")).concept
    graph = box.call(api.GetGraph(domain="Computing"), box.device())
    assert sorted(concept.term for concept in graph.concepts) == sorted(terms)
    assert {(link.relation, link.target) for link in graph.links} == {
        ("is-near", sea.id),
        ("sameAs", "urn:x:y"),
    }
    assert [c.term for c in box.call(api.GetGraph(search="about tcp")).concepts] == ["TCP/IP"]
    assert box.call(api.GetGraph(search='") || true || ("')).concepts == []
    assert box.call(api.GetGraph(limit=6)).truncated
    assert not box.call(api.GetGraph(limit=7)).truncated


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        (api.AddConcept(" - "), "no name"),
        (api.AddConcept("x", sources=("my notes",)), "not an absolute IRI"),
        (api.AddConcept("x", links=(api.NewLink("https://a b>"),)), "not an absolute IRI"),
    ],
)
def test_bad_input_is_refused_with_its_cause(box, order, cause):
    with pytest.raises(Invalid, match=cause):
        box.call(order)


def test_an_agent_cannot_put_a_secret_in_the_graph(box):
    with pytest.raises(Unprocessable, match="privacy filter"):
        box.call(api.AddConcept("key", nip19.encode("nsec", b"\x07" * 32)), box.agent())


@given(st.text(min_size=1, max_size=40).map("x{}".format))
def test_any_term_has_one_plain_document_in_its_domain(term):
    path = names.path_of("d", term)
    assert paths.parent(path) == "/kg/d/"
    assert not paths.is_auxiliary(path)
    assert names.path_of("D", f" {term} ") == path


@long
def test_the_commands_build_list_and_query_the_graph(box):
    box.cli("kg", "add", "Tide Pool", "A \x1b[2Jhollow")
    box.cli("kg", "link", "crab", "lives in", "tide pool")
    listed = box.cli("kg", "ls")
    assert "lives-in" in listed
    assert "\x1b" not in listed
    query = "\ufeffSELECT ?term\r\n{ [] rel:lives-in/skos:prefLabel ?term }\r\n"
    assert box.cli_json("kg", "query", stdin=query) == [{"term": "Tide Pool"}]
    box.cli("kg", "rm", "crab")
    assert box.cli("kg", "query", query).split() == ["term"]
    assert "no concept" in box.cli("kg", "rm", "crab", fails=True)


def test_a_cell_adds_and_queries(box):
    code = "box.kg.add('Crab', 'A decapod'); box.kg.query('SELECT ?d { [] skos:definition ?d }')"
    assert "A decapod" in box.call(KernelExec(code), box.agent()).result
