"""Logins that wait for the operator's consent.

Anyone can start one, so they are kept in memory, and only a few a day become requests at the
approval gate, which cost disk and reach the phone. The operator can settle the rest by their codes.
"""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentbox.api import apps as api
from agentbox.api.governance import Approval
from agentbox.core.core import Core, Part
from agentbox.errors import Forbidden, NotFound
from agentbox.governance import store
from agentbox.governance.action import Action, quoted
from agentbox.governance.gate import AlreadyDecided, Gate
from agentbox.identity.did import pubkey_of
from agentbox.identity.rights import Grant, Right, Role
from agentbox.pod.access import reach
from agentbox.solid_apps import names
from agentbox.solid_apps.apps import Apps
from agentbox.storage.database import Transaction

if TYPE_CHECKING:
    from agentbox.solid_apps.clients import Client

TOOL = "solid-login"
WAIT_SECONDS = 600
LOGIN_SECONDS = 30 * 86400
MAX_WAITING_LOGINS = 1000
MAX_UNANSWERED_LOGINS = 5
UNANSWERED_SECONDS = 86400

USUAL_REACH = api.Reach((api.Place(reach.SETTINGS, "write"),), new_folders=True)
_VERBS = {"read": "read", "write": "read and change", "control": "read, change and share"}


class Asker(Struct, frozen=True):
    name: str
    origin: str
    """That of its redirect URI."""
    published_at: str = ""

    @property
    def key(self) -> str:
        """Stands for the app, and has no secret. Many apps register anew for each login."""
        identity = [TOOL, self.origin, self.published_at, "" if self.published_at else self.name]
        return sha256(msgspec.json.encode(identity)).hexdigest()


@dataclass(eq=False)
class Waiting:
    asker: Asker
    base: str
    client: "Client"
    fields: Mapping[str, str]
    """The authorization request."""
    proposed: api.Reach
    ends_at: float
    is_finished: bool = False
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    """Held by the browser that asked, which alone can finish."""
    code: str = ""
    approval_id: str = ""
    """Empty if it is not at the gate."""
    chosen: api.Reach | None = None
    status: Literal["waiting", "allowed", "refused"] = "waiting"
    login: str = ""
    """The term of the login that it became."""


@dataclass
class Logins(Part):
    core: Core
    gate: Gate
    apps: Apps
    _waiting: dict[str, Waiting] = field(default_factory=dict)
    _unanswered: list[float] = field(default_factory=list)
    """When each request was made at the gate, since the last login that was allowed."""

    async def prepare(self) -> None:
        """The browsers that waited before a restart can no longer finish."""

        def withdraw(tx: Transaction) -> None:
            for approval in orphans:
                self.gate.withdraw(tx, approval)

        if orphans := [approval for approval in self.gate.pending() if approval.tool == TOOL]:
            await self.core.db.write(withdraw)

    async def begin(
        self, asker: Asker, base: str, client: "Client", fields: Mapping[str, str]
    ) -> Waiting:
        now = time.time()
        waiting = Waiting(asker, base, client, fields, self._proposal(asker), now + WAIT_SECONDS)
        self._unanswered = [at for at in self._unanswered if now - at < UNANSWERED_SECONDS]
        if len(self._unanswered) < MAX_UNANSWERED_LOGINS:
            self._unanswered.append(now)
            await self.core.db.write(partial(self._ask, waiting))
        else:
            while not waiting.code or waiting.code in self._waiting:
                waiting.code = store.new_code(self.core.db.reader)
            self._keep(waiting)
        return waiting

    def find(self, code: str) -> Waiting:
        waiting = self._waiting.get(code.strip().lower())
        if waiting is None or time.time() > waiting.ends_at:
            raise NotFound("No login waits with that code. Start it again in the app.")
        return waiting

    def on_approval(self, tx: Transaction, approval: Approval) -> None:
        waiting = self._waiting.get(approval.code)
        if waiting is None or waiting.approval_id != approval.request_event_id:
            return
        if approval.status == "approved" and approval.decided_by:
            self._allow(tx, pubkey_of(approval.decided_by), waiting)
            self.gate.spend(tx, self.core.operator, _action(waiting))
        elif approval.status in ("rejected", "expired", "withdrawn"):
            tx.after_commit(partial(self._settle, waiting, login=""))

    @api.GetLogin.handler
    async def _get(self, _: str, asked: api.GetLogin) -> api.Login:
        return self._describe(self.find(asked.code))

    @api.DecideLogin.handler
    async def _decide(self, caller: str, asked: api.DecideLogin) -> api.Login:
        waiting = self.find(asked.code)
        if asked.reach is not None and not self.core.grants.allows(caller, Right.OPERATE):
            raise Forbidden("A paired device allows a login as it is proposed. Leave `reach` out.")
        chosen = None if asked.reach is None else self.apps.resolved(asked.reach)
        if waiting.status != "waiting":
            raise AlreadyDecided(f"That login was already {waiting.status}. Nothing changed.")

        def decide(tx: Transaction) -> None:
            waiting.chosen = chosen
            try:
                if waiting.approval_id:
                    self.gate.decide(tx, caller, waiting.approval_id, approve=asked.allow)
                elif asked.allow:
                    self._allow(tx, caller, waiting)
                else:
                    tx.after_commit(partial(self._settle, waiting, login=""))
            finally:
                waiting.chosen = None  # Or a later approval would give what its text did not say.

        await self.core.db.write(decide)
        return self._describe(waiting)

    def _proposal(self, asker: Asker) -> api.Reach:
        """What it had, unless it was ended. Never Control, which a paired device could take."""
        last = self.core.grants.find(asker.key, Role.APP, asker.origin)
        if last is None or last.revoked_at is not None:
            return USUAL_REACH
        held = reach.from_modes(last.modes)
        places = [replace(p, level="write") if p.level == "control" else p for p in held.places]
        return replace(held, places=tuple(places))

    def _ask(self, waiting: Waiting, tx: Transaction) -> None:
        approval = self.gate.ask(tx, self.core.operator, _action(waiting), seconds=WAIT_SECONDS)
        waiting.code = approval.code
        waiting.approval_id = approval.request_event_id
        tx.after_commit(partial(self._keep, waiting))

    def _keep(self, waiting: Waiting) -> None:
        """A flood pushes out only those that the operator has not heard of."""
        if len(self._waiting) >= MAX_WAITING_LOGINS:
            now = time.time()
            for old in self._waiting.values():
                if now > old.ends_at or not (old.approval_id or old.login):
                    del self._waiting[old.code]
                    break
        self._waiting[waiting.code] = waiting

    def _allow(self, tx: Transaction, decider: str, waiting: Waiting) -> None:
        core, asker = self.core, waiting.asker
        authority = core.grants.require(decider, Right.COMMAND)
        last = core.grants.stored(tx, asker.key, Role.APP, asker.origin)
        if last and not core.grants.stand(last.sources):
            core.grants.revoke(tx, last.key, last.role, last.scope)  # Its old logins stay ended.
        grant = Grant.starting_now(
            asker.key, Role.APP, asker.origin, note=asker.name, sources=(authority.term,)
        )
        given = waiting.proposed if waiting.chosen is None else waiting.chosen
        app = self.apps.give(tx, decider, grant, given)
        login = Grant.starting_now(
            app.key,
            Role.TOKEN,
            secrets.token_hex(32),
            seconds=LOGIN_SECONDS,
            note=f"a login to {asker.origin}",
            sources=(app.term, authority.term),
        )
        tx.after_commit(partial(self._settle, waiting, core.grant(tx, decider, login).term))

    def _settle(self, waiting: Waiting, login: str) -> None:
        waiting.status = "allowed" if login else "refused"
        waiting.login = login
        if login:
            waiting.ends_at = time.time() + WAIT_SECONDS
            self._unanswered.clear()

    def _describe(self, waiting: Waiting) -> api.Login:
        asker = waiting.asker
        known = self.core.grants.in_force(asker.key, Role.APP, asker.origin)
        return api.Login(
            code=waiting.code,
            name=asker.name,
            origin=asker.origin,
            published_at=asker.published_at,
            webid=names.webid(waiting.base, self.core.operator),
            reach=waiting.proposed,
            known=self.apps.describe(known) if known else None,
            status=waiting.status,
            expires_at=int(waiting.ends_at),
        )


def _action(waiting: Waiting) -> Action:
    asker = waiting.asker
    details = msgspec.to_builtins(asker) | {
        "reach": msgspec.json.decode(msgspec.json.encode(waiting.proposed)),
        "browser": sha256(waiting.secret.encode()).hexdigest(),
    }
    summary = (
        f"An app at {asker.origin}, which calls itself {quoted(asker.name)}, asks to log in as "
        "you. Approve only if you are logging in to it now, and your browser shows this code.\n\n"
        f"In your pod it may {_in_words(waiting.proposed)}. On other people's servers it may do "
        "whatever they allow your WebID, and this box cannot limit that."
    )
    return Action(TOOL, f"Log in to {asker.origin}", details, "high", summary)


def _in_words(given: api.Reach) -> str:
    rights = [f"{_VERBS[place.level]} {place.path}" for place in given.places]
    if given.new_folders:
        rights.append("see the names of your top folders, and make and use folders of its own")
    return "; ".join(rights) or "do only what anyone may"
