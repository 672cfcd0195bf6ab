"""Scoring a concept, and wording its proposal, with no I/O."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from agentbox.api.knowledge import DEFAULT_DOMAIN, Concept, Proposal
from agentbox.host import bc20
from agentbox.identity.did import did
from agentbox.identity.urn import Urn, content_address

PROPOSE_PATH = "/api/ontology-agent/propose"
_FILLERS = re.compile(
    "the|and|for|are|was|were|with|that|this|from|has|have|its|not|but|which|into|than|can|any"
)


def score(concept: Concept) -> float:
    words = set(re.findall(r"[^\W_]{3,}", concept.definition.lower()))
    merits = [
        (25, len(concept.term) >= 3),
        (35, len(concept.definition) >= 20),
        (20, sum(not _FILLERS.fullmatch(word) for word in words) >= 5),
        (10, concept.domain != DEFAULT_DOMAIN),
        (10, concept.physicality and concept.role),
    ]
    return sum(points for points, earned in merits if earned) / 100


def in_memory(key: str, value: Any) -> Concept:
    """The concept in a memory entry: an object with its fields, or text that defines its key."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = msgspec.json.decode(value, type=dict[str, Any])
    fields = value if isinstance(value, dict) else {"definition": value}

    def text(*names: str) -> str | None:
        given = (fields[name].strip() for name in names if isinstance(fields.get(name), str))
        return next(filter(None, given), None)

    return Concept(
        id=key,
        term=text("term", "preferred_term", "name", "title") or key.strip(),
        definition=text("definition", "description") or "",
        domain=text("domain") or DEFAULT_DOMAIN,
        physicality=text("physicality"),
        role=text("role"),
    )


def draft(concept: Concept, owner: str, agent: str) -> Proposal:
    """It has none of the concept's links, sources or authors, which may be personal."""
    term, definition, domain = concept.term, concept.definition, concept.domain
    named = msgspec.json.encode({"term": term, "definition": definition, "domain": domain})
    urn = str(Urn("thing", owner, f"proposal-{content_address(named)}"))
    foreign = bc20.to_host(urn)
    proposal: dict[str, Any] = {
        "action": "create",
        "preferred_term": term,
        "definition": definition,
        "owl_class": "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", term)),
        "physicality": concept.physicality or "abstract",
        "role": concept.role or "concept",
        "domain": domain,
        "is_subclass_of": [],
        "relationships": {},
        "alt_terms": concept.alt_terms,
        "owner_user_id": None,
    }
    context = {
        "agent_id": did(agent),
        "user_id": did(owner),
        "agent_type": "agentbox",
        "task_description": "Elevate a concept to the shared ontology",
        "session_id": foreign,
        "confidence": 0.8,
    }
    body = {"proposal": proposal, "agentContext": context}
    return Proposal(
        term=term,
        domain=domain,
        definition=definition,
        score=score(concept),
        proposal_urn=urn,
        target_urn=bc20.concept(domain, term),
        proposal_foreign_urn=foreign,
        propose_request={"method": "POST", "path": PROPOSE_PATH, "body": body},
    )
