"""Which uses of a pod would show the operator's data to someone else."""

from dataclasses import dataclass

from agentbox.agents.tools.asking import in_a_turn
from agentbox.core.behalf import guest
from agentbox.core.core import Core
from agentbox.errors import Forbidden
from agentbox.governance.action import Action
from agentbox.identity.did import did
from agentbox.identity.rights import Role, Terms
from agentbox.mesh.outbound.pod_drafts import DRAFTS
from agentbox.mesh.peers import Peers
from agentbox.pod import paths
from agentbox.pod.access import wac
from agentbox.pod.access.permissions import PERSONAL, Access
from agentbox.pod.access.wac import Caller
from agentbox.pod.paths import Location
from agentbox.sharing.shown import shown

_NAMED_AT_MOST = 10


@dataclass
class PodRule:
    core: Core
    access: Access
    peers: Peers

    def for_reading(self, where: Location, sources: Terms | None = None) -> Action | None:
        """What an agent reads in a guest's turn can end up in the answer."""
        grants = self.core.grants
        if not (in_a_turn(grants, sources) and (keys := guest(grants, sources).split())):
            return None
        if all(wac.READ in self.access.modes(Caller(did(key)), where) for key in keys):
            return None
        names = ", ".join(self._name(did(key)) for key in keys)
        tool = f"share:{'+'.join(key[:12] for key in keys)}:{self._folder(where)}"
        title = f"Read {self._path(where)} in a turn for {names}, who may then learn what it holds"
        return Action(tool, title, {"path": self._path(where), "for": keys})

    def for_writing(
        self, where: Location, content: object, sources: Terms | None = None
    ) -> Action | None:
        if not in_a_turn(self.core.grants, sources):
            return None
        path = self._path(where)
        if paths.is_acl(where.path):
            tool, title = f"access:{path}", f"Change who has access, by {path}"
        elif where.path.startswith(DRAFTS):
            tool, title = f"publish:{self._folder(where)}", f"Publish or send the draft {path}"
        elif readers := self._others_who_read(where):
            tool, title = f"publish:{self._folder(where)}", f"Write {path}, read by {readers}"
        else:
            return None
        return Action(tool, title, {"path": path, "content": shown(content)})

    def check_request(self, method: str, where: Location, agent: str, sources: Terms) -> None:
        """A program's own HTTP request streams, so it cannot be shown. It needs a standing rule."""
        is_personal = where.pod == self.core.operator and where.path.startswith(PERSONAL)
        if is_personal and guest(self.core.grants, sources):
            return  # The pod refuses it, and no approval would help.
        if method in ("GET", "HEAD"):
            action = self.for_reading(where, sources)
        else:
            action = self.for_writing(where, "", sources) or self.for_reading(where, sources)
        if action and not self.core.grants.in_force(agent, Role.RULE, action.tool):
            raise Forbidden(
                f"This needs the operator's approval: {action.title}. "
                "Use the tool pod_read or pod_write, which asks for it."
            )

    def _others_who_read(self, where: Location) -> str:
        core = self.core
        devices = [grant.key for grant in core.grants.active(Role.DEVICE)]
        own = set(map(did, [core.operator, *core.agents().values(), *devices]))
        names = sorted(map(self._name, self.access.readers(where) - own))
        more = f" and {len(names) - _NAMED_AT_MOST} more" * (len(names) > _NAMED_AT_MOST)
        return ", ".join(names[:_NAMED_AT_MOST]) + more

    def _name(self, reader: str) -> str:
        if reader in (wac.EVERYONE, wac.AUTHENTICATED):
            return "anyone"
        key = Caller(reader).key
        return (self.peers.name_of(key) or key) if key else reader

    def _path(self, where: Location) -> str:
        """One in an agent's pod starts with that agent's name."""
        return (self.core.agent_name(where.pod) or "") + where.path

    def _folder(self, where: Location) -> str:
        return self._path(where).rpartition("/")[0] + "/"
