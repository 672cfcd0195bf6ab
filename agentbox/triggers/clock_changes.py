"""Planning anew when the clock is set back, or the operator's time zone changes.

A clock that leaps ahead needs nothing here: the queue starts what has become due.
"""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from apsw import Connection

from agentbox.background import BackgroundWork, retry
from agentbox.core.core import Core, Part
from agentbox.storage.database import Transaction
from agentbox.triggers import store
from agentbox.triggers.runs import Runs
from agentbox.triggers.schedule import Schedule, Timetable
from agentbox.triggers.store import Trigger


@dataclass
class ClockChanges(Part):
    core: Core
    runs: Runs
    set_back: asyncio.Event = field(default_factory=asyncio.Event)

    def background(self) -> Iterable[BackgroundWork]:
        return [self._follow()]

    async def settings_changed(self) -> None:
        if self._outdated(self.core.db.reader):
            await self.core.db.write(self._plan_anew)

    async def _follow(self) -> None:
        """At the start too, since either may have changed while the box was down."""
        db = self.core.db
        while True:
            if self._outdated(db.reader):
                await retry(lambda: db.write(self._plan_anew), "planning the triggers anew")
            await self.set_back.wait()
            self.set_back.clear()

    def _outdated(self, db: Connection) -> list[Trigger]:
        found = store.planned_after(db, time.time())
        if store.follows_a_zone(db):
            found += store.planned_outside(db, str(self.core.time_zone))
        return found

    def _plan_anew(self, tx: Transaction) -> None:
        for trigger in self._outdated(tx):
            if isinstance(trigger.cause, Schedule):
                self.runs.plan(trigger, keep_owed=True)
            else:
                trigger.times = Timetable()
            self.runs.save(tx, trigger)
