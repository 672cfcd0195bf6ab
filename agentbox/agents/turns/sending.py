"""Sending a message without waiting for its answer, and looking into a turn as it runs."""

from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from agentbox.agents.chat.senders import chat_request
from agentbox.agents.files.store import ChatFiles
from agentbox.agents.turns.service import Turns
from agentbox.agents.turns.steps import StepLog
from agentbox.api import conversations as api
from agentbox.core.core import Core, Part
from agentbox.core.repeats import once, was_made
from agentbox.errors import Conflict
from agentbox.identity.urn import event_iri
from agentbox.jobs.store import by_subject
from agentbox.storage.database import Transaction


@dataclass
class Sending(Part):
    core: Core
    turns: Turns
    files: ChatFiles

    @api.SendMessage.handler
    async def _send(self, caller: str, said: api.SendMessage) -> api.Sent:
        agent = self.core.agent_key(said.name)
        files = await self.files.attached(agent, caller, said.attachments)
        request = chat_request(self.core, caller, agent, said.text, files)
        request = replace(request, id=said.key or request.id)

        def submit(tx: Transaction) -> str:
            has_run = tx.execute("SELECT 1 FROM runs WHERE id = ?", (request.id,)).get
            if has_run or was_made(tx, request.id) or by_subject(tx, request.kind, request.id):
                raise Conflict("Another turn has that key as its id. Choose one at random.")
            self.turns.submit(tx, request)
            return request.id

        return api.Sent(
            await self.core.db.write(lambda tx: once(tx, caller, said, partial(submit, tx)))
        )

    @api.ListSteps.handler
    async def _steps(self, _: str, wanted: api.ListSteps) -> api.Steps:
        turn = next((turn for turn in self.turns.recent() if turn.request.id == wanted.id), None)
        return turn.steps.listed() if turn else api.Steps([], 0)

    async def erase_steps(self, agent: str, messages: set[str]) -> None:
        for turn in self.turns.recent():
            if turn.request.agent == agent and event_iri(turn.request.message_id) in messages:
                turn.steps = StepLog()
