"""Outcomes and failures as the machine-readable reasons of NIP-01."""

from enum import Enum
from typing import NamedTuple

from agentbox.errors import AgentboxError, Forbidden, Invalid, RateLimited, TooLarge, Unauthorized


class Blocked(Forbidden):
    """Refused for what it is or who signed it, whoever sends it."""


class Answer(NamedTuple):
    """The end of an OK message."""

    accepted: bool
    reason: str


class Outcome(Enum):
    """What became of an event that was offered to the store."""

    STORED = Answer(True, "")
    DUPLICATE = Answer(True, "duplicate: this event is already here")
    DELETED = Answer(False, "blocked: this event was deleted on request")
    SUPERSEDED = Answer(False, "duplicate: a newer version of this event is here")


_PREFIXES = (
    (Blocked, "blocked"),
    (Forbidden, "restricted"),
    (Unauthorized, "auth-required"),
    (RateLimited, "rate-limited"),
    (Invalid, "invalid"),
    (TooLarge, "invalid"),
)


def reason_for(error: AgentboxError) -> str:
    prefix = next((prefix for kind, prefix in _PREFIXES if isinstance(error, kind)), "error")
    return f"{prefix}: {error}"


def answer_for(result: Outcome | AgentboxError) -> Answer:
    return result._value_ if isinstance(result, Outcome) else Answer(False, reason_for(result))
