"""The knowledge graph in the operator's pod, and the elevation of its concepts to the host."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

CONTAINER = "/kg/"
DEFAULT_DOMAIN = "personal"

Term = Annotated[str, Meta(min_length=1, max_length=200)]
Domain = Annotated[str, Meta(min_length=1, max_length=60)]
Word = Annotated[str, Meta(min_length=1, max_length=100)]
Iri = Annotated[str, Meta(min_length=1, max_length=2000)]
Search = Annotated[Term | None, Meta(description="Text in a term or a definition.")]
Definition = Annotated[str, Meta(max_length=10_000)]


class NewLink(Struct, frozen=True, forbid_unknown_fields=True):
    target: Annotated[Iri, Meta(description="Another concept's term, or any IRI.")]
    relation: Annotated[Iri, Meta(description="broader, narrower, related, or any words.")] = (
        "related"
    )
    domain: Annotated[Domain | None, Meta(description="The target's, if it differs.")] = None


class Concept(Struct, kw_only=True):
    id: Annotated[str, Meta(description="Its IRI.")]
    term: str
    definition: str = ""
    domain: str = DEFAULT_DOMAIN
    physicality: str | None = None
    role: str | None = None
    alt_terms: list[str] = []
    authors: Annotated[list[str], Meta(description="DIDs, as its document gives them.")] = []
    modified: str | None = None


class Link(Struct):
    source: Annotated[str, Meta(description="A concept's id.")]
    relation: Annotated[str, Meta(description="The end of the predicate's IRI, to show.")]
    target: Annotated[str, Meta(description="An IRI, which need not be among the concepts.")]
    predicate: str


ProposalState = Literal["scored", "pending", "approved", "sent", "refused", "rejected", "expired"]


class Proposal(Struct, kw_only=True):
    term: str
    domain: str
    definition: str
    score: float
    proposal_urn: str
    target_urn: str
    proposal_foreign_urn: str
    propose_request: Annotated[dict[str, Any], Meta(description="Exactly what the host gets.")]
    state: ProposalState = "scored"
    approval: Annotated[str | None, Meta(description="The code for `agentbox approve`.")] = None
    answer: Annotated[str | None, Meta(description="The host's reply, or the operator's.")] = None


class Added(Struct):
    concept: Concept
    path: Annotated[str, Meta(description="Of its document, in the operator's pod.")]
    proposal: Proposal | None = None


class AddConcept(Operation[Added]):
    """Add a concept and its links to the operator's knowledge graph, or add to one that is there.

    With `elevate`, also ask the operator to propose it for the shared ontology.
    """

    route = Route("POST", "/v1/kg/concepts", Right.ACT, status=201)
    term: Term
    definition: Definition | None = None
    domain: Domain = DEFAULT_DOMAIN
    links: Annotated[tuple[NewLink, ...], Meta(max_length=1000)] = ()
    sources: Annotated[
        tuple[Iri, ...], Meta(max_length=100, description="IRIs of where you learnt it.")
    ] = ()
    alt_terms: Annotated[tuple[Term, ...], Meta(max_length=100)] = ()
    physicality: Word | None = None
    role: Word | None = None
    elevate: bool = False


class Removed(Struct):
    path: str


class RemoveConcept(Operation[Removed]):
    """Delete a concept's document, with the links that start there."""

    route = Route("DELETE", "/v1/kg/concepts", Right.ACT)
    term: Term
    domain: Domain = DEFAULT_DOMAIN


class RemoveLink(Operation[Removed]):
    """Take one link off a concept."""

    route = Route("POST", "/v1/kg/unlink", Right.ACT)
    term: Term
    link: NewLink
    domain: Domain = DEFAULT_DOMAIN


class Graph(Struct):
    concepts: list[Concept]
    links: list[Link]
    truncated: bool


class GetGraph(Operation[Graph]):
    """The concepts that the caller may read, and the links that start at them.

    A paired device sees what the operator does.
    """

    route = Route("GET", "/v1/kg/graph", Right.OBSERVE)
    domain: Annotated[Domain | None, Meta(description="Only this domain.")] = None
    search: Search = None
    limit: Annotated[int, Meta(ge=1, le=5000)] = 500


After = Annotated[str, Meta(max_length=5000, description="The `next` of the page before.")]
Query = Annotated[str, Meta(max_length=500, description="Words, or how they start.")]


class ConceptPage(Struct):
    concepts: list[Concept]
    total: Annotated[int, Meta(description="On all pages.")]
    next: str | None
    domains: Annotated[dict[str, int], Meta(description="Of the matches, whatever `domain` is.")]
    latest: Annotated[str | None, Meta(description="The id of the match that changed last.")]


class SearchConcepts(Operation[ConceptPage]):
    """A page of the concepts whose terms or definitions hold some words, the closest first."""

    route = Route("GET", "/v1/kg/search", Right.COMMAND)
    query: Query = ""
    domain: Annotated[Domain | None, Meta(description="Only this domain.")] = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    after: After = ""


class Neighbour(Struct, kw_only=True):
    id: str
    term: str
    is_described: Annotated[bool, Meta(description="Whether it is among the concepts.")]
    relation: str
    predicate: str
    is_outgoing: Annotated[bool, Meta(description="Whether the link leads to the neighbour.")]


class Neighbourhood(Struct):
    term: str
    concept: Annotated[Concept | None, Meta(description="Null if nobody has described it.")]
    links: list[Neighbour]
    total: Annotated[int, Meta(description="Of links, on all pages.")]
    next: str | None


class GetNeighbourhood(Operation[Neighbourhood]):
    """A concept, and a page of the links from it and to it."""

    route = Route("GET", "/v1/kg/neighbourhood", Right.COMMAND)
    id: Iri
    query: Query = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    after: After = ""


class Solutions(Struct, omit_defaults=True):
    variables: list[str]
    rows: Annotated[
        list[dict[str, Any]],
        Meta(description="ASK gives `answer`; a graph gives `subject`, `predicate` and `object`."),
    ]
    truncated: bool
    skipped: Annotated[dict[str, str], Meta(description="Unreadable RDF, by path, and why.")] = {}


class QueryGraph(Operation[Solutions]):
    """Run read-only SPARQL over what you may read of the knowledge graph.

    A concept is a skos:Concept with skos:prefLabel, skos:definition, kg:domain and
    prov:wasAttributedTo. Links are skos:broader, skos:narrower, skos:related or rel:your-words.
    Those prefixes are declared.
    """

    route = Route("POST", "/v1/kg/query", Right.OBSERVE)
    query: Annotated[str, Meta(max_length=100_000)]
    limit: Annotated[int, Meta(ge=1, le=100_000, description="The most rows to give.")] = 1000
    seconds: Annotated[float, Meta(ge=0.01, le=60)] = 10
    exact: Annotated[bool, Meta(description="Give values in N-Triples syntax.")] = False


class Reindexed(Struct):
    success: bool = True


class Reindex(Operation[Reindexed]):
    """Have the next query read /kg/ afresh, after edits made directly on an external pod."""

    route = Route("POST", "/v1/kg/reindex", Right.OPERATE)


class ElevateConcept(Operation[Proposal]):
    """Ask the operator to propose one concept to the host. Nothing is sent before approval."""

    route = Route("POST", "/v1/kg-elevation/proposals", Right.ACT, status=202)
    term: Term
    domain: Domain = DEFAULT_DOMAIN


class Scan(Struct):
    success: bool
    scanned: int
    accepted: int
    proposals: list[Proposal]


class ScanForElevation(Operation[Scan]):
    """Score the graph's concepts and a namespace of the caller's memory, and keep the best.

    With `emit`, ask the operator about each. What was asked about before is passed over.
    """

    route = Route("POST", "/v1/kg-elevation/scan", Right.ACT)
    namespace: Annotated[Word, Meta(description="Of your memory.")] = "personal-context"
    query: Search = None
    min_score: Annotated[float, Meta(ge=0, le=1)] = 0.6
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    emit: Annotated[bool, Meta(description="Make a request for approval of each.")] = True


class ListProposals(Operation[list[Proposal]]):
    """Proposals and how they stand, newest first. An agent sees only its own."""

    route = Route("GET", "/v1/kg-elevation/proposals", Right.OBSERVE)
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class ProposalPage(Struct):
    proposals: list[Proposal]
    total: Annotated[int, Meta(description="On all pages.")]
    next: Annotated[int | None, Meta(description="The `before` of the next page, if any.")]


class SearchProposals(Operation[ProposalPage]):
    """A page of everyone's proposals, newest first."""

    route = Route("GET", "/v1/kg-elevation/search", Right.COMMAND)
    query: Annotated[str, Meta(max_length=500, description="Part of a term.")] = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    before: Annotated[int, Meta(ge=0, le=2**53)] = 2**53
