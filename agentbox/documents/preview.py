"""A file as a person is shown it. Of a text only the start is read, so its size costs nothing."""

import asyncio
import codecs
from contextlib import suppress
from io import BufferedIOBase
from typing import Any

import msgspec

from agentbox.api.files import size_in_words
from agentbox.api.previews import MAX_PREVIEW_BYTES, Entry, Preview
from agentbox.documents.reader import Documents
from agentbox.errors import Unprocessable, UnsupportedMediaType
from agentbox.pod import media
from agentbox.pod.reader import MAX_WHOLE_BYTES

WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_EXTRACTED = ("application/pdf", WORD)
_PICTURES = ("png", "jpeg", "gif", "webp", "avif", "bmp", "svg+xml", "x-icon")
"""Those that browsers draw."""
_NOTES_BYTES = 4 << 20


def type_of(name: str, content_type: str) -> str:
    """Uploaders often give a vague type, and then the name's ending knows better."""
    given = content_type.partition(";")[0].strip().lower()
    if given not in ("", media.BYTES, "text/plain"):
        return given
    guessed = WORD if name.lower().endswith(".docx") else media.guess(name)
    return guessed or given or media.BYTES


async def preview(
    documents: Documents, file: BufferedIOBase, name: str, content_type: str, size: int
) -> Preview:
    kind = type_of(name, content_type)
    shown = Preview(kind="none", content_type=kind, size=size)
    try:
        if kind.startswith("image/") and kind.removeprefix("image/") in _PICTURES:
            shown.kind = "picture"
        elif kind.startswith("audio/"):
            shown.kind = "sound"
        elif kind in _EXTRACTED:
            await _extract(documents, file, shown)
        else:
            await _read_start(documents, file, content_type, shown)
    except UnsupportedMediaType:
        shown.text = "This kind of file cannot be shown."
    except Unprocessable as error:
        shown.text = str(error)
    return shown


async def _extract(documents: Documents, file: BufferedIOBase, shown: Preview) -> None:
    if shown.size > MAX_WHOLE_BYTES:
        raise Unprocessable(
            f"Text is taken only from files up to {size_in_words(MAX_WHOLE_BYTES)}."
        )
    found = await documents.read(await asyncio.to_thread(file.read), shown.content_type)
    shown.kind = "extract"
    shown.text = found.text[:MAX_PREVIEW_BYTES]
    shown.is_cut = len(found.text) > MAX_PREVIEW_BYTES


async def _read_start(
    documents: Documents, file: BufferedIOBase, content_type: str, shown: Preview
) -> None:
    may_be_notes = shown.content_type == media.JSON_LD and shown.size <= _NOTES_BYTES
    body = await asyncio.to_thread(file.read, shown.size if may_be_notes else MAX_PREVIEW_BYTES)
    if may_be_notes and (entries := entries_in(body)):
        shown.kind = "notes"
        room = MAX_PREVIEW_BYTES
        for entry in entries:
            if room > 0:
                shown.entries.append(Entry(entry.text[:room], entry.author, entry.published))
            room -= len(entry.text)
        shown.is_cut = room < 0
        return
    shown.is_cut = shown.size > MAX_PREVIEW_BYTES
    text = await _decoded(documents, body[:MAX_PREVIEW_BYTES], content_type, shown.is_cut)
    shown.kind = "markdown" if shown.content_type == "text/markdown" else "text"
    shown.text = text.replace("\r\n", "\n")


async def _decoded(documents: Documents, start: bytes, content_type: str, is_cut: bool) -> str:
    """UTF-8 needs no guessing, and so no worker."""
    if b"\0" not in start:
        with suppress(UnicodeDecodeError):
            return codecs.getincrementaldecoder("utf-8-sig")().decode(start, final=not is_cut)
    parameters = content_type.partition(";")[2]
    return (await documents.read(start, f"text/plain;{parameters}")).text


def entries_in(body: bytes) -> list[Entry]:
    """What an Activity Streams note, message or conversation says. Other JSON gives nothing."""
    try:
        record = msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=dict[str, Any])
    except (ValueError, RecursionError):
        return []
    match record:
        case {"orderedItems": list(items)}:
            entries = [_entry(item) for item in items]
        case {"type": "Create", "object": dict(inner)}:
            entries = [_entry(record | inner)]
        case {"type": "Note"} | {"@type": "Note"}:
            entries = [_entry(record)]
        case _:
            entries = []
    return list(filter(None, entries)) if all(entries) else []


def _entry(item: object) -> Entry | None:
    if not isinstance(item, dict) or not isinstance(text := item.get("content"), str):
        return None
    author = item.get("attributedTo") or item.get("actor")
    published = item.get("published")
    return Entry(
        text, *(each[:200] if isinstance(each, str) else "" for each in (author, published))
    )
