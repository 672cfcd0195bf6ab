"""`tool_invoke`: running a tool or a stored skill as an agent, for a key that was granted it."""

import re
import time
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from agentbox.api import mesh as api
from agentbox.api.harness import KernelExec
from agentbox.api.harness_learning import GetSkill
from agentbox.api.harness_tools import TOOLS, tool_call
from agentbox.core.core import Part
from agentbox.core.sources import run_under
from agentbox.errors import AgentboxError, Conflict, Forbidden, Invalid, TooLarge, Unprocessable
from agentbox.identity.did import parse_key
from agentbox.identity.rights import Grant, Right, Role, Terms
from agentbox.identity.urn import PREFIX
from agentbox.jobs.job import Job
from agentbox.mesh.inbound.envelopes import EnvelopeHandler, body_as
from agentbox.mesh.inbound.inbox import HandleMail
from agentbox.mesh.protocol.envelope import MAX_BODY_BYTES
from agentbox.mesh.protocol.message import Mail
from agentbox.nostr.event import encode
from agentbox.nostr.jcs import canonical
from agentbox.storage.database import Transaction, Write

_TOOL = f"{PREFIX}mcp:"
_SKILL = f"{PREFIX}skill:"
_SKILL_NAME = re.compile(r"([A-Za-z_][A-Za-z0-9_]{0,63})(?:\.v([1-9][0-9]{0,8}))?")
_MAX_RESULT_BYTES = MAX_BODY_BYTES - 1000
# The arguments go in as a string literal, so they stay data.
_CELL = """\
import json
result = box.skills.load({name!r}, {version!r})(**json.loads({arguments!r}))
print(); print(json.dumps(result, default=repr, ensure_ascii=False))"""


class _Call(Struct):
    tool: str
    args: dict[str, Any] | None = None


def urn_of(tool: str) -> str:
    """A bare name is one of the built-in tools if there is one, and else a skill."""
    tool = tool.strip()
    if (name := tool.removeprefix(_TOOL)) in TOOLS:
        return _TOOL + name
    if _SKILL_NAME.fullmatch(name := tool.removeprefix(_SKILL)):
        return _SKILL + name
    raise Invalid(
        f"{tool!r:.100} names no tool. Give a skill's name, or one of: {', '.join(TOOLS)}"
    )


class ToolCalls(EnvelopeHandler, Part):
    def admit(self, mail: Mail) -> None:
        self._sources(mail)

    def queue(self, tx: Transaction, mail: Mail) -> Job | None:
        return super().queue(tx, msgspec.structs.replace(mail, sources=self._sources(mail)))

    def _sources(self, mail: Mail) -> Terms:
        """The grant that lets the sender run this tool, and its membership or pairing, if any."""
        urn = urn_of(body_as(mail, _Call).tool)
        agent = self.core.agent_name(mail.recipient)
        if agent is None:
            raise Forbidden("tools run as an agent; send this to ALIAS/AGENT")
        grants = self.core.grants
        for granted in (urn, urn.rsplit(".v", 1)[0]):  # A skill's name covers all its versions.
            if grant := grants.in_force(mail.sender, Role.INVOKER, f"{agent} {granted}"):
                membership = grants.decide(mail.sender, Right.RELAY)
                return (
                    (grant.term, membership.term)
                    if isinstance(membership, Grant)
                    else (grant.term,)
                )
        raise Forbidden(
            f"this key has no grant to run {urn} as {agent}; the operator can give one with "
            "`agentbox peer allow`"
        )

    async def handle(self, mail: Mail) -> Write:
        call = body_as(mail, _Call)
        outcome: dict[str, Any]
        try:
            sources = mail.sources + self._sources(mail)
            self._check_still_due(mail)
            await self.core.db.write(partial(self.core.jobs.mark_acted, job=HandleMail(mail)))
            run = partial(self._run, mail.recipient, urn_of(call.tool), call.args or {})
            result = await run_under(self.core.grants, sources, run)
            text = canonical(result)
            self.core.privacy.check(text.decode(), "the result")
            if len(text) > _MAX_RESULT_BYTES:
                raise TooLarge(f"The tool ran, but its result is over {_MAX_RESULT_BYTES} bytes.")
            outcome = {"status": "ok", "result": result}
        except AgentboxError as error:
            message = self.core.privacy.mask(str(error))[:2000]
            outcome = {"status": "error", "error": {"code": error.code, "message": message}}

        def finish(tx: Transaction) -> None:
            tool = call.tool.strip()
            self.answer(tx, mail, "tool_result", {"tool": tool, "in_reply_to": mail.id, **outcome})
            self.record(tx, mail, "invoke", tool, outcome=outcome["status"])

        return finish

    def _check_still_due(self, mail: Mail) -> None:
        if self.core.jobs.has_acted(HandleMail(mail)):
            raise Conflict("The box restarted while the tool ran, so it may have acted in part.")
        if mail.envelope and mail.envelope.ttl is not None and mail.envelope.ttl < time.time():
            raise Conflict("The envelope's ttl passed while it waited, so the tool was not run.")
        if self.core.grants.holds(mail.recipient, Role.PAUSED):
            raise Conflict("That agent is paused, so the tool was not run.")

    async def _run(self, agent: str, urn: str, arguments: dict[str, Any]) -> Any:
        call = self.core.operations.call
        if urn.startswith(_TOOL):
            return msgspec.to_builtins(await call(agent, tool_call(urn[len(_TOOL) :], arguments)))
        skill = await call(agent, _skill(urn))
        as_json = encode(arguments).decode()
        code = _CELL.format(name=skill.name, version=skill.version, arguments=as_json)
        cell = await call(agent, KernelExec(code, session="mesh"))
        if cell.outcome != "ok":
            error = cell.exception
            raise Unprocessable(f"{error.type}: {error.message}" if error else cell.outcome)
        try:
            return msgspec.json.decode(cell.stdout.rstrip("\n").rpartition("\n")[2])
        except (ValueError, RecursionError):
            raise TooLarge("The skill ran, but its result is no JSON, or is over 32 kB.") from None

    @api.AllowTool.handler
    async def _allow(self, caller: str, order: api.AllowTool) -> Grant:
        urn = urn_of(order.tool)
        if urn.startswith(_SKILL):  # So that a misspelt tool is not taken for a skill to come.
            await self.core.operations.call(self.core.agent_key(order.agent), _skill(urn))
        grant = Grant.starting_now(*self._grant_named_by(order), seconds=order.seconds)
        return await self.core.db.write(lambda tx: self.core.grant(tx, caller, grant))

    @api.DisallowTool.handler
    async def _disallow(self, caller: str, order: api.DisallowTool) -> Grant:
        named = self._grant_named_by(order)
        return await self.core.db.write(lambda tx: self.core.revoke(tx, caller, *named))

    def _grant_named_by(self, order: api.AllowTool | api.DisallowTool) -> tuple[str, Role, str]:
        agent = self.core.agent_name(self.core.agent_key(order.agent))
        return parse_key(order.key), Role.INVOKER, f"{agent} {urn_of(order.tool)}"


def _skill(urn: str) -> GetSkill:
    name, _, version = urn.removeprefix(_SKILL).partition(".v")
    return GetSkill(name, int(version) if version else None)
