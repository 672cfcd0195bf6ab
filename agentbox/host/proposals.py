"""The two ways in which hosts take a proposal: an HTTP route, and a request on their forum."""

import re
import time
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from agentbox.api.knowledge import Proposal
from agentbox.core.addresses import relay_url
from agentbox.errors import AgentboxError, TooLarge, Unavailable
from agentbox.governance import acsp
from agentbox.host.session import Session, describe
from agentbox.identity.did import did
from agentbox.nostr.event import sign
from agentbox.times import utc

STALE_AFTER_SECONDS = 14 * 86400
_PASSING_REFUSALS = ("rate-limited", "error")
_RETIRED = (
    "HTTP 410: this host takes proposals on its forum. Run `agentbox config set host.forum_relay "
    "URL` and `agentbox agent provision AGENT --forum URL`, restart, and propose it again."
)


def addressed(proposal: Proposal, forum_relay: str | None, agent: str) -> Proposal:
    """The proposal with the request that this host takes."""
    if forum_relay is None:
        return proposal
    request = {"relay": relay_url(forum_relay), "body": _new_page(proposal, agent)}
    return replace(proposal, propose_request=request)


async def send(session: Session, request: dict[str, Any], agent: str) -> tuple[bool, str]:
    """Whether the host took it, and what it said. Raises `Unavailable` if a retry may help."""
    try:
        if "relay" in request:
            taken, answer = await _publish(session, request, agent)
        else:
            taken, answer = await _post(session, request)
    except AgentboxError as error:
        session.failed("elevation", str(error))
        raise
    if taken:
        session.worked("elevation")
    else:
        session.failed("elevation", answer)
    return taken, answer


async def _post(session: Session, request: dict[str, Any]) -> tuple[bool, str]:
    try:
        reply = await session.post(request["path"], msgspec.json.encode(request["body"]))
    except TooLarge as error:
        return False, str(error)
    if reply.status == 410:
        return False, _RETIRED
    if (reason := _rejection(reply.body)) is not None:
        return False, f"The host rejected it: {reason}"
    return reply.status < 300, describe(reply)


def _rejection(body: bytes) -> str | None:
    """A host whose reasoner rejects a proposal answers 200, and says so in the body."""
    try:
        said = msgspec.json.decode(body)
    except (ValueError, RecursionError):
        return None
    for wrapper in ("data", "proposal"):
        if isinstance(said, dict) and isinstance(said.get(wrapper), dict):
            said = said[wrapper]
    match said:
        case {"status": "Rejected", "consistency": {"explanation": str(reason)}}:
            return reason
        case {"status": "Rejected"} | {"success": False}:
            return msgspec.json.encode(said).decode()
    return None


def _new_page(proposal: Proposal, agent: str) -> dict[str, Any]:
    """The host's `PatchProposal` that adds one page to its corpus."""
    # The title becomes the name of a file there.
    title = " ".join(re.sub(r'[\x00-\x1f/\\:*?"<>|]', " ", proposal.term).split()).lstrip(". ")
    iri = "urn:ngm:class:" + "-".join(re.findall("[a-z0-9]+", title.lower()))
    page = [
        "---",
        "type: Class",
        f"title: {msgspec.json.encode(title).decode()}",
        "public: false",
        f"resource: {iri}",
        "status: draft",
        "---",
        *proposal.definition.splitlines(),
    ]
    added = "".join(f"+{line}\n" for line in page)
    diff = f"--- /dev/null\n+++ b/{title}\n@@ -0,0 +1,{len(page)} @@\n{added}"
    hypothesis = f"{title} belongs in the shared ontology, in the domain {proposal.domain}."
    hashed = "".join(f"{part}\n" for part in ("content", iri, title, hypothesis, diff))
    digest = sha256(f"{hashed}kind:create\n".encode()).hexdigest()
    return {
        "level": "content",
        "kind": "create",
        "iri": iri,
        "page": title,
        "pages": [title],
        "hypothesis": hypothesis,
        "diff": diff,
        "digest": f"sha256:{digest}",
        "blockers": [],
        "proposer": did(agent),
        "generation": "unknown",  # The box has no copy of the corpus.
    }


async def _publish(session: Session, request: dict[str, Any], agent: str) -> tuple[bool, str]:
    from agentbox.relay.client import RelayClient

    core, url, patch = session.core, request["relay"], request["body"]
    linked = core.settings.host.forum_relay
    if linked is None or url != relay_url(linked):
        return False, f"It was approved for {url}, which is no longer host.forum_relay."
    if core.agent_name(agent) is None:
        return False, "The agent that proposed it has been removed."
    stale_after = utc(time.time() + STALE_AFTER_SECONDS)
    tags = [
        ["d", patch["digest"].removeprefix("sha256:")],
        ["context_url", patch["iri"]],
        ["level", patch["level"]],
        ["panel", "ontology-governance"],
        ["generation", patch["generation"]],
        ["tp-verifiability", "inspectable"],
        ["tp-reversibility", "reversible"],
        ["tp-stakes", "bounded"],
    ]
    content = msgspec.json.encode(patch | {"stale_after": stale_after}).decode()
    signer = core.signers.of(agent)
    event = sign(signer, acsp.REQUEST, content, tags)
    async with RelayClient(url, [signer], private=True) as link:
        (answer,) = await link.publish([event])
    if answer.accepted:
        return True, f"The forum took it as event {event.id}, for its members to decide."
    refusal = f"The forum refused it ({answer.reason})."
    if answer.reason.startswith(_PASSING_REFUSALS):
        raise Unavailable(refusal)
    return False, f"{refusal} `agentbox agent provision` registers an agent there."
