"""What an app's reach gives it at a path of the operator's pod, with no I/O."""

from functools import lru_cache
from typing import cast

from agentbox.api.apps import Level, Place, Reach
from agentbox.pod import paths
from agentbox.pod.access import wac
from agentbox.pod.access.wac import Modes

SETTINGS = "/settings/"
"""Holds the preferences and the type indexes, by which apps find their data."""
MAIL = "/events/"
"""What is written there can be sent with the operator's signature, so apps only read it."""
KEPT_APART = ("/sessions/", "/notes/", "/kg/", MAIL, "/work/", "/tenants/")
"""The box's own records. The root does not include them: each must be chosen by name."""
COMMONS = ("/", "/apps/", "/private/", "/public/")
"""Where apps put their own folders, by habit."""

_NEVER_NEW = (*KEPT_APART, SETTINGS, paths.INBOX, paths.parent(paths.PROFILE))
_NEW_FOLDERS = "new folders"
_MODES: dict[Level, Modes] = {
    "read": frozenset({wac.READ}),
    "write": frozenset({wac.READ, wac.WRITE, wac.APPEND}),
    "control": wac.EVERYTHING,
}


def as_modes(reach: Reach) -> tuple[str, ...]:
    """As a grant stores it."""
    places = [f"{place.level} {place.path}" for place in reach.places]
    return (*places, _NEW_FOLDERS) if reach.new_folders else tuple(places)


@lru_cache(maxsize=256)
def from_modes(modes: tuple[str, ...]) -> Reach:
    pairs = (mode.split(" ", 1) for mode in modes if mode != _NEW_FOLDERS)
    places = tuple(Place(path, cast(Level, level)) for level, path in pairs)
    return Reach(places, _NEW_FOLDERS in modes)


def chosen(reach: Reach, path: str) -> Modes:
    """What the places give."""
    top = _top(path)
    modes = wac.NOTHING
    for place in reach.places:
        if paths.covers(place.path, path) and not (place.path == "/" and top in KEPT_APART):
            modes |= _MODES[place.level]
    if top == MAIL:
        return modes & _MODES["read"]
    if path == "/":  # The root's ACL is inherited by what is kept apart.
        return modes - {wac.CONTROL}
    return modes


def leads_to_control(reach: Reach, path: str) -> bool:
    """Whether a path is a container at or above a place with Control."""
    controlled = (place.path for place in reach.places if place.level == "control")
    return paths.is_container(path) and any(place.startswith(path) for place in controlled)


def reads_acl(reach: Reach, acl: str) -> bool:
    """Without Control over it."""
    subject = paths.subject(acl)
    if subject == SETTINGS and chosen(reach, subject):
        return True  # SolidOS loads no preferences until it has seen that their ACL exists.
    return leads_to_control(reach, subject)  # A new ACL starts as a copy of the inherited one.


def new_place(path: str) -> str | None:
    """The folder or document that an app would make its own by writing to a path."""
    if path in COMMONS or paths.twin(path) in COMMONS or _top(path) in _NEVER_NEW:
        return None
    commons = max((folder for folder in COMMONS if path.startswith(folder)), key=len)
    name, slash, _ = path.removeprefix(commons).partition("/")
    return commons + name + slash


def _top(path: str) -> str:
    """/notes counts as /notes/, which could not be made while it exists."""
    return f"/{path[1:].partition('/')[0]}/"
