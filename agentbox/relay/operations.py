"""Events in and out by the management API: query, export, import and sync."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from agentbox.api import relay as api
from agentbox.core.core import Part
from agentbox.errors import AgentboxError, Conflict, Invalid, TooLarge
from agentbox.nostr import kinds
from agentbox.nostr.event import Event, decode, encode
from agentbox.nostr.filter import Filter
from agentbox.relay import limits, write_policy
from agentbox.relay.connection.reasons import Answer, answer_for
from agentbox.relay.connection.req import parse_filters
from agentbox.relay.hub import RELAY_URN, Hub
from agentbox.relay.read_policy import EVERYTHING, Viewer
from agentbox.relay.store.queries import seq_of

if TYPE_CHECKING:
    from agentbox.relay.client import RelayClient

_PAGE_EVENTS, _PAGE_BYTES = 5000, 4 * 1024 * 1024
_EVENTS_PER_TURN = 32
_IDS_PER_REQUEST = 200
_REASONS_KEPT = 100


class Transfer(Part):
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    @api.QueryEvents.handler
    async def _query(self, caller: str, wanted: api.QueryEvents) -> api.Events:
        hub = self._hub
        filters = parse_filters([encode(wanted.filter)])
        hits = await hub.queries.find(filters, hub.viewer_of(caller))
        seqs = list(map(seq_of, hits))
        if wanted.after:
            if wanted.after not in seqs:
                raise Conflict("The results changed between two pages. Run the query again.")
            del seqs[: seqs.index(wanted.after) + 1]
        return await self._page(seqs, more=False)

    @api.ExportEvents.handler
    async def _export(self, _: str, wanted: api.ExportEvents) -> api.Events:
        (filter,) = parse_filters([encode(wanted.filter)])
        if filter.limit is not None:
            raise Invalid("An export takes no limit. Use since and until, or `relay query`.")
        seqs = await self._hub.queries.arrivals(filter, EVERYTHING, wanted.after, _PAGE_EVENTS)
        return await self._page(seqs, more=len(seqs) == _PAGE_EVENTS)

    async def _page(self, seqs: list[int], *, more: bool) -> api.Events:
        text = bytearray()
        done = 0
        for done, bodies in self._hub.queries.pages(seqs):  # noqa: B007
            text += b"\n".join([*bodies, b""])
            if len(text) > _PAGE_BYTES:
                break
            await asyncio.sleep(0)
        return api.Events(text.decode(), seqs[done - 1] if more or done < len(seqs) else None)

    @api.ImportEvents.handler
    async def _import(self, caller: str, batch: api.ImportEvents) -> api.Tally:
        tally = api.Tally()
        lines = enumerate(batch.lines.split("\n"), batch.first_line)
        await self._take(
            ((f"line {n}", _parse_line(line)) for n, line in lines),
            tally,
            write_policy.IMPORT_RULES,
        )
        await self._record(caller, "import", tally.stored)
        return tally

    async def _take(
        self,
        items: Iterable[tuple[str, Event | AgentboxError | None]],
        tally: api.Tally,
        rules: Sequence[write_policy.Rule],
    ) -> None:
        """Each item is a label for reports, and an event, the reason for its absence, or a gap."""
        hub = self._hub
        pending = []
        for turn, (label, item) in enumerate(items, 1):
            if isinstance(item, Event):
                if item.kind in kinds.EPHEMERAL:
                    item = Invalid("ephemeral events are not stored")
                elif refusal := write_policy.first_refusal(rules, item, hub.context):
                    item = refusal
                else:
                    pending.append((label, hub.accepted(item)))
            if isinstance(item, AgentboxError):
                _count(tally, label, answer_for(item))
            if turn % _EVENTS_PER_TURN == 0:
                await asyncio.sleep(0)
        for label, result in pending:
            if isinstance(outcome := await result, AgentboxError):
                raise outcome
            _count(tally, label, outcome.value)

    @api.SyncRelay.handler
    async def _sync(self, caller: str, wanted: api.SyncRelay) -> api.Synced:
        from agentbox.relay.client import RelayClient

        hub = self._hub
        synced = api.Synced(api.Tally(), api.Tally())
        (filter,) = parse_filters([encode(wanted.filter)])
        # Reconciling shows ids to the other side, so it covers only what any reader may see.
        records = await hub.queries.records(filter, Viewer(), limits.MEMBER.sync_records)
        async with RelayClient(wanted.url, [hub.core.signers.operator], private=True) as link:
            have, need = await link.reconcile(wanted.filter, records)
            for ids in _batches(need if wanted.direction != "up" else []):
                events = [e for e in await link.fetch_ids(ids) if filter.matches(e)]
                await self._take(((e.id, e) for e in events), synced.down, write_policy.SYNC_RULES)
                for id in set(ids).difference(event.id for event in events):
                    synced.down.reject("error: listed by the other relay, but not sent intact", id)
            for ids in _batches(have if wanted.direction != "down" else []):
                await self._upload(link, ids, synced.up)
        await self._record(caller, "sync", synced.down.stored + synced.up.stored)
        return synced

    async def _upload(self, link: "RelayClient", ids: list[str], tally: api.Tally) -> None:
        queries = self._hub.queries
        hits = await queries.find([Filter(ids=frozenset(ids))], Viewer())
        for _, bodies in queries.pages(list(map(seq_of, hits))):
            events = []
            for event in map(decode, bodies):
                if write_policy.PROTECTED in event.tags:
                    tally.reject("restricted: a protected event stays on this relay", event.id)
                else:
                    events.append(event)
            for event, answer in zip(events, await link.publish(events), strict=True):
                _count(tally, event.id, answer)

    async def _record(self, caller: str, verb: str, events: int) -> None:
        core = self._hub.core
        if events:
            await core.db.write(
                lambda tx: core.activity.record(tx, caller, verb, RELAY_URN, events=events)
            )


def _parse_line(line: str) -> Event | AgentboxError | None:
    if not (text := line.strip().lstrip("\ufeff").encode()):
        return None
    if len(text) > limits.MESSAGE_BYTES:
        return TooLarge(f"an event may have {limits.MESSAGE_BYTES} bytes")
    try:
        return decode(text)
    except Invalid as error:
        # Without the position, so that lines with one fault are counted together.
        return Invalid(re.sub(r" \(byte \d+\)|\[\d+\]", "", str(error))[:200])


def _count(tally: api.Tally, label: str, answer: Answer) -> None:
    if not answer.accepted:
        known = answer.reason in tally.rejected or len(tally.rejected) < _REASONS_KEPT
        tally.reject(answer.reason if known else "other reasons", label)
    elif answer.reason.startswith("duplicate:"):
        tally.duplicates += 1
    else:
        tally.stored += 1


def _batches(ids: list[str]) -> Iterable[list[str]]:
    return (ids[at : at + _IDS_PER_REQUEST] for at in range(0, len(ids), _IDS_PER_REQUEST))
