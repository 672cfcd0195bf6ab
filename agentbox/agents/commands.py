"""The slash commands, which the box itself answers for every agent."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agentbox.agents import records
from agentbox.agents.conversations import party_of
from agentbox.agents.roster import Roster
from agentbox.agents.runs import Runs
from agentbox.api.governance import Approval, RevokeRule
from agentbox.errors import Invalid, NotFound, PreconditionFailed
from agentbox.governance import cases
from agentbox.governance.action import describe, quoted
from agentbox.governance.gate import Gate
from agentbox.identity.did import did
from agentbox.identity.rights import Role
from agentbox.mesh.mail import Mail
from agentbox.runtime.core import Core
from agentbox.runtime.slots.pods import Pods
from agentbox.times import seconds, utc

HELP = """\
/note TEXT  keep a note in the pod
/status  how the box is
/new  start a fresh conversation
/stop  stop what I am doing
/retry  try the last unanswered message again
/approvals  what waits for you
/approve CODE  allow it once; add "always 1d" for a standing rule
/deny CODE [REASON]  refuse it
/rules  standing rules; /revoke [TOOL] ends mine
/help  this list"""

URGENT = frozenset({"stop", "approve", "deny", "approvals", "rules", "revoke"})
"""These do not queue behind a turn, which may be waiting for them."""
NAMES = URGENT | {"help", "status", "note", "new", "retry"}
CONFUSABLE_SECONDS, REPEAT_SECONDS = 300, 10

_COMMAND = re.compile(r"[\s\ufeff]*/([A-Za-z]+)(?:\s+|$)")


def parse(text: str) -> tuple[str | None, str]:
    """A command's name and what follows it. Other slash commands are the runtime's own."""
    if (found := _COMMAND.match(text)) and found[1].lower() in NAMES:
        return found[1].lower(), text[found.end() :].strip().replace("\r\n", "\n")
    return None, text


class Commands:
    """Each gives its answer, or raises an `AgentboxError` whose message is the answer."""

    def __init__(self, core: Core, pods: Pods, roster: Roster, runs: Runs, gate: Gate) -> None:
        self._core, self._pods, self._roster, self._runs = core, pods, roster, runs
        self._gate = gate

    async def run(self, command: str, mail: Mail, argument: str) -> str:
        handlers: dict[str, Callable[[Mail, str], Awaitable[str]]] = {
            "status": self._status,
            "note": self._note,
            "stop": self._stop,
            "approvals": self._approvals,
            "approve": self._approve,
            "deny": self._deny,
            "rules": self._rules,
            "revoke": self._revoke,
        }
        return await handlers[command](mail, argument) if command in handlers else HELP

    async def _status(self, mail: Mail, _: str) -> str:
        agents = [self._roster.info(name) for name in sorted(self._core.agents())]
        lines = [f"{a.name}: {a.runtime}, {a.state}" for a in agents]
        lines.append(f"Approvals waiting: {len(self._gate.pending())}")
        if (device := self._core.grants.find(mail.sender, Role.DEVICE)) and device.expires_at:
            lines.append(f"This device is paired until {utc(device.expires_at)}")
        return "\n".join(lines)

    async def _note(self, mail: Mail, text: str) -> str:
        if not text:
            raise Invalid("Say what to keep, as in: /note buy milk")
        self._core.privacy.check(text, "this note")
        path, body = f"{records.NOTES}{records.name_after(mail)}.jsonld", records.note(mail, text)
        with suppress(PreconditionFailed):  # It was written just before a crash.
            await self._pods.write(
                mail.recipient, self._core.operator, path, body, create_only=True
            )
        return f"Noted in {path}"

    async def _stop(self, mail: Mail, _: str) -> str:
        if not (runs := self._runs.of(mail.recipient, party_of(mail))):
            return "Nothing is running in this conversation."
        for run in runs:
            run.stop.set()
        return "Stopping."

    async def _approvals(self, *_: object) -> str:
        return "\n\n".join(map(describe, self._gate.pending())) or "Nothing waits for approval."

    async def _approve(self, mail: Mail, argument: str) -> str:
        code, always, duration = (part.strip() for part in argument.lower().partition("always"))
        lasting = seconds(duration.removeprefix("for") or "1d") if always else None
        asked = self._gate.find(code) if code else self._the_one_shown(mail)
        await self._decide(mail, asked, approve=True, always_seconds=lasting)
        rule = f" So is every use of {quoted(asked.tool)} by {asked.agent} for {duration or '1d'}."
        return f"Approved {asked.code}: {quoted(asked.title)}.{rule if always else ''}"

    async def _deny(self, mail: Mail, argument: str) -> str:
        code, reason = [*argument.split(maxsplit=1), "", ""][:2]
        try:
            asked = self._gate.find(code)
        except NotFound:
            asked, reason = self._the_one_shown(mail), argument
        await self._decide(mail, asked, approve=False, reasoning=reason.strip()[:4000])
        return f"Denied {asked.code}: {quoted(asked.title)}."

    async def _decide(
        self,
        mail: Mail,
        asked: Approval,
        *,
        approve: bool,
        reasoning: str = "",
        always_seconds: int | None = None,
    ) -> None:
        await self._core.db.write(
            lambda tx: self._gate.decide(
                tx,
                mail.sender,
                asked.request_event_id,
                approve=approve,
                reasoning=reasoning,
                always_seconds=always_seconds,
            )
        )

    def _the_one_shown(self, mail: Mail) -> Approval:
        """The request that an answer with no code means, if it cannot mean any other."""
        waiting = [a for a in self._gate.pending() if a.requester_pubkey == mail.recipient]
        if not waiting:
            raise NotFound("Nothing of mine waits for approval. /approvals lists every agent's.")
        asked, written_at = waiting[0], min(mail.sent_at, mail.arrived_at)
        others = cases.around(self._core.db.reader, asked)
        if waiting[1:] or written_at < asked.created_at or _may_mean(mail, others, asked):
            listed = "\n".join(f"{a.code}: {quoted(a.title)}" for a in waiting)
            raise Invalid(f"Say which, by its code, as in /approve {asked.code}\n{listed}")
        return asked

    async def _rules(self, *_: object) -> str:
        rules = [
            f"{self._core.agent_name(r.key)} may use {quoted(r.scope)} until {utc(r.ends_at)}"
            for r in self._core.grants.active(Role.RULE)
        ]
        return "\n".join(rules) or "There are no standing rules."

    async def _revoke(self, mail: Mail, tool: str) -> str:
        order = RevokeRule(self._core.agent_name(mail.recipient) or "", tool.strip('"') or None)
        ended = await self._core.operations.call(mail.sender, order)
        return f"I will ask again for {', '.join(quoted(rule.scope) for rule in ended)}."


def _may_mean(mail: Mail, others: list[Approval], asked: Approval) -> bool:
    """Whether an answer could be meant for a request that has ended, and not for `asked`."""
    for other in others:
        ended_at = other.ended_at or mail.arrived_at
        if other.decided_by == did(mail.sender):
            if mail.arrived_at - ended_at < REPEAT_SECONDS:  # They may have sent it twice.
                return True
        elif asked.created_at - ended_at < CONFUSABLE_SECONDS:  # They may still be looking at it.
            return True
    return False
