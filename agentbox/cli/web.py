"""Reading and searching the web, as an agent would."""

from agentbox.api import web as api
from agentbox.cli.harness import as_agent
from agentbox.cli.shared.group import Group, Report
from agentbox.client import Client

commands = Group(lambda name=None: as_agent(Client, name) if name else Client.local())
web = commands.group("web", "Read and search the web, as the agents do.")


@web.calls("fetch", api.WebFetch, "url --part", as_agent=True)
def fetch(page: api.WebPage) -> Report:
    """Print a page or a PDF as text."""
    warnings = []
    if page.status >= 400:
        warnings.append(f"The server answered HTTP {page.status}.")
    if page.part < page.parts:
        warnings.append(f"Part {page.part} of {page.parts}. For more, add --part {page.part + 1}.")
    return Report(page, page.text, warnings, failed=page.status >= 400)


@web.calls("search", api.WebSearch, "query --page", as_agent=True)
def search(results: list[api.SearchResult]) -> str:
    found = (f"{each.title}\n{each.url}\n{each.snippet}".strip() for each in results)
    return "\n\n".join(found) or "Nothing was found."
