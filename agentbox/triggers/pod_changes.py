"""Changes in the operator's pod, for the triggers that watch a path.

They are read from the activity log, which says who made each, and still has them after a kill.
"""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from agentbox.agents.chat.loop_guard import MAX_HOPS
from agentbox.background import BackgroundWork, forever
from agentbox.core.activity import PAGE_ENTRIES, Entry
from agentbox.core.core import Core, Part
from agentbox.identity.did import did
from agentbox.pod import paths
from agentbox.storage.database import Transaction
from agentbox.triggers import store
from agentbox.triggers.runs import Runs
from agentbox.triggers.schedule import Timetable
from agentbox.triggers.store import PodPath, Trigger

QUIET_SECONDS, LONGEST_BURST_SECONDS = 2, 30
_GATHER_SECONDS = 0.2
_UNSAVED_ENTRIES = 1000
"""After a restart, up to so many entries that concern no trigger are read again."""
_TRANSCRIPTS = "/sessions/"
_COPIES = ("/events/", "/work/")
_VERBS = {"write": "written", "delete": "deleted"}


class Change(NamedTuple):
    seq: int
    verb: str
    path: str
    author: str | None
    """A DID."""


def concerns(trigger: Trigger, change: Change) -> bool:
    """Every chat writes a transcript, so those count only where they are asked for by name."""
    watched = trigger.cause
    assert isinstance(watched, PodPath)
    folder = paths.as_container(watched.path)
    return (
        change.seq > watched.since
        and change.author != did(trigger.agent)
        and (change.path == watched.path or change.path.startswith(folder))
        and (folder.startswith(_TRANSCRIPTS) or not change.path.startswith(_TRANSCRIPTS))
    )


@dataclass
class PodChanges(Part):
    core: Core
    runs: Runs
    added: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once a trigger for a path is stored. Without any, the log is not read."""

    def background(self) -> Iterable[BackgroundWork]:
        return [forever(self._follow)]

    async def _follow(self) -> None:
        db, log = self.core.db, self.core.activity
        read = saved = log.cursors("triggers").get("", -1)
        is_following = False
        while True:
            while not store.any_on_a_pod_path(db.reader):
                is_following = False
                await self.added.wait()
                self.added.clear()
            if not is_following:  # What came before the first trigger concerns none.
                watched = [trigger.cause for trigger in store.on_pod_paths(db.reader)]
                read = max(read, min(one.since for one in watched if isinstance(one, PodPath)))
                is_following = True
            if entries := log.page(PAGE_ENTRIES, read):
                read = entries[-1]["seq"]
                changes = [change for entry in entries if (change := self._change_in(entry))]
                triggers = store.on_pod_paths(db.reader) if changes else []
                is_news = any(concerns(t, change) for change in changes for t in triggers)
                if is_news or read > saved + _UNSAVED_ENTRIES:
                    await db.write(partial(self._note, changes=changes, through=read))
                    saved = read
            await log.beyond(read)
            await asyncio.sleep(0 if len(entries) == PAGE_ENTRIES else _GATHER_SECONDS)

    def _change_in(self, entry: Entry) -> Change | None:
        payload, root = entry["payload"], f"/pods/{self.core.operator}"
        verb, target = payload["action_verb"], payload["object_urn"]
        if verb not in _VERBS or not target.startswith(f"{root}/") or paths.is_auxiliary(target):
            return None
        return Change(entry["seq"], _VERBS[verb], target.removeprefix(root), payload["subject_did"])

    def _note(self, tx: Transaction, changes: list[Change], through: int) -> None:
        triggers = store.on_pod_paths(tx)
        hops = {change: self._hops(change, triggers) for change in changes}
        for trigger in triggers:
            if its_own := [change for change in changes if concerns(trigger, change)]:
                self._add(tx, trigger, its_own, min(hops[change] for change in its_own))
        self.core.activity.save_cursor(tx, "triggers", "", through)

    def _add(self, tx: Transaction, trigger: Trigger, changes: list[Change], hops: int) -> None:
        if not self.core.grants.stand(trigger.sources):
            self.runs.end(tx, trigger)
            return
        for change in changes:
            store.put_input(tx, trigger, change.path, f"{change.verb}: {change.path}")
        now = time.time()
        began = trigger.times.planned_at or now
        trigger.times = Timetable(min(now + QUIET_SECONDS, began + LONGEST_BURST_SECONDS), began)
        trigger.hops = hops
        if hops >= MAX_HOPS and not trigger.paused:
            why = f"Runs have set one another off with their writes {MAX_HOPS} times in a row."
            self.runs.pause(tx, trigger, why)
        else:
            self.runs.save(tx, trigger)

    def _hops(self, change: Change, triggers: list[Trigger]) -> int:
        """How many runs in a row led to a change. It is 0 unless it came from such a run."""
        # The box files a run's mail and its tasks' records under the operator's key.
        is_a_copy = change.author == did(self.core.operator) and change.path.startswith(_COPIES)
        return max(
            (
                trigger.hops + 1
                for trigger in triggers
                if (trigger.running or change.seq <= trigger.ended_seq)
                and (is_a_copy or did(trigger.agent) == change.author)
            ),
            default=0,
        )
