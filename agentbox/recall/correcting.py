"""Reading one thing that an agent remembers in full, and putting it right."""

from dataclasses import dataclass

from agentbox.agents.conversations import records
from agentbox.api import memory as api
from agentbox.api.corrections import CorrectRemembered, ReadRemembered
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory, check_size
from agentbox.core.slots.pods import Document, Pods
from agentbox.errors import Forbidden, NotFound, TooLarge, Unprocessable


@dataclass
class Corrections(Part):
    core: Core
    pods: Pods
    memory: Memory

    @ReadRemembered.handler
    async def _read(self, caller: str, wanted: ReadRemembered) -> api.Remembered:
        if entry := await self._entry(wanted):
            return _memory(entry, entry.value)
        note = await self._note(caller, wanted.key)
        return api.Remembered(wanted.key, note.body.decode(), "note")

    @CorrectRemembered.handler
    async def _correct(self, caller: str, order: CorrectRemembered) -> api.Remembered:
        core = self.core
        check_size(order.value)
        if entry := await self._entry(order):
            if entry.namespace.startswith(api.RESERVED):
                raise Forbidden(f"The box writes the namespaces {api.RESERVED}* itself.")
            owner = self._owner(order)
            stored = await self.memory.store(owner, entry.namespace, entry.key, order.value)
            # The slot logs the store as its owner's, so the log needs to say who did it.
            await core.db.write(lambda tx: core.activity.record(tx, caller, "correct", stored.urn))
            return _memory(stored, order.value)
        note = await self._note(caller, order.key)
        if not isinstance(order.value, str):
            raise Unprocessable("A note is text. Give its new text as a string.")
        body = order.value.encode()
        await self.pods.write(
            caller, core.operator, order.key, body, note.content_type, if_match=note.etag
        )
        return api.Remembered(order.key, order.value, "note")

    def _owner(self, order: ReadRemembered | CorrectRemembered) -> str:
        return self.core.agent_key(order.agent) if order.agent else self.core.default_agent()

    async def _entry(self, order: ReadRemembered | CorrectRemembered) -> api.Entry | None:
        if self.core.settings.adapters.memory == "off":
            return None
        namespace = order.namespace or api.DEFAULT_NAMESPACE
        return await self.memory.retrieve(self._owner(order), namespace, order.key)

    async def _note(self, caller: str, path: str) -> Document:
        if not path.startswith(records.NOTES):
            raise NotFound(f"No memory or note has the key {path!r:.200}. It may be deleted.")
        note = await self.pods.read(caller, self.core.operator, path)
        if len(note.body) > api.MAX_VALUE_BYTES:
            raise TooLarge(f"{path} is over {api.MAX_VALUE_BYTES >> 10} KiB. Open it in the pod.")
        try:
            note.body.decode()
        except UnicodeDecodeError:
            raise Unprocessable(f"{path} is not UTF-8 text. Open it in the pod.") from None
        return note


def _memory(stored: api.Stored, value: object) -> api.Remembered:
    return api.Remembered(stored.key, value, "memory", stored.stored_at, None, stored.namespace)
