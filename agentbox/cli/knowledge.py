"""The knowledge graph, and proposing its concepts to the host."""

import shlex
import sys
from collections import defaultdict
from typing import Annotated

import typer

from agentbox.api import knowledge as api
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.terminal import table, text_or_input

_HEADINGS = ["DOMAIN", "TERM", "DEFINITION"]

commands = Group()
kg = commands.group("kg", "Build and query the knowledge graph.")

DOMAIN = Parameter("--domain", help="The field that the concept belongs to.")
SOURCE = Parameter("--source:sources", help="An IRI that it comes from.")
ALT = Parameter("--alt:alt_terms", help="Another term for it.")
SECONDS = Parameter("--seconds", help="Stop the query after this long.")
SPARQL = Parameter("sparql:query", parse=text_or_input, default="-", help="- is standard input.")
Domain = Annotated[str, typer.Option(**DOMAIN.settings)]
Relation = Annotated[str, typer.Argument(help="broader, narrower, related, or any words.")]
Target = Annotated[str, typer.Argument(help="Another concept's term, or any IRI.")]
TargetDomain = Annotated[str | None, typer.Option(help="The target's domain, if it differs.")]


@kg.calls("add", api.AddConcept, "term definition", DOMAIN, SOURCE, ALT)
def add(added: api.Added) -> str:
    """Add a concept, or change its definition."""
    return f"Wrote {added.path}"


@kg.reports("link")
def link(
    term: str,
    relation: Relation,
    target: Target,
    domain: Domain = api.DEFAULT_DOMAIN,
    target_domain: TargetDomain = None,
) -> Report:
    """Link a concept to another, or to any IRI."""
    links = (api.NewLink(target, relation, target_domain),)
    added = call(api.AddConcept(term, domain=domain, links=links))
    return Report(added, f"Wrote {added.path}")


@kg.reports("unlink")
def unlink(
    term: str,
    relation: Relation,
    target: Target,
    domain: Domain = api.DEFAULT_DOMAIN,
    target_domain: TargetDomain = None,
) -> Report:
    """Take a link off a concept."""
    done = call(api.RemoveLink(term, api.NewLink(target, relation, target_domain), domain))
    return Report(done, f"Wrote {done.path}")


kg.calls("rm", api.RemoveConcept, "term", DOMAIN, says=lambda done: f"Deleted {done.path}")


@kg.calls("ls", api.GetGraph, "search --domain --limit")
def ls(graph: api.Graph) -> Report:
    """List concepts with their links."""
    terms = {concept.id: concept.term for concept in graph.concepts}
    links = defaultdict(list)
    for each in graph.links:
        links[each.source].append(("", f"  {each.relation}", terms.get(each.target, each.target)))
    rows = []
    for concept in graph.concepts:
        rows += [(concept.domain, concept.term, concept.definition), *links[concept.id]]
    warnings = ["There are more. Search, or raise --limit."] if graph.truncated else []
    text = table(rows, _HEADINGS)
    return Report(graph, text or "No concepts. Add one with `agentbox kg add`.", warnings)


@kg.calls("search", api.SearchConcepts, "query --domain --limit --after")
def search(page: api.ConceptPage) -> Report:
    """List the concepts that hold some words, the closest first."""
    rows = table([(each.domain, each.term, each.definition) for each in page.concepts], _HEADINGS)
    shown = f"These are {len(page.concepts):,} of {page.total:,}."
    more = [f"{shown} Add --after {shlex.quote(page.next)} for more."] if page.next else []
    return Report(page.concepts, rows or "No concept has all of those words.", more)


@kg.calls("query", api.QueryGraph, SPARQL, "--limit", SECONDS, "--exact")
def query(found: api.Solutions) -> Report:
    """Run a read-only SPARQL query over /kg/."""
    cells = [[str(row.get(name, "")) for name in found.variables] for row in found.rows]
    warnings = [f"{path} is left out: {fault}" for path, fault in found.skipped.items()]
    if found.truncated:
        warnings.append("There are more rows. Narrow the query, or raise --limit.")
    # The variables' names are part of the answer, so a pipe gets them too.
    is_watched = sys.stdout.isatty() and found.rows
    text = table(cells, found.variables) if is_watched else table([found.variables, *cells])
    return Report(found.rows, text, warnings)


kg.calls("reindex", api.Reindex, says=lambda _: "The next query reads /kg/ afresh.")


@kg.calls("elevate", api.ElevateConcept, "term", DOMAIN)
def elevate(proposal: api.Proposal) -> str:
    """Draft a concept's proposal to the host, for you to approve."""
    return _table([proposal])


@kg.calls(
    "scan", api.ScanForElevation, "search:query --namespace --min-score --limit --ask/--no-ask:emit"
)
def scan(found: api.Scan, request: api.ScanForElevation) -> str:
    """Score concepts, and draft proposals for the best."""
    nothing = f"None of {found.scanned} is new and scores {request.min_score:g}."
    return _table(found.proposals) or nothing


@kg.calls("proposals", api.ListProposals, "--limit")
def proposals(found: list[api.Proposal]) -> str:
    """List proposals and how they stand."""
    return _table(found) or "No proposals yet: `agentbox kg scan`."


def _table(found: list[api.Proposal]) -> str:
    rows = ((p.state, f"{p.score:.2f}", p.domain, p.term, _remark(p)) for p in found)
    return table(rows, ["STATE", "SCORE", "DOMAIN", "TERM", "DETAILS"])


def _remark(proposal: api.Proposal) -> str:
    if proposal.state == "pending":
        return f"agentbox approve {proposal.approval}"
    return (proposal.answer or "")[:200]
