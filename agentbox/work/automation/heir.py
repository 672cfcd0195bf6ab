"""The step that merges the accepted results of a task's blockers into its input."""

from dataclasses import dataclass

from msgspec.structs import replace

from agentbox.api import work_records as wire
from agentbox.errors import Conflict, Unprocessable
from agentbox.storage.database import Write
from agentbox.work.artifacts import readers
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.checkout.sandboxed import Checkouts
from agentbox.work.model.records import short
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import inheritance
from agentbox.work.store.pending_steps import Handling, while_open


@dataclass
class Heir(WorkPart):
    artifacts: Artifacts
    checkouts: Checkouts

    async def inherit(self, step: Handling, state: TaskState) -> Write:
        requester = state.task.signer
        blockers = inheritance.accepted_blockers(self.core.db.reader, state)
        usable = [blocker for blocker in blockers if self._may_read(requester, blocker)]
        try:
            patch = await self.checkouts.merged(state, usable) if usable else b""
        except Unprocessable as error:
            raise Conflict(
                f"The results of its blockers do not merge into its files: {error}. Bring them "
                "into your repository with `agentbox task apply`, and then run "
                f"`agentbox task edit {short(state.task.id)} --repo . --unblock`."
            ) from None
        stored = [await self.artifacts.put(patch, requester)] if patch else []
        closed = ", ".join(short(one.task.id) for one in blockers if one not in usable)
        body = wire.Inheritance(
            task=state.task.id,
            blockers=tuple(blocker.task.id for blocker in blockers),
            text=closed and f"Left out, as the requester may not read them: {closed}"[:500],
            artifacts=tuple(replace(one, name="inherited.patch", role="patch") for one in stored),
        )
        earlier = [one.id for one in state.all(wire.Inheritance) if one.body.artifacts]
        return while_open(step, lambda tx, _: self.log.write(tx, requester, body, earlier[-1:]))

    def _may_read(self, requester: str, blocker: TaskState) -> bool:
        """Else a link to any task would give away its code."""
        db = self.core.db.reader
        assert blocker.latest and blocker.latest.patch
        given = blocker.given_with(blocker.latest.assignment.body)
        return all(
            readers.has(db, artifact.sha256, "task", blocker.task.id)
            and readers.may_read(db, self.access, requester, artifact.sha256)
            for artifact in (*given, blocker.latest.patch)
        )
