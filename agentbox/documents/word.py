"""The text of a .docx (ECMA-376, WordprocessingML), a paragraph or a table's row to a line."""

import zlib
from collections.abc import Iterator
from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile

from lxml import etree

from agentbox.documents.readable import Readable
from agentbox.errors import Invalid

_BODY = "word/document.xml"
_SIGNS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_UNSEEN = ("del", "moveFrom", "Fallback", "pPr", "rPr")
"""Tracked deletions, a drawing's second form, and formatting."""


def is_one(body: bytes) -> bool:
    return body.startswith(b"PK\x03\x04") and _BODY.encode() in body


def as_text(body: bytes) -> Readable:
    try:
        with ZipFile(BytesIO(body)) as archive, archive.open(_BODY) as part:
            root = etree.parse(part, etree.XMLParser(resolve_entities=False)).getroot()
    except (BadZipFile, KeyError, EOFError, RuntimeError, zlib.error, etree.XMLSyntaxError):
        raise Invalid("This Word file is damaged, and cannot be opened. Get it again.") from None
    return Readable("".join(_pieces(root)).strip())


def _pieces(element: Any) -> Iterator[str]:
    for child in element.iterchildren(etree.Element):
        name = etree.QName(child).localname
        if name == "t":
            yield child.text or ""
        elif name in _SIGNS:
            yield _SIGNS[name]
        elif name == "tr":
            cells = (" ".join("".join(_pieces(cell)).split()) for cell in child.findall("{*}tc"))
            yield " | ".join(cells) + "\n"
        elif name not in _UNSEEN:
            yield from _pieces(child)
            if name == "p":
                yield "\n"
