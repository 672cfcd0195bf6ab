"""Memories, notes and transcripts as the short passages that are searched and recalled."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from agentbox.agents.conversations.records import Message, Page
from agentbox.api.memory import Entry, Kind
from agentbox.core.slots.pods import Document
from agentbox.times import unix_time, utc

PASSAGE_CHARACTERS = 700
OPERATOR, AGENT = "operator", "agent"
# The best place to cut comes first.
_BREAKS = [re.compile(each) for each in (r"\n\s*\n", r"\n|[.!?]\s|[\u3002\u0964]", r"\s")]


class Passage(NamedTuple):
    kind: Kind
    date: str
    text: str
    speaker: str = ""
    message: str = ""
    piece: int = 0


def of_memory(entry: Entry) -> list[Passage]:
    value = entry.value
    text = value if isinstance(value, str) else _as_prose(value)
    return _cut(Passage("memory", _date(entry.stored_at), f"{entry.key}: {text}"))


def of_note(document: Document, mask: Callable[[str], str], modified: float) -> list[Passage]:
    """One that /note wrote, any other JSON, or any text.

    It is masked while whole, since a piece of a secret would not be known.
    """
    text = text_of(document)
    date = utc(modified)
    if "json" in document.content_type:
        with suppress(ValueError, RecursionError):
            match msgspec.json.decode(text):
                case {"content": str(content), **rest}:
                    text = content
                    date = _date(rest.get("published")) or date
                case other:
                    text = _as_prose(other)
    return _cut(Passage("note", date, mask(text)))


def of_transcript(document: Document, is_operator: Callable[[str], bool]) -> list[Passage]:
    """What the operator and the agent said to each other. `is_operator` gets a DID."""
    page = as_page(document)
    if page is None or not is_operator(page.audience):
        return []
    passages = []
    for said in page.messages:
        speaker = OPERATOR if is_operator(said.author) else AGENT
        is_either = speaker == OPERATOR or said.author == page.agent
        # A command's effect is recalled from where it is kept, and goes when that is deleted.
        counts = said.status == "answered" or (said.status, speaker) == ("unanswered", OPERATOR)
        if is_either and counts and said.recalled:
            date = _date(said.published)
            passages += _cut(Passage("message", date, said.content, speaker, name_of(said)))
    return passages


def as_page(document: Document) -> Page | None:
    try:
        return msgspec.json.decode(text_of(document), type=Page)
    except (ValueError, RecursionError):
        return None


def name_of(message: Message) -> str:
    return sha256(message.id.encode()).hexdigest()[:8]


def text_of(document: Document) -> str:
    """However an editor saved it, and whatever type it was given. What is not text is empty."""
    body = document.body
    is_utf16 = body[:2] in (b"\xff\xfe", b"\xfe\xff")
    try:
        text = body.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        is_text = document.content_type.startswith("text/")
        text = body.decode("cp1252", errors="replace") if is_text else ""
    return "" if "\0" in text else text.replace("\r\n", "\n")


def _as_prose(value: Any) -> str:
    """JSON, but with its line breaks as spaces, since an escape would join the next word."""
    return re.sub(r"\\(.)", _unescaped, msgspec.json.encode(value).decode())


def _unescaped(escape: re.Match[str]) -> str:
    return " " if escape[1] in "nrt" else escape[0]


def _date(written: object) -> str:
    """Empty if it is none, since anyone may have edited the record."""
    try:
        return utc(min(max(unix_time(str(written)), 0), 1e11))
    except (ValueError, OverflowError):
        return ""


def _cut(whole: Passage) -> list[Passage]:
    pieces = filter(None, map(str.strip, _pieces(whole.text)))
    return [whole._replace(text=text, piece=number) for number, text in enumerate(pieces)]


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > PASSAGE_CHARACTERS:
        end = start + PASSAGE_CHARACTERS
        for pattern in _BREAKS:
            if found := list(pattern.finditer(text, start + PASSAGE_CHARACTERS // 3, end)):
                end = found[-1].end()
                break
        yield text[start:end]
        start = end
    yield text[start:]
