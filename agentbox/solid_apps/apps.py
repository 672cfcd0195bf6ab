"""The grants of apps and scripts: giving, listing, changing and ending them."""

import secrets
import time
from dataclasses import dataclass

from msgspec.structs import replace

from agentbox.api import apps as api
from agentbox.core.authentication import token_id
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.identity.rights import Grant, Role
from agentbox.nostr.nip19 import npub
from agentbox.pod import paths
from agentbox.pod.access import reach
from agentbox.pod.server import PodServer
from agentbox.solid_apps import names
from agentbox.solid_apps.profile import Profile
from agentbox.storage.database import Transaction

SCRIPT = "script"
NAME_CHARACTERS = 80
_SHORTEST_ID = 6


def shown_name(claimed: str) -> str:
    """On one line, with nothing that hides or turns text around."""
    printable = "".join(c if c.isprintable() else " " for c in claimed[: NAME_CHARACTERS * 4])
    return " ".join(printable.split())[:NAME_CHARACTERS]


@dataclass
class Apps(Part):
    core: Core
    pods: PodServer
    profile: Profile

    def describe(self, grant: Grant) -> api.App:
        grants = self.core.grants
        tokens = [one for one in grants.of(grant.key) if one.role is Role.TOKEN]
        return api.App(
            id=grant.key,
            name=grant.note,
            origin=grant.scope,
            reach=reach.from_modes(grant.modes),
            logins=sum(grants.stand((token.term,)) for token in tokens),
            issued_at=grant.issued_at,
            expires_at=grant.expires_at,
        )

    def resolved(self, typed: api.Reach) -> api.Reach:
        """With each path once, in its one spelling. The last mention of a path counts."""
        places = {place.path: place for place in map(self._resolved_place, typed.places)}
        return replace(typed, places=tuple(places.values()))

    def give(self, tx: Transaction, actor: str, grant: Grant, given: api.Reach) -> Grant:
        """The containers of its new places exist afterwards, so that it can POST to them."""
        before = self.core.grants.in_force(grant.key, Role.APP, grant.scope)
        had = reach.from_modes(before.modes).places if before else ()
        for place in given.places:
            if place not in had and place.level != "read":
                container = place.path[: place.path.rfind("/") + 1]
                self.pods.writer.provide(tx, self.pods.locate(self.core.operator, container))
        return self.core.grant(tx, actor, replace(grant, modes=reach.as_modes(given)))

    @api.GetWebId.handler
    async def _webid(self, *_: object) -> api.WebId:
        base = self.core.addresses.public
        return api.WebId(names.webid(base, self.core.operator), names.issuer(base))

    @api.ListApps.handler
    async def _list(self, _: str, asked: api.ListApps) -> api.AppPage:
        wanted = asked.query.strip().casefold()
        active = self.core.grants.active(Role.APP)
        found = [app for app in active if wanted in f"{app.note} {app.scope}".casefold()]
        rest = sorted((app for app in found if _position(app) > asked.after), key=_position)
        page = rest[: asked.limit]
        after = _position(page[-1]) if len(rest) > len(page) else None
        return api.AppPage([self.describe(app) for app in page], len(found), after)

    @api.AddScript.handler
    async def _add_script(self, caller: str, asked: api.AddScript) -> api.Credentials:
        if not (name := shown_name(asked.name)):
            raise Invalid("A script needs a name, by which you will know it in `agentbox grants`.")
        given = self.resolved(asked.reach)
        secret = secrets.token_urlsafe(32)
        key = token_id(f"{SCRIPT} {name.casefold()}")
        grant = Grant.starting_now(key, Role.APP, SCRIPT, seconds=asked.seconds, note=name)
        grant = replace(grant, proof=token_id(secret))

        def add(tx: Transaction) -> Grant:
            last = self.core.grants.stored(tx, key, Role.APP, SCRIPT)
            if last and last.active(time.time()):
                raise Conflict(f"A script is named {name!r} already. End it, or pick another name.")
            return self.give(tx, caller, grant, given)

        grant = await self.core.db.write(add)
        await self.profile.complete(self.core.addresses.public, with_settings=False)
        identity = await self._webid()
        return api.Credentials(key, secret, identity.issuer, identity.webid, self.describe(grant))

    @api.ChangeApp.handler
    async def _change(self, caller: str, asked: api.ChangeApp) -> api.App:
        app = self._named(asked.app)
        given = self.resolved(asked.reach)

        def change(tx: Transaction) -> Grant:
            if not self.core.grants.is_unchanged(tx, app):
                raise Conflict("That app's grant has just changed or ended. Look at it again.")
            return self.give(tx, caller, app, given)

        return self.describe(await self.core.db.write(change))

    @api.EndApp.handler
    async def _end(self, caller: str, asked: api.EndApp) -> api.App:
        core = self.core
        app = self._named(asked.app)
        await core.db.write(lambda tx: core.revoke(tx, caller, app.key, Role.APP, app.scope))
        return self.describe(app)

    def _named(self, typed: str) -> Grant:
        wanted = typed.strip().casefold()
        active = self.core.grants.active(Role.APP)
        by_id = [
            app
            for app in active
            if len(wanted) >= _SHORTEST_ID
            and (app.key.startswith(wanted) or npub(app.key) == wanted)
        ]
        found = by_id or [
            app
            for app in active
            if app.note.casefold() == wanted or app.scope == wanted.rstrip("/")
        ]
        if not found:
            raise NotFound("No app has that name or id. `agentbox app list` shows them.")
        if len(found) > 1:
            ids = ", ".join(app.key[:12] for app in found[:10])
            raise Conflict(f"{len(found)} apps fit that. Give one's id, such as: {ids}.")
        return found[0]

    def _resolved_place(self, place: api.Place) -> api.Place:
        typed = place.path.strip()
        if not typed or paths.is_auxiliary(typed):
            raise Invalid("A place is a container or a document. Give / for the whole pod.")
        path = self.pods.mandates.resolve(typed).path
        if place.level != "read" and path.startswith(reach.MAIL):
            raise Invalid(
                f"What is written in {reach.MAIL} can be sent in your name, so an app may only "
                "read it."
            )
        if place.level == "control" and not paths.is_container(path):
            raise Invalid(f"Control is given for a container, and {path} is a document.")
        return api.Place(path, place.level)


def _position(app: Grant) -> str:
    return f"{app.note.casefold()} {app.key}"
