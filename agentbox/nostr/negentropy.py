"""Negentropy V1 (NIP-77): two sides learn how their sets of events differ."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from agentbox.errors import Invalid

VERSION = b"\x61"
SKIP, FINGERPRINT, ID_LIST = 0, 1, 2
# In hex, with its envelope, a message stays within the 128 KiB that strfry accepts by default.
MESSAGE_BYTES = 60_000

_BUCKETS, _BLOCK, _RECORD, _ID = 16, 64, 40, 32
_NEVER = 2**64 - 1
# Room for the largest step that can follow a size check: a split, and the closing fingerprint.
_SLACK = 1500


class Bound(NamedTuple):
    timestamp: int
    prefix: bytes = b""


_INFINITY = Bound(_NEVER)


class Records:
    """A snapshot of (created_at, id) pairs, in 40 bytes each. Give them newest first."""

    def __init__(self, pairs: Iterable[tuple[int, bytes]]) -> None:
        self._data = bytearray()
        for created_at, second in groupby(pairs, key=itemgetter(0)):
            for _, id in sorted(second, reverse=True):
                self._data += (created_at.to_bytes(8) + id)[::-1]
        self._data.reverse()
        blocks = range(0, len(self) - _BLOCK + 1, _BLOCK)
        self._sums = list(accumulate((self._sum(i, i + _BLOCK) for i in blocks), initial=0))

    def __len__(self) -> int:
        return len(self._data) // _RECORD

    def __getitem__(self, index: int) -> bytes:
        return bytes(self._data[index * _RECORD : (index + 1) * _RECORD])

    def find(self, bound: Bound, start: int) -> int:
        """The index of the first record at or above the bound."""
        return bisect_left(self, bound.timestamp.to_bytes(8) + bound.prefix, start)

    def ids(self, start: int, stop: int) -> list[bytes]:
        return [self[index][8:] for index in range(start, stop)]

    def fingerprint(self, start: int, stop: int) -> bytes:
        total = (self._sum_below(stop) - self._sum_below(start)) % 2**256
        return sha256(total.to_bytes(_ID, "little") + _varint(stop - start)).digest()[:16]

    def bound_before(self, index: int) -> Bound:
        """The shortest bound that parts this record from the one before it."""
        previous, record = self[index - 1], self[index]
        differs_at = next(i for i in range(_RECORD) if previous[i] != record[i])
        return Bound(int.from_bytes(record[:8]), record[8 : differs_at + 1])

    def _sum_below(self, index: int) -> int:
        return self._sums[index // _BLOCK] + self._sum(index - index % _BLOCK, index)

    def _sum(self, start: int, stop: int) -> int:
        offsets = range(start * _RECORD + 8, stop * _RECORD, _RECORD)
        return sum(int.from_bytes(self._data[at : at + _ID], "little") for at in offsets)


class Step(NamedTuple):
    """What the client learnt from one reply. No `message` means that it has learnt everything."""

    message: bytes | None
    have: list[bytes]
    need: list[bytes]


def initiate(records: Records) -> bytes:
    writer = _Writer()
    writer.split(records, 0, len(records), _INFINITY)
    return bytes(writer.data)


def respond(records: Records, message: bytes, limit: int = MESSAGE_BYTES) -> bytes:
    """The server's answer to any message."""
    if b"\x60" <= message[:1] <= b"\x6f" and message[:1] != VERSION:
        return VERSION
    return _reconcile(records, message, limit, None)


def advance(records: Records, reply: bytes, limit: int = MESSAGE_BYTES) -> Step:
    """The client's turn. An id can be reported again in a later step."""
    step = Step(None, [], [])
    message = _reconcile(records, reply, limit, step)
    return step if message == VERSION else step._replace(message=message)


def _reconcile(records: Records, message: bytes, limit: int, client: Step | None) -> bytes:
    writer = _Writer()
    start = 0
    for bound, mode, payload in _Reader(message).ranges():
        stop = records.find(bound, start)
        if mode == FINGERPRINT and payload != records.fingerprint(start, stop):
            writer.split(records, start, stop, bound)
        elif mode == ID_LIST and client is None:
            fitting = start + max(1, (limit - _SLACK - len(writer.data)) // _ID + 1)
            if fitting < stop:
                stop = fitting
                bound = records.bound_before(fitting)
            writer.id_list(records.ids(start, stop), bound)
        else:
            if mode == ID_LIST and client is not None:
                ours = set(records.ids(start, stop))
                theirs = {payload[at : at + _ID] for at in range(0, len(payload), _ID)}
                client.have.extend(ours - theirs)
                client.need.extend(theirs - ours)
            writer.skipped = bound
        start = stop
        if len(writer.data) > limit - _SLACK and bound.timestamp != _NEVER:
            writer.range(_INFINITY, FINGERPRINT, records.fingerprint(start, len(records)))
            break
    return bytes(writer.data)


def _varint(number: int) -> bytes:
    digits = [number & 0x7F]
    while number := number >> 7:
        digits.append(number & 0x7F | 0x80)
    return bytes(reversed(digits))


class _Writer:
    def __init__(self) -> None:
        self.data = bytearray(VERSION)
        self.skipped: Bound | None = None
        self._timestamp = 0

    def range(self, bound: Bound, mode: int, payload: bytes = b"") -> None:
        """Neighbouring skips are written as one, and a last skip is implied."""
        if (skipped := self.skipped) is not None:
            self.skipped = None
            self.range(skipped, SKIP)
        offset = 0 if bound.timestamp == _NEVER else 1 + bound.timestamp - self._timestamp
        self._timestamp = bound.timestamp
        self.data += _varint(offset) + _varint(len(bound.prefix)) + bound.prefix
        self.data += _varint(mode) + payload

    def id_list(self, ids: list[bytes], bound: Bound) -> None:
        self.range(bound, ID_LIST, _varint(len(ids)) + b"".join(ids))

    def split(self, records: Records, start: int, stop: int, bound: Bound) -> None:
        if stop - start < 2 * _BUCKETS:
            self.id_list(records.ids(start, stop), bound)
            return
        edges = [start + (stop - start) * n // _BUCKETS for n in range(_BUCKETS + 1)]
        for low, high in pairwise(edges):
            upper = bound if high == stop else records.bound_before(high)
            self.range(upper, FINGERPRINT, records.fingerprint(low, high))


class _Reader:
    def __init__(self, message: bytes) -> None:
        if message[:1] != VERSION:
            raise Invalid("the message is not negentropy version 1, which starts with byte 0x61")
        self._message = message
        self._at = 1

    def ranges(self) -> Iterator[tuple[Bound, int, bytes]]:
        last = Bound(0)
        while self._at < len(self._message):
            offset = self._varint()
            length = self._varint()
            timestamp = min(last.timestamp + offset - 1, _NEVER) if offset else _NEVER
            bound = Bound(timestamp, self._take(length))
            mode = self._varint()
            if length > _ID or mode > ID_LIST:
                raise Invalid("a negentropy range has an overlong id prefix or an unknown mode")
            size = self._varint() * _ID if mode == ID_LIST else 16 * mode
            yield bound, mode, self._take(size)
            last = bound

    def _take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._message):
            raise Invalid("the negentropy message ends in the middle of a range")
        return self._message[start : self._at]

    def _varint(self) -> int:
        number = 0
        for _ in range(10):
            digit = self._take(1)[0]
            number = number << 7 | digit & 0x7F
            if digit < 0x80:
                return number
        raise Invalid("a number in the negentropy message is wider than 64 bits")
