"""Whether an agent may request a URL: at once, once the operator approves, or not at all."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from yarl import URL

from agentbox.agents.network.approvals import host_tool
from agentbox.agents.network.rule import Verdict, allowing_command, judge
from agentbox.agents.tools.asking import Asking
from agentbox.agents.turns.request import TextPart, TurnRequest
from agentbox.config.agents import AgentSettings
from agentbox.config.places import PUBLIC, Place
from agentbox.core.behalf import guest
from agentbox.core.core import Core
from agentbox.documents import urls
from agentbox.errors import Forbidden
from agentbox.governance.action import Action
from agentbox.identity.rights import Role
from agentbox.storage.database import Transaction
from agentbox.web import known
from agentbox.web.allowance import Allowance, site_of
from agentbox.web.known import Origin, Reader

MAX_WRITTEN_URLS = 10
"""In one message. More are likely to be pasted from someone else, so they count as links."""
_SCANNED_CHARACTERS = 100_000
_PASTED_URLS = 500
_COMPOSED = "The agent composed this URL, so it could carry your data."
_TOO_MANY = (
    "The agent has followed many links, and its choice of links could spell your data. "
    "Approve with `always` to let it read this host freely."
)


@dataclass
class Visit:
    """One fetch, with its redirects."""

    reader: Reader
    origin: Origin | None
    """While it is `None`, the model has had a say in the URL, and the answer may echo that."""
    is_free: bool
    counted: set[str] = field(default_factory=set)
    """The sites that it has been counted against."""


@dataclass
class Permissions:
    core: Core
    settings: Mapping[str, AgentSettings]
    asking: Asking
    shown: defaultdict[Reader, Allowance] = field(default_factory=lambda: defaultdict(Allowance))
    """For the links in messages to a phone, which loads them."""
    _allowances: defaultdict[Reader, Allowance] = field(
        default_factory=lambda: defaultdict(Allowance)
    )

    def on_turn(self, tx: Transaction, request: TurnRequest) -> None:
        reader = Reader(request.agent, guest(self.core.grants, request.sources))
        parts = [part for part in request.content if isinstance(part, TextPart)]
        written = [part.text for part in parts if part.by_operator and not reader.guest]
        allowance = self._allowances[reader]
        allowance.read_in_turn.clear()
        if len(written) == len(parts) and written:  # No stranger can bring such a turn about.
            allowance.renew()
            self.shown[reader].renew()
        text = "\n".join(written)[:_SCANNED_CHARACTERS]
        found = list(dict.fromkeys(islice(urls.find(text), _PASTED_URLS)))
        for url in islice(urls.find(text, bare=True), MAX_WRITTEN_URLS):
            found += [url, url.replace("https:", "http:", 1)]
        known.remember(tx, reader, Origin.WRITTEN, found[:MAX_WRITTEN_URLS], request.sources)
        known.remember(tx, reader, Origin.FOUND, found[MAX_WRITTEN_URLS:], request.sources)

    def reader(self, caller: str) -> Reader:
        return Reader(caller, guest(self.core.grants))

    def origin_of(self, reader: Reader, url: URL) -> Origin | None:
        return known.origin_of(self.core.db.reader, self.core.grants, reader, str(url))

    def begin(self, reader: Reader, url: URL) -> Visit:
        origin = self.origin_of(reader, url)
        read = self._allowances[reader].read_in_turn
        is_free = origin is Origin.WRITTEN and str(url) not in read
        if is_free:
            read.add(str(url))
        return Visit(reader, origin, is_free)

    def verdict(self, caller: str, place: Place) -> Verdict:
        """As for the agent's programs, with the hosts that the operator always allows."""
        if caller == self.core.operator:
            return judge(place, [PUBLIC])
        verdict = judge(place, self._named(caller))
        rule = self.core.grants.in_force(caller, Role.RULE, host_tool(place.host))
        return Verdict.IF_PUBLIC if verdict is Verdict.ASK and rule else verdict

    async def admit(self, visit: Visit, url: URL) -> Verdict:
        """For each request of a visit, before its name is looked up."""
        agent, place = visit.reader.agent, urls.place_of(url)
        if (verdict := self.verdict(agent, place)) is Verdict.PRIVATE:
            raise self.not_public(agent, place)
        if visit.origin is None and agent != self.core.operator:
            self.core.privacy.check(f"{url} {url.human_repr()}", "this URL")
        if verdict is Verdict.ASK:
            await self.count_or_ask(visit, url)
        return verdict

    async def count_or_ask(self, visit: Visit, url: URL, action: Action | None = None) -> None:
        place = urls.place_of(url)
        site = site_of(place)
        allowance = self._allowances[visit.reader]
        if visit.is_free or site in visit.counted:
            return
        if visit.origin and allowance.take(site):
            visit.counted.add(site)
            return
        details = {"url": str(url), "why": _TOO_MANY if visit.origin else _COMPOSED}
        fetch = Action(host_tool(place.host), f"Fetch a page from {place.host}", details)
        await self.asking.permit(visit.reader.agent, action or fetch)
        allowance.renew()
        visit.origin, visit.is_free = Origin.WRITTEN, True

    def not_public(self, caller: str, place: Place) -> Forbidden:
        cause = f"{place} is not at a public address."
        if (name := self.core.agent_name(caller)) is None:
            return Forbidden(f"{cause} Fetch it --as an agent whose `network` setting names it.")
        command = allowing_command(name, self._named(caller), str(place))
        return Forbidden(f"{cause} The operator can allow it with `{command}`.")

    def _named(self, agent: str) -> tuple[str, ...]:
        name = self.core.agent_name(agent)
        return self.settings[name].network if name else ()
