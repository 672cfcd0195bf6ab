"""An agent's tools for its own triggers. The operator's MCP client may use them too."""

import time
from dataclasses import dataclass
from functools import partial

from agentbox.api import triggers as api
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, Forbidden, NotFound
from agentbox.nostr.nip19 import npub
from agentbox.storage.database import Transaction
from agentbox.triggers import making, store, wording
from agentbox.triggers.meaning import parse_when
from agentbox.triggers.operations import UNKNOWN, TriggerOperations
from agentbox.triggers.schedule import Once, Timetable
from agentbox.triggers.store import Trigger

MAX_OWN_TRIGGERS = 100
"""That an agent has made for one party."""
PAGE = 30


@dataclass
class TriggerTools(Part):
    core: Core
    operations: TriggerOperations

    @api.Remind.handler
    async def _remind(self, caller: str, order: api.Remind) -> api.OwnTrigger:
        return await self._add_own(caller, order.when, order.text, plain=True)

    @api.AddOwnTrigger.handler
    async def _schedule(self, caller: str, order: api.AddOwnTrigger) -> api.OwnTrigger:
        return await self._add_own(caller, order.when, order.text, plain=False)

    async def _add_own(self, caller: str, when: str, text: str, *, plain: bool) -> api.OwnTrigger:
        core = self.core
        schedule = parse_when(when, core.time_zone, time.time())
        if caller == core.operator:
            own = making.by_person(core, caller, core.default_agent(), text, schedule, plain=plain)
            return _in_short(
                await core.db.write(partial(self.operations.add, actor=caller, trigger=own))
            )
        trigger = making.by_agent(core, caller, text, schedule, plain=plain)

        def add(tx: Transaction) -> api.TriggerInfo:
            if store.count_made_by_agent(tx, caller, trigger.party) >= MAX_OWN_TRIGGERS:
                raise Conflict(f"You have {MAX_OWN_TRIGGERS} triggers. Remove one first.")
            info = self.operations.add(tx, caller, trigger)
            whose = "" if trigger.party == core.operator else f" for {npub(trigger.party)}"
            news = f"was set by {info.agent}{whose}, to run {info.timing}. {info.note}"
            self.operations.runs.tell(
                tx, trigger, f"{news.strip()} To remove it, send /triggers remove {info.id}"
            )
            return info

        return _in_short(await core.db.write(add))

    @api.ListOwnTriggers.handler
    async def _list_own(self, caller: str, asked: api.ListOwnTriggers) -> api.OwnTriggers:
        core = self.core
        agent, party = None if caller == core.operator else caller, making.party_of_turn(core)
        found = store.page(
            core.db.reader, agent=agent, party=party, after=asked.after, limit=PAGE + 1
        )
        shown = [_in_short(self.operations.info(trigger)) for trigger in found[:PAGE]]
        return api.OwnTriggers(shown, shown[-1].id if found[PAGE:] else None)

    @api.RemoveOwnTrigger.handler
    async def _remove_own(self, caller: str, order: api.RemoveOwnTrigger) -> api.OwnTrigger:
        """A run goes on, since it may be the one that asks, and its answer is still wanted."""
        party = making.party_of_turn(self.core)

        def remove(tx: Transaction, trigger: Trigger) -> None:
            if caller != self.core.operator:
                if (trigger.agent, trigger.party) != (caller, party):
                    raise NotFound(UNKNOWN)
                if not trigger.by_agent:
                    raise Forbidden(
                        "The operator made that trigger, so only they can remove it. "
                        f"Tell them to send /triggers remove {trigger.id}"
                    )
                self.operations.runs.tell(
                    tx, trigger, f"was removed by {self.core.agent_name(caller)}."
                )
            if trigger.running:
                trigger.cause, trigger.times = Once(time.time()), Timetable()
                self.operations.runs.save(tx, trigger)
            else:
                self.operations.runs.remove(tx, trigger)

        removed = await self.operations.change(caller, "unschedule", order.id, remove)
        return api.OwnTrigger(removed.id, wording.brief(removed.text), "no more")


def _in_short(info: api.TriggerInfo) -> api.OwnTrigger:
    """Without a webhook's secrets, and without answers, which may hold a stranger's words."""
    is_stopped = info.state in ("paused", "ended")
    runs = f"not while it is {info.state}" if is_stopped else info.timing
    note = "" if is_stopped else info.note
    return api.OwnTrigger(info.id, wording.brief(info.text), runs, note)
