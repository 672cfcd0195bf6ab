"""/remind and /triggers."""

import re
import time
from dataclasses import dataclass

from agentbox.agents.turns.request import TurnRequest
from agentbox.api import triggers as api
from agentbox.core.core import Core
from agentbox.errors import Invalid
from agentbox.storage.database import Transaction
from agentbox.triggers import making, meaning, phrases, wording
from agentbox.triggers.operations import TriggerOperations

LISTED = 30
DELAYED_SECONDS = 300
"""A message that took longer to arrive means "in 20m" from when it was written."""
_ORDERS = {
    "run": (api.RunTrigger, "runs now"),
    "pause": (api.PauseTrigger, "is paused"),
    "resume": (api.ResumeTrigger, "is resumed"),
    "keep": (api.KeepTrigger, "is kept"),
    "remove": (api.RemoveTrigger, "is removed"),
}
_OTHER_WORDS = {"delete": "remove", "cancel": "remove", "rm": "remove"}
_USAGE = "Send /triggers run, pause, resume, keep or remove, with a trigger's number."


@dataclass
class TriggerCommands:
    core: Core
    operations: TriggerOperations

    async def remind(self, request: TurnRequest, argument: str) -> str:
        core = self.core
        if core.jobs.has_acted(request):
            return f"The box restarted as I set that.\n{await self._list(request)}"
        pieces, text = phrases.within(argument)
        if not (pieces and text):
            raise Invalid(
                "Say when and what, as in: /remind 17:00 call mum\n"
                f"The time can be like {meaning.EXAMPLES}."
            )
        now = time.time()
        if now - request.written_at > DELAYED_SECONDS:
            now = request.written_at
        schedule = meaning.schedule_of(pieces, core.time_zone, now)
        trigger = making.by_person(core, request.sender, request.agent, text, schedule, plain=True)

        def add(tx: Transaction) -> api.TriggerInfo:
            core.jobs.mark_acted(tx, request)
            return self.operations.add(tx, request.sender, trigger)

        info = await core.db.write(add)
        return (
            f"I will remind you {info.timing}: {wording.brief(text)}\n"
            f"To cancel, send /triggers remove {info.id}"
        )

    async def triggers(self, request: TurnRequest, argument: str) -> str:
        if argument.lower() in ("", "list"):
            return await self._list(request)
        found = re.fullmatch(r"([a-z]+)\s+#?([0-9]{1,15})\.?", argument.lower())
        verb = _OTHER_WORDS.get(found[1], found[1]) if found else ""
        if found and verb == "after":
            return await self._list(request, int(found[2]))
        if not found or verb not in _ORDERS:
            raise Invalid(_USAGE)
        kind, outcome = _ORDERS[verb]
        info = await self.core.operations.call(request.sender, kind(int(found[2])))
        done = f'Trigger {info.id} ("{wording.brief(info.text)}") {outcome}.'
        if verb in ("resume", "keep"):
            return f"{done} It runs {info.timing}. {info.note}".strip()
        return done

    async def _list(self, request: TurnRequest, after: int = 0) -> str:
        order = api.ListTriggers(after=after, limit=LISTED + 1)
        found = await self.core.operations.call(request.sender, order)
        if not found:
            return "There are no triggers. Set one with: /remind tomorrow 9am call mum"
        more = [f"For the rest, send /triggers after {found[-2].id}"] if found[LISTED:] else []
        return "\n\n".join([*map(self._described, found[:LISTED]), *more, _USAGE])

    def _described(self, info: api.TriggerInfo) -> str:
        who = "reminder" if info.plain else info.agent
        state = "" if info.state == "waiting" else f", {info.state}"
        lines = [f"{info.id} ({who}{state}): {wording.brief(info.text)}"]
        lines.append(f"Runs {info.timing}.")
        if last := info.last_run:
            lines.append(f"Last run: {info.last}, {last.outcome}.")
        return "\n".join(filter(None, [*lines, info.note]))
