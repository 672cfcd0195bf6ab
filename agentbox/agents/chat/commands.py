"""The slash commands, which the box itself answers for every agent."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from agentbox.agents.chat.syntax import COMMANDS, Command
from agentbox.agents.conversations import records
from agentbox.agents.registry import Registry
from agentbox.agents.turns.reply import Reply
from agentbox.agents.turns.request import TurnRequest
from agentbox.agents.turns.service import Turns
from agentbox.agents.usage.meter import Meter
from agentbox.api.governance import Approval, RevokeRule
from agentbox.core.core import Core
from agentbox.core.slots.pods import Pods
from agentbox.errors import AgentboxError, Forbidden, Invalid, NotFound, PreconditionFailed
from agentbox.governance import store
from agentbox.governance.action import describe, quoted
from agentbox.governance.gate import Gate
from agentbox.governance.reach import effect_of_yes
from agentbox.handlers import HandlerTable
from agentbox.identity.did import did
from agentbox.identity.rights import Role
from agentbox.times import seconds, utc

CommandHandler = Callable[[TurnRequest, str], Awaitable[str]]
"""Gets the request, and the text after the command's name."""

CONFUSABLE_SECONDS, REPEAT_SECONDS = 300, 10


@dataclass
class Commands:
    """Each gives its answer, or raises an `AgentboxError` whose message is the answer."""

    core: Core
    pods: Pods
    registry: Registry
    turns: Turns
    gate: Gate
    meter: Meter
    handlers: dict[str, CommandHandler] = field(default_factory=HandlerTable)
    """For the commands that other parts answer."""

    async def obey(self, command: Command, request: TurnRequest) -> Reply:
        handlers: dict[str, CommandHandler] = {
            "status": self._status,
            "note": self._note,
            "stop": self._stop,
            "approvals": self._approvals,
            "approve": self._approve,
            "deny": self._deny,
            "rules": self._rules,
            "revoke": self._revoke,
            **self.handlers,
        }
        if command.name not in handlers:
            return Reply("\n".join(COMMANDS.values()), "command")
        try:
            text = await handlers[command.name](request, command.argument)
        except AgentboxError as error:
            return Reply(str(error), "command", "failed")
        return Reply(text, "command", actions=(text,) if command.name == "note" else ())

    async def _status(self, request: TurnRequest, _: str) -> str:
        agents = [self.registry.info(name) for name in sorted(self.core.agents())]
        lines = [
            f"{a.name}: {a.runtime}, {a.state}, {await self.meter.today(a.name)}" for a in agents
        ]
        lines.append(f"Approvals waiting: {len(self.gate.pending())}")
        if (device := self.core.grants.find(request.sender, Role.DEVICE)) and device.expires_at:
            lines.append(f"This device is paired until {utc(device.expires_at)}")
        return "\n".join(lines)

    async def _note(self, request: TurnRequest, text: str) -> str:
        if not text:
            raise Invalid("Say what to keep, as in: /note buy milk")
        self.core.privacy.check(text, "this note")
        path = f"{records.NOTES}{records.name_after(request)}.jsonld"
        body = records.note(request, text)
        try:
            await self.pods.write(request.agent, self.core.operator, path, body, create_only=True)
        except PreconditionFailed:
            pass  # It was written just before a crash.
        except Forbidden as refusal:
            raise Forbidden(f"I could not write the note: {refusal}") from None
        return f"Noted in {path}"

    async def _stop(self, request: TurnRequest, _: str) -> str:
        turns = [
            turn.request.id
            for turn in self.turns.under_way()
            if (turn.request.agent, turn.request.conversation)
            == (request.agent, request.conversation)
        ]
        if not turns:
            return "Nothing is running in this conversation."
        await asyncio.gather(*map(self.turns.stop, turns))
        return "Stopping."

    async def _approvals(self, *_: object) -> str:
        return "\n\n".join(map(describe, self.gate.pending())) or "Nothing waits for approval."

    async def _approve(self, request: TurnRequest, argument: str) -> str:
        code, always, duration = (part.strip() for part in argument.lower().partition("always"))
        lasting = seconds(duration.removeprefix("for") or "1d") if always else None
        asked = self.gate.find(code) if code else self._the_one_shown(request)
        decided = await self._decide(request, asked, approve=True, always_seconds=lasting)
        effect = effect_of_yes(decided, lasting)
        return f"Approved {asked.code}: {quoted(asked.title)}. {effect}".rstrip()

    async def _deny(self, request: TurnRequest, argument: str) -> str:
        code, reason = [*argument.split(maxsplit=1), "", ""][:2]
        try:
            asked = self.gate.find(code)
        except NotFound:
            asked, reason = self._the_one_shown(request), argument
        await self._decide(request, asked, approve=False, reasoning=reason.strip()[:4000])
        return f"Denied {asked.code}: {quoted(asked.title)}."

    async def _decide(
        self,
        request: TurnRequest,
        asked: Approval,
        *,
        approve: bool,
        reasoning: str = "",
        always_seconds: int | None = None,
    ) -> Approval:
        return await self.core.db.write(
            lambda tx: self.gate.decide(
                tx,
                request.sender,
                asked.request_event_id,
                approve=approve,
                reasoning=reasoning,
                always_seconds=always_seconds,
            )
        )

    def _the_one_shown(self, request: TurnRequest) -> Approval:
        """The request that an answer with no code means, if it cannot mean any other."""
        waiting = [a for a in self.gate.pending() if a.requester_pubkey == request.agent]
        if not waiting:
            raise NotFound("Nothing of mine waits for approval. /approvals lists every agent's.")
        asked = waiting[0]
        others = store.around(self.core.db.reader, asked)
        if (
            waiting[1:]
            or request.written_at < asked.created_at
            or _may_mean(request, others, asked)
        ):
            listed = "\n".join(f"{a.code}: {quoted(a.title)}" for a in waiting)
            raise Invalid(f"Say which, by its code, as in /approve {asked.code}\n{listed}")
        return asked

    async def _rules(self, *_: object) -> str:
        rules = [
            f"{self.core.agent_name(r.key)} may use {quoted(r.scope)} until {utc(r.ends_at)}"
            for r in self.core.grants.active(Role.RULE)
        ]
        return "\n".join(rules) or "There are no standing rules."

    async def _revoke(self, request: TurnRequest, tool: str) -> str:
        order = RevokeRule(self.core.agent_name(request.agent) or "", tool.strip('"') or None)
        ended = await self.core.operations.call(request.sender, order)
        return f"I will ask again for {', '.join(quoted(rule.scope) for rule in ended)}."


def _may_mean(request: TurnRequest, others: list[Approval], asked: Approval) -> bool:
    """Whether an answer could be meant for a request that has ended, and not for `asked`."""
    for other in others:
        ended_at = other.ended_at or request.arrived_at
        if other.decided_by == did(request.sender):
            if request.arrived_at - ended_at < REPEAT_SECONDS:  # They may have sent it twice.
                return True
        elif asked.created_at - ended_at < CONFUSABLE_SECONDS:  # They may still be looking at it.
            return True
    return False
