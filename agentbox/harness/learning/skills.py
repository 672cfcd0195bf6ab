"""VerifiedSkills: functions that are stored only after their tests pass in a clean kernel."""

import time
from dataclasses import dataclass

import msgspec

from agentbox.api import harness_learning as api
from agentbox.api.agent_skills import ListAgentSkills
from agentbox.api.harness_learning import VerifiedSkill
from agentbox.api.memory import RESERVED
from agentbox.core.behalf import for_operator
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory
from agentbox.errors import Forbidden, Invalid, NotFound
from agentbox.harness.kernels.pool import Kernels
from agentbox.harness.kernels.session import Cell, Session
from agentbox.harness.kernels.traces import Traces, readable_by
from agentbox.harness.learning import pod_events, skill_checks
from agentbox.harness.learning.skill_checks import Rejected
from agentbox.identity.did import did
from agentbox.identity.urn import Urn
from agentbox.storage.database import Transaction
from agentbox.times import timestamp, unix_time

NAMESPACE = f"{RESERVED}skills"
MAX_EVIDENCE_SECONDS = 3600
CHECK_SECONDS = 30


@dataclass
class Skills(Part):
    """The table holds the skills. The memory slot only finds them."""

    core: Core
    memory: Memory
    traces: Traces
    kernels: Kernels

    def resolve_urn(self, urn: Urn) -> str | None:
        name, _, version = urn.local.rpartition(".v")
        if urn.kind != "skill" or not version.isdigit() or len(version) > 9:
            return None
        known = self._find(None, name, int(version))
        return api.GetSkill(name, int(version)).to_http()[0] if known else None

    @api.ImportSkill.handler
    async def _import(self, caller: str, wanted: api.ImportSkill) -> VerifiedSkill:
        peer = wanted.skill
        draft = api.StoreSkill(
            peer.name, peer.body_python, peer.assertions, peer.examples, peer.embed_text, peer.scope
        )
        return await self._store(caller, draft, peer)

    @api.StoreSkill.handler
    async def _store(
        self, caller: str, draft: api.StoreSkill, peer: api.PeerSkill | None = None
    ) -> VerifiedSkill:
        core = self.core
        core.privacy.check(msgspec.json.encode([draft, peer]), "this skill")
        draft.body_python = draft.body_python.removeprefix("\ufeff")
        if not for_operator(core.grants):  # The operator's turns would load it.
            raise Forbidden("A skill can be stored only in the operator's own turn.")
        try:
            checks = skill_checks.examine(draft)
            cited = draft.verified_by and self._fresh_trace(caller, draft.verified_by)
            async with self.kernels.clean(caller) as session:
                proof = await _verify(session, draft, checks)
        except Rejected as rejection:
            urn = str(Urn("skill", None, draft.name.strip()))
            reason = rejection.reason
            await core.db.write(
                lambda tx: core.activity.record(
                    tx, caller, "verify", urn, outcome="error", reason=reason
                )
            )
            raise
        skill = VerifiedSkill(
            skill_urn="",
            owner_did=did(caller),
            name=draft.name,
            version=0,
            scope=draft.scope,
            signature=checks.signature,
            body_python=draft.body_python,
            assertions=draft.assertions,
            examples=draft.examples,
            embed_text=draft.embed_text or checks.docstring[:2000],
            verified_by=cited or proof.trace.trace_urn,
            verifier_kernel_urn=proof.trace.session_urn,
            verified_at=timestamp(time.time()),
            source_agent=peer.source_agent if peer else did(caller),
            imported_from=peer.skill_urn if peer else None,
        )
        # The index comes first: a crash then leaves a harmless pointer, not a lost skill.
        text = f"{skill.embed_text} | {skill.signature} | {skill.scope}"
        await self.memory.store(caller, NAMESPACE, skill.name, text)
        await core.db.write(lambda tx: self._keep(tx, caller, skill, proof.trace.trace_urn))
        return skill

    def _fresh_trace(self, caller: str, urn: str) -> str:
        try:
            trace = self.traces.of(caller, urn)
        except (NotFound, Invalid):
            raise Rejected("stale-evidence", f"verified_by is no trace of yours. {_CITE}") from None
        if time.time() - unix_time(trace.started_at) > MAX_EVIDENCE_SECONDS:
            raise Rejected("stale-evidence", f"verified_by is over an hour old. {_CITE}")
        return trace.trace_urn

    def _keep(self, tx: Transaction, owner: str, skill: VerifiedSkill, proof: str) -> None:
        latest = tx.execute("SELECT max(version) FROM skills WHERE name = ?", (skill.name,)).get
        skill.version = (latest or 0) + 1
        skill.skill_urn = urn = str(Urn("skill", None, f"{skill.name}.v{skill.version}"))
        skill.action_urn = self.core.activity.record(tx, owner, "verify", urn, evidence=[proof])
        tx.execute(
            "INSERT INTO skills (name, version, owner, record) VALUES (?, ?, ?, ?)",
            (skill.name, skill.version, owner, msgspec.json.encode(skill)),
        )
        pod_events.publish(
            self.core,
            tx,
            owner,
            "SkillVerified",
            skill_urn=urn,
            verifier_kernel_urn=skill.verifier_kernel_urn,
            trace_urn=proof,
            scope=skill.scope,
        )

    @api.SearchSkills.handler
    async def _search(self, caller: str, wanted: api.SearchSkills) -> api.SkillMatches:
        matches = await self.memory.search(caller, NAMESPACE, wanted.query, wanted.limit)
        skills = filter(None, (self._find(caller, match.key, None) for match in matches))
        learned = [api.SkillSummary(s.name, s.version, s.signature, s.embed_text) for s in skills]
        added = await self.core.operations.call(caller, ListAgentSkills(wanted.query, limit=3))
        return api.SkillMatches(learned, added)

    @api.GetSkill.handler
    async def _get(self, caller: str, wanted: api.GetSkill) -> VerifiedSkill:
        owner = readable_by(self.core, caller) if wanted.version else caller
        return self._require(owner, wanted.name, wanted.version)

    @api.UseSkill.handler
    async def _use(self, caller: str, wanted: api.UseSkill) -> VerifiedSkill:
        skill = self._require(caller, wanted.name, wanted.version)

        def use(tx: Transaction) -> None:
            skill.usage_count = tx.execute(
                "UPDATE skills SET uses = uses + 1 WHERE (name, version) = (?, ?) RETURNING uses",
                (skill.name, skill.version),
            ).get
            self.core.activity.record(tx, caller, "load", skill.skill_urn)

        await self.core.db.write(use)
        return skill

    def _require(self, owner: str | None, name: str, version: int | None) -> VerifiedSkill:
        if skill := self._find(owner, name, version):
            return skill
        which = f"version {version} of a skill" if version else "skill"
        raise NotFound(f"You have no {which} named {name}. Search your skills, or store it first.")

    def _find(self, owner: str | None, name: str, version: int | None) -> VerifiedSkill | None:
        row = self.core.db.reader.execute(
            "SELECT record, uses FROM skills WHERE name = ? AND owner = coalesce(?, owner) "
            "AND version = coalesce(?, version) ORDER BY version DESC LIMIT 1",
            (name, owner, version),
        ).get
        if row is None:
            return None
        skill = msgspec.json.decode(row[0], type=VerifiedSkill)
        skill.usage_count = row[1]
        return skill


_CITE = "Cite a recent cell, or leave it out."


async def _verify(session: Session, skill: api.StoreSkill, checks: skill_checks.Checks) -> Cell:
    """Run every check, and give the last cell. The skill is defined as `box.skills.load` does."""

    async def run(code: str, reason: str, what: str) -> Cell:
        cell = await session.execute(code, CHECK_SECONDS)
        if error := cell.result.exception:
            failure = f"{error.type}: {error.message}".rstrip(": ")
            raise Rejected(reason, f"{what} failed with {failure:.500}")
        return cell

    define = "from agentbox.harness.child.box import define as _define\n"
    define += f"{skill.name} = _define({skill.name!r}, {skill.body_python!r})"
    cell = await run(define, "assertion-failed", "running the body")
    for assertion in checks.assertions:
        await run(assertion, "assertion-failed", f"`{assertion:.200}`")
    for call, example in zip(checks.calls, skill.examples, strict=True):
        # As text, because IPython would abbreviate or reflow the value itself.
        cell = await run(f"repr({call})", "example-mismatch", f"`{call:.200}`")
        actual = str(skill_checks.literal(cell.result.result or ""))
        expected = example.expected_output_repr
        if not skill_checks.same_output(actual, expected):
            detail = f"`{call:.200}` gave {actual:.300}, and not {expected:.300}"
            raise Rejected("example-mismatch", detail)
    return cell
