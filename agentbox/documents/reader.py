"""Reading a document in a sandboxed worker, since its bytes are a stranger's."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice

from agentbox.core.core import Core, Part
from agentbox.core.offload.cost import costly
from agentbox.core.offload.worker import MEMORY_LIMIT_BYTES, TIME_LIMIT_SECONDS, Offload
from agentbox.documents import urls
from agentbox.documents.readable import Readable
from agentbox.errors import Invalid, Unprocessable, UnsupportedMediaType

MAX_TEXT_CHARACTERS = 2_000_000
MAX_LINKS = 2000
_CUT = f"\n\n[The rest is left out. Only {MAX_TEXT_CHARACTERS:,} characters are read.]"
_HTML = ("text/html", "application/xhtml+xml")
_UNKNOWN = ("", "application/octet-stream")
_LOOKS_LIKE_HTML = re.compile(r"\s*<(!doctype html|html|head|body)\b", re.IGNORECASE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f]")
_LIBRARIES = ("charset_normalizer", "html_to_markdown", "lxml", "pypdfium2")


class Documents(Part):
    def __init__(self, core: Core) -> None:
        self._worker = Offload(core, "documents")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._worker.close()

    async def read(self, body: bytes, content_type: str, url: str = "") -> Readable:
        """The text of a PDF, a .docx or a text, or HTML as Markdown with links against `url`."""
        try:
            return await self._worker.run(_read, body, content_type, url)
        except Invalid as error:
            raise Unprocessable(str(error)) from None
        except Unprocessable:  # The worker was stopped.
            raise Unprocessable(
                f"This document cannot be read in {TIME_LIMIT_SECONDS} s and "
                f"{MEMORY_LIMIT_BYTES >> 30} GiB. Look for a smaller form of it."
            ) from None


def _read(body: bytes, content_type: str, url: str) -> Readable:
    costly(*_LIBRARIES)
    found = _extract(body, content_type, url)
    text = _CONTROLS.sub("", found.text).replace("\r\n", "\n")
    if len(text) > MAX_TEXT_CHARACTERS:
        text = text[:MAX_TEXT_CHARACTERS] + _CUT
    links = dict.fromkeys(islice(urls.find(text.replace(r"\/", "/")), 10 * MAX_LINKS))
    return Readable(text, found.title[:300], tuple(links)[:MAX_LINKS])


def _extract(body: bytes, content_type: str, url: str) -> Readable:
    kind = content_type.partition(";")[0].strip().lower()
    if body[:1024].lstrip().startswith(b"%PDF-") or kind == "application/pdf":
        from agentbox.documents import pdf

        return pdf.as_text(body, MAX_TEXT_CHARACTERS)
    from agentbox.documents import charsets, pages, word

    if word.is_one(body):
        return word.as_text(body)
    if (text := charsets.decode(body, content_type)) is None:
        raise UnsupportedMediaType(
            f"This is {kind[:80] or 'a binary file'}, of {len(body):,} bytes. "
            "Only pages, text, PDFs and .docx files can be read as text."
        )
    if kind in _HTML or (kind in _UNKNOWN and _LOOKS_LIKE_HTML.match(text)):
        return pages.as_markdown(text, url)
    return Readable(text)
