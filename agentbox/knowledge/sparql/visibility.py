"""What one index holds: the documents that some callers may read, and no others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agentbox.api.knowledge import CONTAINER
from agentbox.knowledge.catalogue import Catalogue
from agentbox.pod import paths

Access = Mapping[str, bool]
"""As `Pods.readable` gives it."""


def allows(access: Access, path: str) -> bool:
    return next((access[at] for at in (path, *paths.ancestors(path)) if at in access), False)


def simplified(access: Access) -> Access:
    """Without entries that change nothing, so that equal rights compare equal."""
    return {at: may for at, may in access.items() if may != allows(access, paths.parent(at))}


@dataclass(eq=False)
class View:
    folder: Path
    access: Access = field(default_factory=dict)
    held: set[str] = field(default_factory=set)
    """The paths of the documents in the store."""
    stale: set[str] = field(default_factory=set)
    """Documents to read again or drop, and containers to walk, before the next query."""
    skipped: dict[str, str] = field(default_factory=dict)
    catalogue: Catalogue | None = None
    """Made when it is first asked for."""

    def become(self, access: Access) -> None:
        """Only what the two rights differ in is read or dropped."""
        before = self.access
        self.access = access
        self.stale |= {path for path in (*self.held, *self.skipped) if not allows(access, path)}
        self.stale |= {at for at in (*before, *access) if allows(access, at) > allows(before, at)}

    def reaches_into(self, container: str) -> bool:
        below = (may for at, may in self.access.items() if at.startswith(container))
        return container.startswith(CONTAINER) and (allows(self.access, container) or any(below))
