"""Elevation: ask the operator about a proposal, and send it to the host once it is approved."""

import time
from functools import partial

import msgspec

from agentbox.api import knowledge as api
from agentbox.api.governance import Approval
from agentbox.api.host import EmitAction
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, RateLimited, TooLarge, Unavailable
from agentbox.governance import acsp
from agentbox.governance.action import Action
from agentbox.governance.gate import Gate
from agentbox.host import actions
from agentbox.host.assembly import Host
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.jobs.job import Job
from agentbox.knowledge.elevation import scoring, store
from agentbox.knowledge.elevation.store import Case
from agentbox.nostr.event import Event, sign
from agentbox.storage.database import Transaction, Write

TOOL = CATEGORY = "ontology-elevation"
WAIT_SECONDS = 7 * 86400
GIVE_UP_SECONDS = 30 * 86400
MAX_WAITING = 25
"""Half of what the gate allows an agent, so that proposals never crowd out its other requests."""
MAX_ANSWER_BYTES = 2000


class SendProposal(Job, frozen=True):
    """Each has a lane of its own, so one that the host chokes on holds up no other."""

    kind = "send-proposal"
    patience_seconds = GIVE_UP_SECONDS
    urn: str

    @property
    def subject(self) -> str:
        return self.urn


class Elevation(Part):
    def __init__(self, core: Core, host: Host, gate: Gate) -> None:
        self._core, self._host, self._gate = core, host, gate
        gate.listeners.append(self._on_approval)

    def restored(self, tx: Transaction) -> None:
        """One that was on its way may have arrived since the backup, so it needs a new approval."""
        for case in store.approved(tx):
            store.save(tx, case, state="expired")

    def host_url(self) -> str:
        if (url := self._host.session.url) is None:
            raise Unavailable(
                "Elevation is off, because no host is linked. "
                "The operator can run `agentbox config set host.url URL` and restart."
            )
        return url

    def requester(self, caller: str) -> str:
        """Nobody decides their own request, so an agent asks in the operator's place."""
        if caller != self._core.operator:
            return caller
        if not (agents := self._core.agents()):
            raise Conflict("A proposal is made by an agent. Add one with `agentbox agent add`.")
        return agents[min(agents)]

    async def propose(self, caller: str, concept: api.Concept) -> api.Proposal:
        """One that waits, or is on its way or sent, is given as it stands."""
        core, agent = self._core, self.requester(caller)
        proposal = scoring.draft(concept, core.operator, agent)
        core.privacy.check(msgspec.json.encode(proposal.propose_request), "this proposal")
        return await core.db.write(partial(self._ask, proposal, agent))

    def _ask(self, proposal: api.Proposal, agent: str, tx: Transaction) -> api.Proposal:
        before, now = store.named(tx, proposal.proposal_urn), int(time.time())
        if before and before.proposal.state in ("pending", "approved", "sent"):
            return before.proposal
        if store.waiting(tx, agent) >= MAX_WAITING:
            raise RateLimited(
                f"{MAX_WAITING} proposals already wait. Let the operator decide them."
            )
        self._host.bridge.cross(tx, proposal.proposal_urn)
        # A later request must replace the earlier one that has the same `d`.
        case = Case(
            proposal, agent, self.host_url(), "", max(now, before.asked_at + 1 if before else 0)
        )
        request = self._request(case)
        case.request = request.id
        if self._gate.spend(tx, agent, action := _action(case)):  # By a standing rule.
            return self._release(tx, case)
        approval = self._gate.ask(tx, agent, action, seconds=WAIT_SECONDS, request=request)
        return store.save(tx, case, state="pending", approval=approval.code)

    def _request(self, case: Case) -> Event:
        proposal = case.proposal
        fields = msgspec.structs.asdict(proposal)
        for local in ("state", "approval", "answer"):
            del fields[local]
        content = msgspec.json.encode(acsp.Request(fields, confidence=proposal.score)).decode()
        tags = [
            ["d", proposal.proposal_urn],
            ["title", _action(case).title],
            ["priority", "low"],
            ["category", CATEGORY],
            ["subject-kind", "concept"],
            ["subject-id", proposal.target_urn],
        ]
        signer = self._core.signers.of(case.requester)
        return sign(signer, acsp.REQUEST, content, tags, case.asked_at)

    def _on_approval(self, tx: Transaction, approval: Approval) -> None:
        case = store.asked_in(tx, approval.request_event_id) if approval.tool == TOOL else None
        if case is None or approval.status in ("pending", "spent"):
            return
        if approval.status != "approved":
            state = "rejected" if approval.status == "rejected" else "expired"
            store.save(tx, case, state=state, answer=approval.reasoning or None)
        elif self._gate.spend(tx, case.requester, _action(case)):
            self._release(tx, case)

    def _release(self, tx: Transaction, case: Case) -> api.Proposal:
        self._core.jobs.put(tx, SendProposal(case.proposal.proposal_urn))
        return store.save(tx, case, state="approved")

    @SendProposal.handler
    async def _deliver(self, job: SendProposal) -> Write | None:
        def settle(tx: Transaction) -> None:
            answer_shown = core.privacy.mask(answer)[:MAX_ANSWER_BYTES]
            store.save(tx, case, state="sent" if taken else "refused", answer=answer_shown)
            if taken:
                actions.state(core.activity, tx, case.requester, "elevate", _link(case))
            else:
                core.activity.record(tx, case.requester, "elevate", urn, outcome="error")

        core, urn = self._core, job.urn
        found = store.named(core.db.reader, urn)
        if found is None or found.proposal.state != "approved":
            return None
        case = found
        taken, answer = await self._send(case)
        return settle

    async def _send(self, case: Case) -> tuple[bool, str]:
        """Whether the host took it, and what it said."""
        if case.host != self._host.session.url:
            return False, f"It was approved for {case.host}, which is no longer linked."
        if time.time() > case.asked_at + GIVE_UP_SECONDS:
            return False, "The host could not be reached in time."
        request = case.proposal.propose_request
        try:
            reply = await self._host.session.post(
                request["path"], msgspec.json.encode(request["body"])
            )
        except TooLarge as error:
            return False, str(error)
        return reply.status < 300, f"HTTP {reply.status}: {reply.body.decode(errors='replace')}"

    @api.ListProposals.handler
    async def _list(self, caller: str, wanted: api.ListProposals) -> list[api.Proposal]:
        core = self._core
        only = None if core.grants.allows(caller, Right.COMMAND) else caller
        return [case.proposal for case in store.latest(core.db.reader, only, wanted.limit)]


def _action(case: Case) -> Action:
    proposal = case.proposal
    details = {"host": case.host, **proposal.propose_request}
    return Action(TOOL, f"Propose {proposal.term} to the shared ontology", details, "low")


def _link(case: Case) -> EmitAction:
    """It names the concept, so it too waits for the approval."""
    proposal, kind = case.proposal, actions.NAMES.index("link")
    return EmitAction(
        source_agent_id=did(case.requester),
        target_node_id=proposal.target_urn,
        action_type=kind,
        duration_ms=actions.DEFAULT_MS[kind],
        metadata={"verb": "elevate", "proposal_foreign_urn": proposal.proposal_foreign_urn},
        target_urn=proposal.target_urn,
    )
