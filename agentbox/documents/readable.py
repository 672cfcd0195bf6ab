"""A document's text, and its division into parts that each fit a tool's result."""

from msgspec import Struct

from agentbox.errors import Invalid

PART_BYTES = 12_000
_DOUBLED_IN_JSON = b'"\\\n\r\t'


class Readable(Struct, frozen=True):
    text: str
    title: str = ""
    links: tuple[str, ...] = ()
    """The URLs in the text, in their order."""


def part_of(text: str, number: int) -> tuple[str, int]:
    """One part, counted from 1, and how many there are."""
    data = text.encode()
    ends = [0, _end_of_part(data, 0)]
    while ends[-1] < len(data):
        ends.append(_end_of_part(data, ends[-1]))
    count = len(ends) - 1
    if number > count:
        raise Invalid(f"There is no part {number}. Ask for one from 1 to {count}.")
    return data[ends[number - 1] : ends[number]].decode(), count


def _end_of_part(data: bytes, start: int) -> int:
    """At the largest break near the part's end, so that no link is cut in half."""
    escaped = sum(data.count(byte, start, start + PART_BYTES) for byte in _DOUBLED_IN_JSON)
    end = start + max(PART_BYTES - escaped, PART_BYTES // 2)
    if end >= len(data):
        return len(data)
    for gap in (b"\n\n", b"\n", b" ", b","):
        if (found := data.rfind(gap, end - PART_BYTES // 4, end)) >= 0:
            return found + len(gap)
    while data[end] & 0xC0 == 0x80:  # Within a character.
        end -= 1
    return end
