"""The mechanisms of which a box has one each, and the shape of the parts that use them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

from aiohttp import web
from prometheus_client import CollectorRegistry

from agentbox.api.harness import Image
from agentbox.background import Background, BackgroundWork, Changes
from agentbox.config import Settings
from agentbox.config.agents import FIRST_AGENT
from agentbox.core.activity import ActivityLog
from agentbox.core.addresses import Addresses
from agentbox.core.authentication import Authenticator
from agentbox.core.operations import Operations
from agentbox.core.outbound import Outbound
from agentbox.core.privacy import PrivacyFilter
from agentbox.core.replay import ReplayGuard
from agentbox.core.restore_pause import RestorePause
from agentbox.core.secret_trial import current_trial
from agentbox.core.workspaces import GUEST_SIDE, SIDE_NAME
from agentbox.errors import Conflict, Forbidden, NotFound
from agentbox.home import Home
from agentbox.identity.did import did
from agentbox.identity.grants import Grants
from agentbox.identity.keystore import KeyStore
from agentbox.identity.rights import Grant, Role
from agentbox.identity.secrets import Secrets
from agentbox.identity.signers import Signers
from agentbox.identity.urn import Urn
from agentbox.jobs.queue import JobQueue
from agentbox.nostr.nip19 import npub
from agentbox.sandbox.launcher import Sandbox
from agentbox.storage.blobs import Blobs
from agentbox.storage.database import Database, Transaction


class Core:
    def __init__(self, home: Home, settings: Settings, addresses: Addresses, db: Database) -> None:
        self.home = home
        self.settings = settings
        self.addresses = addresses
        self.db = db
        self.changes = Changes()
        """Makes open consoles look again. A part announces here what changes only in memory."""
        db.on_change = self.changes.announce
        self.privacy = PrivacyFilter(refuse_writes=settings.privacy_filter.refuse_writes)
        self.privacy.watch(home.secrets)
        self.signers = Signers(KeyStore(home), self.privacy.remember)
        self.operator = self.signers.operator.pubkey
        self.restore_pause = RestorePause(home)
        self.metrics = CollectorRegistry()
        self.grants = Grants(db)
        self.replay = ReplayGuard(db, home.path / "agentbox.spent")
        self.auth = Authenticator(addresses, self.grants, self.replay)
        self.activity = ActivityLog(db, self.operator)
        self.blobs = Blobs(db, home.blobs)
        self.outbound = Outbound()
        self.sandbox = Sandbox(home.path, settings.harness.sandbox)
        self.operations = Operations(self.grants, self.metrics, self.privacy)
        self.jobs = JobQueue(db, self.restore_pause.released, self.privacy.mask)
        self.urn_resolvers: list[Callable[[Urn], str | None]] = []
        self.on_side_workspace_end: list[Callable[[str, str], object]] = []
        """Each gets an agent's key and the name of a side workspace that is being removed."""
        self.on_plots: list[Callable[[str, str, str, list[Image]], object]] = []
        """Each gets the key that ran a cell, its side workspace, the code and what it drew."""
        self.message_at_work: Callable[[str], str | None] = lambda _: None
        """The IRI of the message that an agent is answering with its present call, if known."""
        self.on_erasure: list[Callable[[str, set[str]], Awaitable[None]]] = []
        """Each gets an agent's key and the IRIs of messages to it that are being deleted."""
        self.on_settings: list[Callable[[], Awaitable[None]]] = []

    def take_settings(self, settings: Settings) -> None:
        self.settings = settings
        vars(self).pop("time_zone", None)

    @cached_property
    def time_zone(self) -> ZoneInfo:
        """The operator's."""
        return self.settings.operator.zone

    def agents(self) -> dict[str, str]:
        """Each agent's hex key, by name."""
        return self.grants.agents

    def agent_key(self, name: str) -> str:
        agents = self.agents()
        if (key := agents.get(name.strip().lower())) is None:
            raise NotFound(f"No agent is named {name!r:.60}. This box has: {', '.join(agents)}.")
        return key

    def default_agent(self) -> str:
        """The key of the agent that speaks for the box where none is named."""
        if not (agents := self.agents()):
            raise Conflict("This box has no agent. Add one with `agentbox agent add NAME`.")
        return agents.get(FIRST_AGENT) or agents[min(agents)]

    def agent_name(self, key: str) -> str | None:
        grant = self.grants.held(key, Role.AGENT)
        return grant.scope if grant else None

    def name_ever_given(self, key: str) -> str | None:
        """An agent's name, also after it is removed. What it did is still its own."""
        return next((one.scope for one in self.grants.of(key) if one.role is Role.AGENT), None)

    def key_ever_named(self, typed_name: str) -> str:
        """The key of `operator`, or of an agent that may since have been removed."""
        ever = {one.scope: one.key for one in self.grants.ever(Role.AGENT)}
        known = ever | {"operator": self.operator}
        return known.get(typed_name.strip().lower()) or self.agent_key(typed_name)

    def workspace(self, key: str, side: str = "") -> Path:
        """Where a key's programs and kernels work. The operator may make it a link to a project."""
        if (name := "_operator" if key == self.operator else self.agent_name(key)) is None:
            raise Forbidden("That agent has been removed, so it has no workspace.")
        if side:
            if side.startswith(GUEST_SIDE) and SIDE_NAME.fullmatch(side):
                self.side_path(key, side).mkdir(0o700, parents=True, exist_ok=True)
            if not (SIDE_NAME.fullmatch(side) and self.side_path(key, side).is_dir()):
                raise NotFound("That side workspace is gone, since its task has ended.")
            return self.side_path(key, side)
        path = (self.home.workspaces / name).resolve()
        path.mkdir(0o700, parents=True, exist_ok=True)
        return path

    def side_path(self, key: str, side: str) -> Path:
        return self.home.workspaces.resolve() / f"{self.agent_name(key)}@{side}"

    def secret(self, name: str) -> str | None:
        """A stored secret, which the privacy filter then knows too."""
        if value := current_trial().get(name) or Secrets(self.home).get(name):
            self.privacy.remember(value)
        return value

    def grant(self, tx: Transaction, actor: str, grant: Grant) -> Grant:
        return self._recorded(tx, actor, "grant", self.grants.put(tx, grant))

    def revoke(self, tx: Transaction, actor: str, key: str, role: Role, scope: str = "") -> Grant:
        if (grant := self.grants.revoke(tx, key, role, scope)) is None:
            raise NotFound(f"{npub(key)} has no {role} grant. `agentbox grants` lists who has.")
        return self._recorded(tx, actor, "revoke", grant)

    async def revoke_all(self, grants: Iterable[Grant]) -> None:
        """Revoke those that have not been yet, as the box's own act."""

        def revoke(tx: Transaction) -> None:
            for grant in unrevoked:
                if revoked := self.grants.revoke(tx, grant.key, grant.role, grant.scope):
                    self._recorded(tx, self.operator, "revoke", revoked)

        if unrevoked := [grant for grant in grants if grant.revoked_at is None]:
            await self.db.write(revoke)

    def _recorded(self, tx: Transaction, actor: str, verb: str, grant: Grant) -> Grant:
        self.activity.record(
            tx,
            actor,
            verb,
            did(grant.key),
            role=grant.role,
            scope=grant.scope,
            until=grant.expires_at,
        )
        return grant


class Part:
    """A piece of the box that its package's `assembly.py` lists.

    Its methods that are marked `@Kind.handler` serve operations and do jobs.
    """

    def resolve_urn(self, urn: Urn) -> str | None:
        """The path at which this part serves what a URN names, if it does."""
        return None

    def routes(self) -> Sequence[web.RouteDef]:
        """Routes that are not operations, because another protocol defines them."""
        return ()

    def restored(self, tx: Transaction) -> None:
        """The data is from a backup: give up whatever may have been done since it was made."""

    async def prepare(self) -> None:
        """Store what a first run or a changed config needs. `init` does this too."""

    async def settings_changed(self) -> None:
        """Take anew what was kept of the settings that apply at once (config/timing.py)."""

    def background(self) -> Iterable[BackgroundWork]:
        """What runs for as long as the box does. A part that needs more overrides `running`."""
        return ()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Entered before the box serves, and left after its last request."""
        async with Background() as background:
            for work in self.background():
                background.start(work)
            yield

    async def hang_up(self) -> None:
        """End the requests that would never end by themselves, because the box is stopping."""
