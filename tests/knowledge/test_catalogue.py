"""Searching the concepts and walking their links."""

from agentbox.api import knowledge as api
from tests.pod.support import Pod
from tests.support.long import long

SKOS = "@prefix skos: <http://www.w3.org/2004/02/skos/core#> .\n"


def terms(box, query="", limit=2, **filters):
    found, after = [], ""
    while after is not None:
        page = box.call(api.SearchConcepts(query, limit=limit, after=after, **filters))
        found, after = found + [concept.term for concept in page.concepts], page.next
    assert page.total == len(found)
    return found


def links(box, subject):
    found = box.call(api.GetNeighbourhood(subject)).links
    return [(link.is_outgoing, link.relation, link.term, link.is_described) for link in found]


def test_concepts_are_found_by_their_words_with_their_links_both_ways_as_they_change(box):
    assert terms(box) == []
    needs = api.NewLink("Crème brûlée", "goes with"), api.NewLink("C++ beans", "broader")
    coffee = box.call(api.AddConcept("Coffee", "A drink", links=needs)).concept.id
    dessert = box.call(api.AddConcept("Crème brûlée", "Good after coffee")).concept.id
    box.call(api.AddConcept("Iced coffee", domain="Summer"))
    box.call(api.AddConcept("Coffee table", alt_terms=("Low desk",)))

    assert terms(box, "COFF") == ["Coffee", "Coffee table", "Iced coffee", "Crème brûlée"]
    assert terms(box, "brulee creme") == ["Crème brûlée"]
    assert (terms(box, "desk"), terms(box, "?!")) == (["Coffee table"], [])
    assert terms(box, domain="summer ") == ["Iced coffee"]
    assert links(box, coffee) == [
        (True, "broader", "c++ beans", False),
        (True, "goes-with", "Crème brûlée", True),
    ]
    assert links(box, dessert) == [(False, "goes-with", "Coffee", True)]

    box.call(api.RemoveConcept("Coffee"))
    Pod(box).store("/kg/more.ttl", f"{SKOS}<{dessert}> skos:altLabel 'Custard' .")
    assert (links(box, dessert), terms(box, "custard")) == ([], ["Crème brûlée"])
    Pod(box).delete("/kg/more.ttl")
    assert (terms(box, "custard"), len(terms(box))) == ([], 3)


@long
def test_a_concept_of_an_imported_vocabulary_can_be_proposed(start_box, host):
    box = start_box(host.config)
    Pod(box).store("/kg/all.ttl", f"{SKOS}<urn:x:1> a skos:Concept; skos:prefLabel 'Tide' .")
    assert box.call(api.ElevateConcept("tide")).state == "pending"
