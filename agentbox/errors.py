"""Failures that a user can act on. Each message gives the cause and the cure.

Every interface shows them the same way: HTTP as a status and `{"error": code, "message": text}`,
the Python client as the same class, and the command line as one message with no traceback.
"""

from typing import ClassVar


class AgentboxError(Exception):
    status: ClassVar[int] = 500
    code: ClassVar[str] = "error"


class Invalid(AgentboxError, ValueError):
    status, code = 400, "invalid"


class Unauthorized(AgentboxError):
    """The caller has not shown who they are."""

    status, code = 401, "unauthorized"


class Forbidden(AgentboxError):
    """The caller is known, and lacks the right."""

    status, code = 403, "forbidden"


class Denied(Forbidden):
    """A request for approval was answered with no."""


class NotFound(AgentboxError):
    status, code = 404, "not-found"


class Conflict(AgentboxError):
    status, code = 409, "conflict"


class PreconditionFailed(AgentboxError):
    status, code = 412, "precondition-failed"


class TooLarge(AgentboxError):
    status, code = 413, "too-large"


class UnsupportedMediaType(AgentboxError):
    status, code = 415, "unsupported-media-type"


class Unprocessable(AgentboxError):
    status, code = 422, "unprocessable"


class RateLimited(AgentboxError):
    status, code = 429, "rate-limited"


class Damaged(AgentboxError):
    """What the box stored is missing or altered. Trying again will not help."""

    status, code = 500, "damaged"


class Unavailable(AgentboxError):
    """Something that the box depends on is down or absent. Trying later may work."""

    status, code = 503, "unavailable"


class StorageFull(AgentboxError):
    status, code = 507, "storage-full"


PASSING = (RateLimited, StorageFull, Unavailable)
"""The failures that are worth another try."""


def error_for(status: int, message: str) -> AgentboxError:
    """The error that an HTTP status stands for."""
    kinds = {kind.status: kind for kind in AgentboxError.__subclasses__()}
    return kinds.get(status, AgentboxError)(message)
