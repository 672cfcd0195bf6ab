"""Elevation: ask the operator about a proposal, and send it to the host once it is approved."""

import time
from dataclasses import dataclass
from functools import partial

import msgspec

from agentbox.api import knowledge as api
from agentbox.api.governance import Approval
from agentbox.api.host import EmitAction
from agentbox.core.core import Core, Part
from agentbox.errors import RateLimited, Unavailable
from agentbox.governance import acsp
from agentbox.governance.action import Action
from agentbox.governance.gate import Gate
from agentbox.host import actions, proposals
from agentbox.host.bc20 import Bridge
from agentbox.host.session import Session
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.jobs.job import Job
from agentbox.knowledge.elevation import scoring, store
from agentbox.knowledge.elevation.store import Submission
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


@dataclass
class Elevation(Part):
    core: Core
    session: Session
    bridge: Bridge
    gate: Gate

    def restored(self, tx: Transaction) -> None:
        """One that was on its way may have arrived since the backup, so it needs a new approval."""
        for submission in store.approved(tx):
            store.save(tx, submission, state="expired")

    def host_url(self) -> str:
        if (url := self.session.url) is None:
            raise Unavailable(
                "Elevation is off, because no host is linked. "
                "The operator can run `agentbox config set host.url URL` and restart."
            )
        return url

    def requester(self, caller: str) -> str:
        """Nobody decides their own request, so an agent asks in the operator's place."""
        return self.core.default_agent() if caller == self.core.operator else caller

    def draft(self, concept: api.Concept, agent: str) -> api.Proposal:
        proposal = scoring.draft(concept, self.core.operator, agent)
        return proposals.addressed(proposal, self.core.settings.host.forum_relay, agent)

    async def propose(self, caller: str, concept: api.Concept) -> api.Proposal:
        """One that waits, or is on its way or sent, is given as it stands."""
        core = self.core
        agent = self.requester(caller)
        proposal = self.draft(concept, agent)
        core.privacy.check(msgspec.json.encode(proposal.propose_request), "this proposal")
        return await core.db.write(partial(self._ask, proposal, agent))

    def _ask(self, proposal: api.Proposal, agent: str, tx: Transaction) -> api.Proposal:
        before = store.named(tx, proposal.proposal_urn)
        if before and before.proposal.state in ("pending", "approved", "sent"):
            return before.proposal
        if store.waiting(tx, agent) >= MAX_WAITING:
            raise RateLimited(
                f"{MAX_WAITING} proposals already wait. Let the operator decide them."
            )
        self.bridge.cross(tx, proposal.proposal_urn)
        # A later request must replace the earlier one that has the same `d`.
        asked_at = max(int(time.time()), before.asked_at + 1 if before else 0)
        submission = Submission(proposal, agent, self.host_url(), "", asked_at)
        request = self._request(submission)
        submission.request = request.id
        action = _action(submission)
        if self.gate.spend(tx, agent, action):  # A standing rule allows it.
            return self._release(tx, submission)
        approval = self.gate.ask(tx, agent, action, seconds=WAIT_SECONDS, request=request)
        return store.save(tx, submission, state="pending", approval=approval.code)

    def _request(self, submission: Submission) -> Event:
        proposal = submission.proposal
        fields = msgspec.structs.asdict(proposal)
        for local in ("state", "approval", "answer"):
            del fields[local]
        content = msgspec.json.encode(acsp.Request(fields, confidence=proposal.score)).decode()
        tags = [
            ["d", proposal.proposal_urn],
            ["title", _action(submission).title],
            ["priority", "low"],
            ["category", CATEGORY],
            ["subject-kind", "concept"],
            ["subject-id", proposal.target_urn],
        ]
        signer = self.core.signers.of(submission.requester)
        return sign(signer, acsp.REQUEST, content, tags, submission.asked_at)

    def on_approval(self, tx: Transaction, approval: Approval) -> None:
        submission = store.asked_in(tx, approval.request_event_id)
        if submission is None or approval.tool != TOOL or approval.status in ("pending", "spent"):
            return
        if approval.status != "approved":
            state = "rejected" if approval.status == "rejected" else "expired"
            store.save(tx, submission, state=state, answer=approval.reasoning or None)
        elif self.gate.spend(tx, submission.requester, _action(submission)):
            self._release(tx, submission)

    def _release(self, tx: Transaction, submission: Submission) -> api.Proposal:
        self.core.jobs.put(tx, SendProposal(submission.proposal.proposal_urn))
        return store.save(tx, submission, state="approved")

    @SendProposal.handler
    async def _deliver(self, job: SendProposal) -> Write | None:
        submission = store.named(self.core.db.reader, job.urn)
        if submission is None or submission.proposal.state != "approved":
            return None
        taken, answer = await self._send(submission)
        shown = self.core.privacy.mask(answer)[:MAX_ANSWER_BYTES]
        log = self.core.activity

        def settle(tx: Transaction) -> None:
            store.save(tx, submission, state="sent" if taken else "refused", answer=shown)
            if taken:
                actions.record_stated(log, tx, submission.requester, "elevate", _link(submission))
            else:
                log.record(tx, submission.requester, "elevate", job.urn, outcome="error")

        return settle

    async def _send(self, submission: Submission) -> tuple[bool, str]:
        """Whether the host took it, and what it said."""
        if submission.host != self.session.url:
            return False, f"It was approved for {submission.host}, which is no longer linked."
        if time.time() > submission.asked_at + GIVE_UP_SECONDS:
            return False, "The host could not be reached in time."
        request = submission.proposal.propose_request
        return await proposals.send(self.session, request, submission.requester)

    @api.SearchProposals.handler
    async def _search(self, _: str, asked: api.SearchProposals) -> api.ProposalPage:
        return await self.core.db.read(partial(store.page, asked=asked))

    @api.ListProposals.handler
    async def _list(self, caller: str, wanted: api.ListProposals) -> list[api.Proposal]:
        only = None if self.core.grants.allows(caller, Right.COMMAND) else caller
        return [each.proposal for each in store.latest(self.core.db.reader, only, wanted.limit)]


def _action(submission: Submission) -> Action:
    proposal = submission.proposal
    details = {"host": submission.host, **proposal.propose_request}
    return Action(TOOL, f"Propose {proposal.term} to the shared ontology", details, "low")


def _link(submission: Submission) -> EmitAction:
    """It names the concept, so it too waits for the approval."""
    proposal = submission.proposal
    kind = actions.NAMES.index("link")
    return EmitAction(
        source_agent_id=did(submission.requester),
        target_node_id=proposal.target_urn,
        action_type=kind,
        duration_ms=actions.DEFAULT_MS[kind],
        metadata={"verb": "elevate", "proposal_foreign_urn": proposal.proposal_foreign_urn},
        target_urn=proposal.target_urn,
    )
