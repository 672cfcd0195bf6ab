"""Bytes as text, in whatever character set they were saved."""

import codecs
import re
from contextlib import suppress

import charset_normalizer
import webencodings

from agentbox.documents import western

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# The WHATWG Encoding Standard gives these names to larger sets than Python does.
_AS_BROWSERS_READ = {"shift_jis": "cp932", "euc-kr": "cp949", "gbk": "gb18030", "big5": "big5hkscs"}
_IN_HEADER = re.compile(r"charset\s*=\s*[\"']?([\w:.-]+)", re.IGNORECASE)
_IN_MARKUP = re.compile(r"<(?:meta|\?xml)[^<>]*?(?:charset|encoding)\s*=\s*[\"']?([\w:.-]+)", re.I)
_MARKUP_BYTES = 16_384


def decode(body: bytes, content_type: str) -> str | None:
    """`None` if it is not text."""
    codec = codec_of(body, content_type)
    return body.decode(codec, "replace") if codec else None


def codec_of(body: bytes, content_type: str) -> str | None:
    for mark, codec in _MARKS:
        if body.startswith(mark):
            return codec
    declared = _named(_IN_HEADER, content_type)
    if declared and declared.startswith(("utf-16", "iso2022")):  # Their bytes pass for UTF-8.
        return declared
    if b"\0" in body[:1024]:
        return None
    declared = declared or _named(_IN_MARKUP, body[:_MARKUP_BYTES].decode("latin-1"))
    if declared != "iso2022_jp":
        with suppress(UnicodeDecodeError):
            body.decode()
            return "utf-8"  # Servers often name another, and no other is valid by chance.
    if declared and not declared.startswith("utf-16"):
        return declared
    return western.CODEC if western.reads_well(body) else _guess(body)


def _named(pattern: re.Pattern[str], text: str) -> str | None:
    found = pattern.search(text)
    encoding = found and webencodings.lookup(found[1])
    if not encoding or encoding.name in ("replacement", "x-user-defined"):
        return None
    return _AS_BROWSERS_READ.get(encoding.name) or str(encoding.codec_info.name)


def _guess(body: bytes) -> str | None:
    matches = charset_normalizer.from_bytes(body)
    if (best := matches.best()) is None:
        return None
    # The Latin sets are hard to tell apart, and this one is by far the most common.
    for match in matches:
        if western.CODEC in match.could_be_from_charset and match.chaos <= best.chaos:
            return western.CODEC
    return best.encoding
