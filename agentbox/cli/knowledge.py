"""The knowledge graph, and proposing its concepts to the host."""

from collections import defaultdict
from typing import Annotated

import typer

from agentbox.api import knowledge as api
from agentbox.cli.terminal import AsJson, report, table, text_or_input, warn
from agentbox.client import Client

commands = typer.Typer()
kg = typer.Typer(no_args_is_help=True)
commands.add_typer(kg, name="kg", help="Build and query the knowledge graph.")

Domain = Annotated[str, typer.Option(help="The field that the concept belongs to.")]
Relation = Annotated[str, typer.Argument(help="broader, narrower, related, or any words.")]
Target = Annotated[str, typer.Argument(help="Another concept's term, or any IRI.")]
TargetDomain = Annotated[str | None, typer.Option(help="The target's domain, if it differs.")]
Search = Annotated[str | None, typer.Argument(help="Text in a term or a definition.")]


@kg.command()
def add(
    term: str,
    definition: Annotated[str | None, typer.Argument()] = None,
    domain: Domain = api.DEFAULT_DOMAIN,
    source: Annotated[list[str] | None, typer.Option(help="An IRI that it comes from.")] = None,
    alt: Annotated[list[str] | None, typer.Option(help="Another term for it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add a concept, or change its definition."""
    sources, alt_terms = tuple(source or ()), tuple(alt or ())
    order = api.AddConcept(term, definition, domain, sources=sources, alt_terms=alt_terms)
    added = Client.local()(order)
    report(added, f"Wrote {added.path}", as_json=as_json)


@kg.command()
def link(
    term: str,
    relation: Relation,
    target: Target,
    domain: Domain = api.DEFAULT_DOMAIN,
    target_domain: TargetDomain = None,
    as_json: AsJson = False,
) -> None:
    """Link a concept to another, or to any IRI."""
    links = (api.NewLink(target, relation, target_domain),)
    added = Client.local()(api.AddConcept(term, domain=domain, links=links))
    report(added, f"Wrote {added.path}", as_json=as_json)


@kg.command()
def unlink(
    term: str,
    relation: Relation,
    target: Target,
    domain: Domain = api.DEFAULT_DOMAIN,
    target_domain: TargetDomain = None,
    as_json: AsJson = False,
) -> None:
    """Take a link off a concept."""
    done = Client.local()(
        api.RemoveLink(term, api.NewLink(target, relation, target_domain), domain)
    )
    report(done, f"Wrote {done.path}", as_json=as_json)


@kg.command()
def rm(term: str, domain: Domain = api.DEFAULT_DOMAIN, as_json: AsJson = False) -> None:
    """Delete a concept, with the links that start at it."""
    done = Client.local()(api.RemoveConcept(term, domain))
    report(done, f"Deleted {done.path}", as_json=as_json)


@kg.command()
def ls(
    search: Search = None,
    domain: Annotated[str | None, typer.Option(help="Only this domain.")] = None,
    limit: int = 500,
    as_json: AsJson = False,
) -> None:
    """List concepts with their links."""
    graph = Client.local()(api.GetGraph(domain, search, limit))
    terms, links = {c.id: c.term for c in graph.concepts}, defaultdict(list)
    for each in graph.links:
        links[each.source].append(("", f"  {each.relation}", terms.get(each.target, each.target)))
    rows = [row for c in graph.concepts for row in [(c.domain, c.term, c.definition), *links[c.id]]]
    report(graph, table(rows) or "No concepts. Add one with `agentbox kg add`.", as_json=as_json)
    if graph.truncated:
        warn("There are more. Search, or raise --limit.")


@kg.command()
def query(
    sparql: Annotated[str, typer.Argument(help="By default, read from standard input.")] = "-",
    limit: Annotated[int, typer.Option(help="The most rows to show.")] = 1000,
    seconds: Annotated[float, typer.Option(help="Stop the query after this long.")] = 10,
    exact: Annotated[bool, typer.Option("--exact", help="Show N-Triples terms.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run a read-only SPARQL query over /kg/."""
    found = Client.local()(api.QueryGraph(text_or_input(sparql), limit, seconds, exact))
    cells = [[str(row.get(name, "")) for name in found.variables] for row in found.rows]
    report(found.rows, table([found.variables, *cells]), as_json=as_json)
    for path, fault in found.skipped.items():
        warn(f"{path} is left out: {fault}")
    if found.truncated:
        warn("There are more rows. Narrow the query, or raise --limit.")


@kg.command()
def reindex(as_json: AsJson = False) -> None:
    """Read /kg/ afresh, after edits made directly on an external pod."""
    report(Client.local()(api.Reindex()), "The next query reads /kg/ afresh.", as_json=as_json)


@kg.command()
def elevate(term: str, domain: Domain = api.DEFAULT_DOMAIN, as_json: AsJson = False) -> None:
    """Draft a concept's proposal to the host, for you to approve."""
    proposal = Client.local()(api.ElevateConcept(term, domain))
    report(proposal, _table([proposal]), as_json=as_json)


@kg.command()
def scan(
    search: Search = None,
    namespace: Annotated[str, typer.Option(help="Of your memory.")] = "personal-context",
    min_score: float = 0.6,
    limit: int = 20,
    ask: Annotated[bool, typer.Option(help="Make a request for approval of each.")] = True,
    as_json: AsJson = False,
) -> None:
    """Score concepts, and draft proposals for the best."""
    found = Client.local()(api.ScanForElevation(namespace, search, min_score, limit, ask))
    text = _table(found.proposals) or f"None of {found.scanned} is new and scores {min_score:g}."
    report(found, text, as_json=as_json)


@kg.command()
def proposals(limit: int = 100, as_json: AsJson = False) -> None:
    """List proposals and how they stand."""
    found = Client.local()(api.ListProposals(limit))
    report(found, _table(found) or "No proposals yet: `agentbox kg scan`.", as_json=as_json)


def _table(found: list[api.Proposal]) -> str:
    def remark(p: api.Proposal) -> str:
        return f"agentbox approve {p.approval}" if p.state == "pending" else (p.answer or "")[:200]

    return table((p.state, f"{p.score:.2f}", p.domain, p.term, remark(p)) for p in found)
