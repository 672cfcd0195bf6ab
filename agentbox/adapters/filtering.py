"""The privacy filter on what agents write to the slots. What users store is left as it is."""

import logging
from dataclasses import dataclass
from typing import Any

import msgspec

from agentbox.config.adapters import Slot
from agentbox.core.core import Core
from agentbox.core.slots.errors import AdapterWriteRejected
from agentbox.errors import AgentboxError, Unavailable, Unprocessable

REDACT_SECONDS = 5
_WHAT = {
    "beads": "this bead",
    "pods": "this write to the pod",
    "memory": "this memory",
    "events": "this event",
}

log = logging.getLogger(__name__)


class Redaction(msgspec.Struct):
    text: str


@dataclass
class WriteFilter:
    core: Core

    async def apply(
        self, slot: Slot, args: tuple[Any, ...], named: dict[str, Any], content_at: int
    ) -> tuple[Any, ...]:
        """A write's arguments with the content redacted. The first of them is the caller."""
        caller, *rest = args
        if caller is None or self.core.agent_name(caller) is None:
            return args
        self.core.privacy.check(b" ".join(map(_as_bytes, [*rest, *named.values()])), _WHAT[slot])
        content = await self._redact(slot, args[content_at])
        return (*args[:content_at], content, *args[content_at + 1 :])

    async def _redact(self, slot: Slot, content: Any) -> Any:
        """The content as the redaction service gives it back, if there is one."""
        settings = self.core.settings.privacy_filter
        what = _WHAT[slot]
        if not settings.url:
            return content
        try:
            text = _as_bytes(content).decode()
        except UnicodeDecodeError:
            return content  # The service reads only text.
        try:
            redacted = await self._ask(settings.url, text, slot)
        except (AgentboxError, msgspec.DecodeError) as error:
            if slot in settings.strict:
                raise AdapterWriteRejected(
                    f"The privacy filter refused {what}, because its service failed: {error}. "
                    "Start the service at privacy_filter.url, and try again."
                ) from None
            log.warning("%s was not redacted: %s", what, error)
            return content
        return content if redacted == text else _like(content, text, redacted, what)

    async def _ask(self, url: str, text: str, slot: Slot) -> str:
        body = msgspec.json.encode({"text": text, "slot": slot})
        reply = await self.core.outbound.request(
            "POST",
            f"{url}/redact",
            headers={"Content-Type": "application/json"},
            body=body,
            trusted=[url],
            max_bytes=(1 << 20) + 8 * len(body),
            seconds=REDACT_SECONDS,
        )
        if reply.status != 200:
            raise Unavailable(f"it answered HTTP {reply.status}")
        return msgspec.json.decode(reply.body, type=Redaction).text


def _as_bytes(content: object) -> bytes:
    if isinstance(content, bytes):
        return content
    return content.encode() if isinstance(content, str) else msgspec.json.encode(content)


def _like(content: Any, text: str, redacted: str, what: str) -> Any:
    """Redacted text in the content's own form. JSON must still be JSON."""
    if isinstance(content, str):
        return redacted
    if _is_json(text) and not _is_json(redacted):
        raise Unprocessable(
            f"The privacy filter refused {what}, because masking would break its JSON. "
            "Leave the private data out, and try again."
        )
    return redacted.encode() if isinstance(content, bytes) else msgspec.json.decode(redacted)


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
