"""How far the operator's apps reach into the pod, and the folders that they make their own."""

from collections.abc import Iterator

from msgspec.structs import replace

from agentbox.api.apps import MAX_PLACES, Place, Reach
from agentbox.core.core import Core
from agentbox.errors import Forbidden
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Grant, Role
from agentbox.pod import paths
from agentbox.pod.access import reach, wac
from agentbox.pod.access.wac import Caller, Modes
from agentbox.pod.paths import Location
from agentbox.pod.store import Store
from agentbox.storage.database import Transaction

_READ = frozenset({wac.READ})
_IN_COMMONS = frozenset({wac.READ, wac.APPEND})
_IN_A_NEW_PLACE = frozenset({wac.READ, wac.WRITE, wac.APPEND})


def app_behind(grants: Grants, login: str) -> Grant | None:
    """The grant of the app that a login's term belongs to, for as long as both stand."""
    if not grants.stand((login,)):
        return None
    app = next(one for one in grants.lineage((login,)) if one and one.role is Role.APP)
    return None if grants.holds(app.key, Role.BANNED) else app


class AppAccess:
    def __init__(self, core: Core, store: Store) -> None:
        self._core, self._store = core, store

    def modes(self, caller: Caller, where: Location) -> Modes:
        """The most that an app may do. The ACLs must allow it to the operator too."""
        app = app_behind(self._core.grants, caller.app_login)
        if app is None or where.pod != self._core.operator:
            return wac.NOTHING
        held = reach.from_modes(app.modes)
        modes = reach.chosen(held, where.path)
        if reach.leads_to_control(held, where.path):
            modes |= _READ  # It finds the ACL that it inherits by these containers' links.
        if wac.WRITE in modes or not self._makes_folders(held):
            return modes
        if where.path in reach.COMMONS:
            return modes | _IN_COMMONS
        if self._free_place(app, where):
            return modes | _IN_A_NEW_PLACE
        # A place that it has just made is on disk a moment before its grant shows it in memory.
        stored = self._core.grants.stored(self._core.db.reader, app.key, Role.APP, app.scope)
        return modes | reach.chosen(reach.from_modes((stored or app).modes), where.path)

    def on_acl(self, caller: Caller, acl: Location) -> Modes:
        """What an app may do with an ACL over which it has no Control."""
        app = app_behind(self._core.grants, caller.app_login)
        if app is None or acl.pod != self._core.operator:
            return wac.NOTHING
        return _READ if reach.reads_acl(reach.from_modes(app.modes), acl.path) else wac.NOTHING

    def holders(self, where: Location) -> Iterator[tuple[Grant, Modes]]:
        """Each app that has been given a place, with what it may do there."""
        if where.pod == self._core.operator:
            for app in self._core.grants.active(Role.APP):
                if modes := reach.chosen(reach.from_modes(app.modes), where.path):
                    yield app, modes

    def claim(self, tx: Transaction, caller: Caller, where: Location) -> None:
        """Refuse a write outside the app's places, unless it makes a new one, which is added."""
        core = self._core
        known = app_behind(core.grants, caller.app_login)
        # As stored, since an earlier write of this batch may have added the place.
        app = known and core.grants.stored(tx, known.key, Role.APP, known.scope)
        if app is None or app.revoked_at is not None:
            raise Forbidden("This app's grant has ended. Log in again.")
        held = reach.from_modes(app.modes)
        subject = where.at(paths.subject(where.path))
        if wac.WRITE in reach.chosen(held, subject.path):
            return
        path = self._free_place(app, subject, tx) if self._makes_folders(held) else None
        if path is None:
            raise Forbidden(f"This app was not given {subject.path}. Choose another name.")
        if len(held.places) >= MAX_PLACES:
            raise Forbidden(f"An app may have {MAX_PLACES} places. Use a folder that it has.")
        wider = replace(held, places=(*held.places, Place(path, "write")))
        core.grant(tx, app.key, replace(app, modes=reach.as_modes(wider)))

    def _makes_folders(self, held: Reach) -> bool:
        """Which names are free in an external pod is not known here."""
        return held.new_folders and self._core.settings.adapters.pods == "local"

    def _free_place(self, app: Grant, where: Location, tx: Transaction | None = None) -> str | None:
        if (path := reach.new_place(where.path)) is None:
            return None
        name = path.removesuffix("/")
        spellings = (name, f"{name}/", *(name + ending for ending in paths.AUXILIARY))
        if any(self._store.get(where.at(spelling), tx) for spelling in spellings):
            return None
        others = [one for one in self._core.grants.active(Role.APP) if one.key != app.key]
        places = [place for one in others for place in reach.from_modes(one.modes).places]
        return None if any(place.path in spellings for place in places) else path
