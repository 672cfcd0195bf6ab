"""What has happened lately: the activity log in plain sentences, without its bookkeeping."""

import asyncio
import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import unquote

import msgspec
from apsw import Connection

from agentbox.api import attention as api
from agentbox.console.devices import stored_name
from agentbox.core.core import Core, Part
from agentbox.governance import store
from agentbox.governance.reach import reach
from agentbox.identity.did import PREFIX
from agentbox.identity.rights import Grant, Role
from agentbox.pod import paths
from agentbox.times import unix_time
from agentbox.words import Wanted
from agentbox.work.model import describe
from agentbox.work.names import Names
from agentbox.work.store import queries, task_index

MAX_ENTRIES_READ = 50_000
"""Of the log as it was when the box was first asked. All later ones are read."""

_PLAIN = {
    "add-skill": ("agent", "{who} added the skill {name}."),
    "remove-skill": ("agent", "{who} removed the skill {name}."),
    "use-rule": ("approval", "{who} acted under a standing rule."),
    "fire": ("agent", "Trigger {trigger} of {who} fired."),
    "schedule": ("agent", "{who} set trigger {trigger} for {whom}."),
    "unschedule": ("agent", "{who} removed trigger {trigger}."),
    "store": ("agent", "{who} stored a memory."),
    "distil": ("agent", "{who} learnt a lesson from its code."),
    "fetch": ("agent", "{who} read a page at {target}."),
    "search": ("agent", "{who} searched the web."),
    "enrol": ("box", "{who} added the peer {alias}."),
    "send": ("box", "{who} sent a message to {whom}."),
    "sale": ("money", "{who} bought something for {amount_sats} sats."),
    "deposit": ("money", "{who} deposited {amount_sats} sats."),
    "credit": ("money", "{who} credited {whom} with {amount_sats} sats."),
}
_GRANTS = {
    "agent": ("added the agent {whom}", "removed the agent {whom}"),
    "device": ("paired {whom}", "unpaired {whom}"),
    "member": ("made {whom} a member", "ended the membership of {whom}"),
    "paused": ("paused {whom}", "resumed {whom}"),
    "banned": ("banned {whom}", "lifted the ban on {whom}"),
    "rule": ("let {whom} {reach} without asking", "ended the rule that let {whom} {reach}"),
}
_ANSWERS = {
    "message": ("answered {whom}", "did not finish an answer to {whom}"),
    "command": ("answered {whom}", "could not carry out a command from {whom}"),
    "trigger": ("finished a trigger's run", "did not finish a trigger's run"),
}
_APPROVALS = {
    "pending": "{who} asked for approval: {title}",
    "approved": "{who} approved: {title}",
    "rejected": "{who} denied: {title}",
    "expired": "Nobody answered in time: {title}",
    "withdrawn": "{who} withdrew the request: {title}",
}
_KEY = re.compile("[0-9a-f]{64}")
_ARTIFACT = re.compile(r" \[\w+ [0-9a-f]{12}\]")
_TASK_RECORDS = ("task", "assignment", "result", "verification", "decision")


def _among(names: Iterable[str]) -> str:
    return "({})".format(", ".join(f"'{name}'" for name in names))


_NEWS = f"""
SELECT seq FROM (
    SELECT seq, CAST(entry AS TEXT) AS e FROM activity WHERE seq > :after AND seq <= :last
)
WHERE CASE e ->> '$.payload.action_verb'
    -- A turn on a task is in no chat, and the task's own records tell how it went.
    WHEN 'answer' THEN e ->> '$.payload.to' IS NOT 'task'
    WHEN 'approval' THEN e ->> '$.payload.status' IN {_among(_APPROVALS)}
    WHEN 'admit' THEN e ->> '$.payload.record' IN {_among(_TASK_RECORDS)}
    WHEN 'grant' THEN e ->> '$.payload.role' IN {_among(_GRANTS)}
    WHEN 'revoke' THEN e ->> '$.payload.role' IN {_among(_GRANTS)}
    WHEN 'search' THEN e ->> '$.payload.object_urn' GLOB 'http*'
    WHEN 'write' THEN e ->> '$.payload.object_urn' GLOB :pod || '/*' AND NOT (
        e ->> '$.payload.object_urn' GLOB :pod || '/sessions/*'
        OR e ->> '$.payload.object_urn' GLOB :pod || '/events/*'
        OR e ->> '$.payload.object_urn' GLOB :pod || '/work/*')
    WHEN 'delete' THEN e ->> '$.payload.object_urn' GLOB :pod || '/*'
    ELSE e ->> '$.payload.action_verb' IN {_among(_PLAIN)}
        OR e ->> '$.payload.action_verb' GLOB 'pay-*'
        AND e ->> '$.payload.payment' != 'pending-approval'
END
"""


def _of_a_file(who: str, verb: str, path: str) -> tuple[str, str]:
    """The subject and the sentence."""
    if paths.is_acl(path):
        shared = paths.subject(path)
        return shared, f"{who} changed who may use {unquote(shared)}."
    if verb == "delete":
        return "", f"{who} deleted {unquote(path)}."
    return path, f"{who} saved {unquote(path)}."


class _Blank(dict[str, Any]):
    """A peer or a program can put an entry with a known verb in the log, and leave fields out."""

    def __missing__(self, name: str) -> str:
        return "?"


@dataclass
class Lately(Part):
    core: Core
    names: Names
    _news: list[int] = field(default_factory=list)
    _read: range | None = None
    _reading: asyncio.Lock = field(default_factory=asyncio.Lock)

    @api.ListHappenings.handler
    async def _list(self, _: str, asked: api.ListHappenings) -> api.Happenings:
        db, read = self.core.db.reader, await self._catch_up()
        seqs = list(self._news)
        if asked.query:
            wanted, all_seqs, seqs = Wanted(asked.query), seqs, []
            for count, seq in enumerate(all_seqs):
                if (one := self._happening(db, seq)) and wanted.is_in(one.text):
                    seqs.append(seq)
                if count % 100 == 0:
                    await asyncio.sleep(0)
        end = len(seqs) if asked.before is None else bisect_left(seqs, asked.before)
        start = max(0, end - asked.limit)
        happenings = [one for seq in seqs[start:end][::-1] if (one := self._happening(db, seq))]
        following = seqs[start] if start else None
        return api.Happenings(happenings, len(seqs), following, is_cut=read.start > 0)

    async def _catch_up(self) -> range:
        async with self._reading:
            end = self.core.activity.last_seq() + 1
            read = self._read or range(start := max(0, end - MAX_ENTRIES_READ), start)
            span = {"after": read.stop - 1, "last": end - 1, "pod": f"/pods/{self.core.operator}"}
            self._news += [seq for (seq,) in await self.core.db.query(_NEWS, span)]
            del self._news[: bisect_left(self._news, self.core.activity.first_seq())]
            self._read = range(read.start, end)
            return self._read

    def _happening(self, db: Connection, seq: int) -> api.Happening | None:
        """`None` if it has just been pruned."""
        if (entry := db.execute("SELECT entry FROM activity WHERE seq = ?", (seq,)).get) is None:
            return None
        said = _Blank(msgspec.json.decode(entry)["payload"])
        said["target"] = target = said["object_urn"]
        said["who"] = self._name(said["subject_did"] or said.get("webid") or "Someone")
        said["whom"] = self._name(target)
        topic, subject, text = self._words(db, said)
        text = f"Y{text[1:]}" if text.startswith(("you ", "your ")) else text
        at = int(unix_time(said["ended_at"]))
        return api.Happening(seq, at, text, topic, subject, failed=said["outcome"] == "error")

    def _words(self, db: Connection, said: _Blank) -> tuple[str, str, str]:
        """The topic, the subject and the sentence."""
        verb, who, target = said["action_verb"], said["who"], said["target"]
        if verb in _PLAIN:
            topic, sentence = _PLAIN[verb]
            return topic, who if who in self.core.agents() else "", sentence.format_map(said)
        if verb == "answer":
            deed = _ANSWERS.get(said["to"], _ANSWERS["message"])[said["outcome"] != "ok"]
            return "chat", who, f"{who} {deed.format_map(said)}."
        if verb == "approval":
            asked = store.find(db, target.rpartition(":")[2])
            said["title"] = asked.title if asked else "a request"
            return "approval", "", _APPROVALS[said["status"]].format_map(said)
        if verb in ("grant", "revoke"):
            said["reach"] = reach(said["scope"])
            deed = _GRANTS[said["role"]][verb == "revoke"].format_map(said)
            return "box", "", f"{who} {deed}."
        if verb in ("write", "delete"):
            return "pod", *_of_a_file(who, verb, "/" + target.split("/", 3)[3])
        if verb == "admit":
            return "task", said["task"] or "", self._of_a_task(db, target.rpartition(":")[2])
        said["origin"] = self._name(said["origin"] or "?")
        if said["outcome"] == "ok":
            return "money", "", "{who} paid {amount_sats} sats to {origin}.".format_map(said)
        unpaid = "A payment of {amount_sats} sats from {who} to {origin}: {payment}."
        return "money", "", unpaid.format_map(said)

    def _of_a_task(self, db: Connection, record_id: str) -> str:
        record = queries.record(db, record_id)
        if record is None or record.task is None or not queries.has_record(db, record.task):
            return "A task changed."
        title = task_index.summary(db, record.task).title
        if record.id == record.task:
            return f"{self._name(record.signer)} posted the task “{title}”."
        step = describe.step(record, partial(self.names.of, db))
        return f"“{title}”: {_ARTIFACT.sub('', step.text)}"

    def _name(self, who: str) -> str:
        key, core = who.removeprefix(PREFIX), self.core
        if key == core.operator:
            return "you"
        if grant := next((g for g in core.grants.of(key) if g.role in ("agent", "device")), None):
            return grant.scope or stored_name(core.db.reader, key) or grant.note or "your device"
        if chat_token := self._chat_token(key):
            return chat_token.note or "a chat token"
        return self.names.of(core.db.reader, key) if _KEY.fullmatch(key) else who

    def _chat_token(self, key: str) -> Grant | None:
        """Such a token has a key of its own, which means nothing to the operator."""
        held = {grant.role: grant for grant in self.core.grants.of(key)}
        return held.get(Role.TOKEN) if held.keys() == {Role.CALLER, Role.TOKEN} else None
