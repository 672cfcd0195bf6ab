"""The privacy filter on what agents write to the slots. What users store is left as it is."""

import logging
from collections.abc import Iterable
from typing import Any

import msgspec

from agentbox.config.adapters import Slot
from agentbox.core.core import Core
from agentbox.core.slots.errors import AdapterWriteRejected
from agentbox.errors import AgentboxError, Unavailable, Unprocessable

REDACT_SECONDS = 5

log = logging.getLogger(__name__)


class Redaction(msgspec.Struct):
    text: str


class WriteFilter:
    def __init__(self, core: Core) -> None:
        self._core, self._settings = core, core.settings.privacy_filter

    def check(self, caller: str | None, parts: Iterable[object], what: str) -> None:
        if self._is_agent(caller):
            self._core.privacy.check(b" ".join(map(_as_bytes, parts)), what)

    async def redact(self, caller: str | None, slot: Slot, content: Any, what: str) -> Any:
        """The content as the redaction service gives it back, if there is one."""
        if not ((url := self._settings.url) and self._is_agent(caller)):
            return content
        try:
            text = _as_bytes(content).decode()
        except UnicodeDecodeError:
            return content  # The service reads only text.
        try:
            redacted = await self._ask(url, text, slot)
        except (AgentboxError, msgspec.DecodeError) as error:
            if slot in self._settings.strict:
                raise AdapterWriteRejected(
                    f"The privacy filter refused {what}, because its service failed: {error}. "
                    "Start the service at privacy_filter.url, and try again."
                ) from None
            log.warning("%s was not redacted: %s", what, error)
            return content
        return content if redacted == text else _like(content, text, redacted, what)

    def _is_agent(self, caller: str | None) -> bool:
        return caller is not None and self._core.agent_name(caller) is not None

    async def _ask(self, url: str, text: str, slot: Slot) -> str:
        body = msgspec.json.encode({"text": text, "slot": slot})
        reply = await self._core.outbound.request(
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
