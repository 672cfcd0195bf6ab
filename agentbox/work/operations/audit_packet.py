"""The audit packet: a signed trace with its records and artifacts, one JSON object to a line.

Checking one needs no home and no network.
"""

import asyncio
import base64
import re
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from agentbox.api import work_records as wire
from agentbox.errors import AgentboxError, Unprocessable
from agentbox.nostr.event import Event
from agentbox.work.model import describe, records
from agentbox.work.model.records import Record, short
from agentbox.work.model.state import TaskState, fold

MEDIA_TYPE = "application/jsonl"
FORMAT = "agentbox-work/1"
MAX_LINE_BYTES = wire.MAX_ARTIFACT_BYTES * 4 // 3 + 1024
_NAME = re.compile(rb'(?<=")[0-9a-f]{64}|[0-9a-f]{64}(?=")')


class Header(Struct, forbid_unknown_fields=True):
    packet: str
    trace: str


class Line(Struct, forbid_unknown_fields=True, omit_defaults=True):
    record: Event | None = None
    artifact: str | None = None
    base64: str | None = None
    more: bool = False
    """The artifact goes on in the next line."""


def header_line(trace: str) -> bytes:
    return msgspec.json.encode(Header(FORMAT, trace)) + b"\n"


def record_line(record: Record[Any]) -> bytes:
    return msgspec.json.encode(Line(record=record.event)) + b"\n"


async def artifact_lines(digest: str, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Only a large snapshot takes more than one."""
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        while len(data) > wire.MAX_ARTIFACT_BYTES:
            part = bytes(data[: wire.MAX_ARTIFACT_BYTES])
            del data[: len(part)]
            yield await asyncio.to_thread(artifact_line, digest, part, more=True)
    yield await asyncio.to_thread(artifact_line, digest, bytes(data))


def artifact_line(digest: str, data: bytes, *, more: bool = False) -> bytes:
    line = Line(artifact=digest, base64=base64.b64encode(data).decode(), more=more)
    return msgspec.json.encode(line) + b"\n"


def files_of(cited: Iterable[Record[Any]], trace: wire.PublishedTrace) -> dict[str, Record[Any]]:
    """Each artifact that a packet must hold, and a record that names it."""
    traced = (record for record in cited if trace.with_artifacts and record.task in trace.tasks)
    return {artifact.sha256: record for record in traced for artifact in record.body.files()}


@dataclass
class Packet:
    trace: Record[wire.PublishedTrace]
    records: dict[str, Record[Any]]
    artifacts: dict[str, int]
    """Each one's size, by digest."""
    states: list[TaskState] = field(default_factory=list)

    def namer(self) -> describe.Namer:
        known = (r for r in self.records.values() if isinstance(r.body, wire.Participant))
        names = {participant.signer: describe.stranger(participant) for participant in known}
        return lambda key: names.get(key, short(key))


def audit(file: BinaryIO) -> Packet:
    """Check signatures, digests, links and policy. Raises with the first thing that is wrong."""
    packet = _read(file)
    _check_links(packet)
    _check_artifacts(packet)
    by_task = defaultdict(list)
    for record in packet.records.values():
        by_task[record.task].append(record)
    delegations = [r for r in by_task[None] if isinstance(r.body, wire.Delegation)]
    for task_id, claimed in packet.trace.body.tasks.items():
        task = packet.records.get(task_id)
        if task is None or not isinstance(task.body, wire.Task):
            raise Unprocessable(f"The task {task_id}, which the trace describes, is missing.")
        state = fold(task, [*by_task[task_id], *delegations])
        packet.states.append(state)
        _check_policy(state, claimed)
    return packet


def _lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES), b""), start=1):
        if text := line.removeprefix(b"\xef\xbb\xbf").strip():
            yield number, text


def _read(file: BinaryIO) -> Packet:
    lines = _lines(file)
    found = {}
    sizes = {}
    try:
        header = msgspec.json.decode(next(lines, (0, b""))[1], type=Header)
    except (ValueError, RecursionError):
        header = Header("", "")
    if header.packet != FORMAT:
        raise Unprocessable(
            f"Line 1 is not the header of an {FORMAT} packet, in UTF-8. "
            "`agentbox trace TASK --packet FILE` writes one."
        )
    for number, text in lines:
        try:
            line = msgspec.json.decode(text, type=Line)
            if line.record and line.artifact is line.base64 is None and not line.more:
                found[line.record.id] = _record(line.record)
            else:
                sizes[line.artifact or ""] = _artifact(line, lines)
        except (AgentboxError, ValueError, RecursionError) as error:
            what = "artifact" if b"artifact" in text[:12] or b"base64" in text[:90] else "record"
            named = _NAME.search(text[:100])
            which = f"{what} {named[0].decode() if named else 'with no readable name'}"
            raise Unprocessable(f"Line {number}, {which}, is damaged: {error!s:.300}.") from None
    trace = found.get(header.trace)
    if trace is None or not isinstance(trace.body, wire.PublishedTrace):
        raise Unprocessable(f"The trace {header.trace:.64}, which line 1 names, is missing.")
    return Packet(trace, found, sizes)


def _record(event: Event) -> Record[Any]:
    if (digest := event.digest().hex()) != event.id:
        raise ValueError(f"its fields hash to {digest}, which is not its id")
    return records.verify(event)


def _artifact(line: Line, following: Iterator[tuple[int, bytes]]) -> int:
    name = line.artifact
    digest = sha256()
    size = 0
    while True:
        if line.record or line.base64 is None or line.artifact != name:
            raise ValueError("it is neither a record nor a whole artifact")
        data = base64.b64decode(line.base64, validate=True)
        if base64.b64encode(data).decode() != line.base64:  # Spare bits would go unnoticed.
            raise ValueError("its base64 is not canonical")
        digest.update(data)
        size += len(data)
        if not line.more:
            break
        line = msgspec.json.decode(next(following, (0, b"{}"))[1], type=Line)
    if digest.hexdigest() != name:
        raise ValueError(f"its bytes hash to {digest.hexdigest()}, which is not its name")
    return size


def _check_links(packet: Packet) -> None:
    cited = {packet.trace.id}
    for record in packet.records.values():
        for cause in record.causes:
            if cause not in packet.records:
                raise Unprocessable(f"The record {cause}, which {record} cites, is missing.")
            cited.add(cause)
    if stray := next((r for r in packet.records.values() if r.id not in cited), None):
        raise Unprocessable(f"The {stray.noun} {stray.id} is no part of the trace.")


def _check_artifacts(packet: Packet) -> None:
    due = files_of(packet.records.values(), packet.trace.body)
    for digest, record in due.items():
        size = next(one.size for one in record.body.files() if one.sha256 == digest)
        if packet.artifacts.get(digest) != size:
            fault = "has another size" if digest in packet.artifacts else "is missing"
            raise Unprocessable(f"The artifact {digest}, which {record} names, {fault}.")
    if stray := next(iter(packet.artifacts.keys() - due.keys()), None):
        raise Unprocessable(f"The artifact {stray} is no part of the trace.")


def _check_policy(state: TaskState, claimed: wire.Facts) -> None:
    for fact in claimed.__struct_fields__:
        if (stated := getattr(claimed, fact)) != (found := getattr(state.facts, fact)):
            ignored = (
                f" The record {i} does not count: {why}." for i, why in state.ignored.items()
            )
            raise Unprocessable(
                f"The trace gives task {state.task.id} as {fact} = {stated}, but under its policy "
                f"the records show {found}.{next(ignored, '')}"
            )
