"""/v1/beads, in front of the slot."""

from agentbox.api import beads as api
from agentbox.api.work_beads import Bead, Dependency
from agentbox.errors import Conflict
from agentbox.runtime.core import Core
from agentbox.runtime.slots.beads import Beads
from agentbox.runtime.slots.errors import AlreadyClaimed


class BeadRoutes:
    def __init__(self, core: Core, beads: Beads) -> None:
        self._beads = beads
        core.operations.serve(api.CreateEpic, self._create_epic)
        core.operations.serve(api.CreateChild, self._create_child)
        core.operations.serve(api.AddDependency, self._add_dependency)
        core.operations.serve(api.ClaimBead, self._claim)
        core.operations.serve(api.CloseBead, lambda by, it: beads.close(by, it.id, it.outcome))
        core.operations.serve(api.GetBead, lambda by, it: beads.show(by, it.id))
        core.operations.serve(api.ListReadyBeads, self._ready)
        if core.settings.adapters.beads == "external":  # A local bead resolves to its task.
            core.places["bead"].append(lambda urn: api.GetBead(str(urn)).to_http()[0])

    async def _create_epic(self, caller: str, new: api.CreateEpic) -> Bead:
        return await self._beads.create_epic(
            caller, new.title, priority=new.priority, actor=new.actor, tags=new.tags
        )

    async def _create_child(self, caller: str, new: api.CreateChild) -> Bead:
        return await self._beads.create_child(
            caller, new.id, new.title, priority=new.priority, actor=new.actor, tags=new.tags
        )

    async def _add_dependency(self, caller: str, link: api.AddDependency) -> Dependency:
        return await self._beads.add_dependency(caller, link.id, link.blocker_id, link.type)

    async def _claim(self, caller: str, claim: api.ClaimBead) -> Bead:
        try:
            return await self._beads.claim(caller, claim.id, claim.actor)
        except Conflict as refusal:
            raise AlreadyClaimed(str(refusal)) from None

    async def _ready(self, caller: str, wanted: api.ListReadyBeads) -> api.ReadyBeads:
        found = await self._beads.get_ready(caller, wanted.parent_id, wanted.limit)
        return api.ReadyBeads(found, len(found))
