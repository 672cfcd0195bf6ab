"""/v1/beads, in front of the slot."""

from dataclasses import dataclass

from agentbox.api import beads as api
from agentbox.api.work_beads import Bead, Dependency
from agentbox.core.core import Part
from agentbox.core.slots.beads import Beads
from agentbox.core.slots.errors import AlreadyClaimed
from agentbox.errors import Conflict
from agentbox.identity.urn import Urn


@dataclass
class BeadOperations(Part):
    beads: Beads
    is_external: bool

    def resolve_urn(self, urn: Urn) -> str | None:
        """A local bead resolves to its task instead."""
        is_ours = self.is_external and urn.kind == "bead"
        return api.GetBead(str(urn)).to_http()[0] if is_ours else None

    @api.CloseBead.handler
    async def _close(self, caller: str, order: api.CloseBead) -> Bead:
        return await self.beads.close(caller, order.id, order.outcome)

    @api.GetBead.handler
    async def _show(self, caller: str, wanted: api.GetBead) -> Bead:
        return await self.beads.show(caller, wanted.id)

    @api.CreateEpic.handler
    async def _create_epic(self, caller: str, new: api.CreateEpic) -> Bead:
        return await self.beads.create_epic(
            caller, new.title, priority=new.priority, actor=new.actor, tags=new.tags
        )

    @api.CreateChild.handler
    async def _create_child(self, caller: str, new: api.CreateChild) -> Bead:
        return await self.beads.create_child(
            caller, new.id, new.title, priority=new.priority, actor=new.actor, tags=new.tags
        )

    @api.AddDependency.handler
    async def _add_dependency(self, caller: str, link: api.AddDependency) -> Dependency:
        return await self.beads.add_dependency(caller, link.id, link.blocker_id, link.type)

    @api.ClaimBead.handler
    async def _claim(self, caller: str, claim: api.ClaimBead) -> Bead:
        try:
            return await self.beads.claim(caller, claim.id, claim.actor)
        except Conflict as refusal:
            raise AlreadyClaimed(str(refusal)) from None

    @api.ListReadyBeads.handler
    async def _ready(self, caller: str, wanted: api.ListReadyBeads) -> api.ReadyBeads:
        found = await self.beads.get_ready(caller, wanted.parent_id, wanted.limit)
        return api.ReadyBeads(found, len(found))
