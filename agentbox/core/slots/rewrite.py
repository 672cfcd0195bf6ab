"""Changing a pod's document without losing what someone else writes meanwhile."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from agentbox.core.slots.pods import Document, Pods
from agentbox.errors import Conflict, NotFound, PreconditionFailed

T = TypeVar("T")
ATTEMPTS = 8


async def rewrite(
    pods: Pods,
    caller: str,
    owner: str,
    path: str,
    change: Callable[[Document | None], Awaitable[tuple[bytes, str, T]]],
) -> T:
    """`change` gets the document, if there is one, and gives the new body, its type and a result.

    It is called again if the document has changed by the time of the write.
    """
    for _ in range(ATTEMPTS):
        old = None
        with suppress(NotFound):
            old = await pods.read(caller, owner, path)
        body, content_type, result = await change(old)
        with suppress(PreconditionFailed):
            etag = old.etag if old else None
            await pods.write(
                caller, owner, path, body, content_type, if_match=etag, create_only=old is None
            )
            return result
    raise Conflict(f"Someone else keeps changing {path}, and nothing was written. Try again.")
