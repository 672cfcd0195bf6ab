"""A file's name and type, from what its sender claims and from its first bytes."""

import re
import unicodedata
from contextlib import suppress
from pathlib import PurePosixPath

from agentbox.errors import Invalid
from agentbox.pod import media, paths

HEAD_BYTES = 8192
PDF = "application/pdf"
_NAME_BYTES, _ENDING_CHARACTERS = 120, 12
_SOUND_ENDINGS = {
    "audio/mp4": "m4a",
    "audio/mpeg": "mp3",
    "audio/ogg": "ogg",
    "audio/wav": "wav",
    "audio/webm": "webm",
    "audio/flac": "flac",
    "audio/aac": "aac",
}
_USUAL_NAMES = {
    "audio/x-wav": "audio/wav",
    "audio/x-flac": "audio/flac",
    "audio/m4a": "audio/mp4",
    "text/comma-separated-values": "text/csv",
    "text/x-comma-separated-values": "text/csv",
    "text/x-csv": "text/csv",
    "application/csv": "text/csv",
}
_EXCEL = "application/vnd.ms-excel"
"""Windows gives a CSV this type too."""
_SOUND_OR_VIDEO = {
    "video/mp4": "audio/mp4",
    "video/3gpp": "audio/mp4",
    "video/webm": "audio/webm",
    "video/x-matroska": "audio/webm",
}
"""A container's first bytes do not say whether it holds only sound."""


def identify(name: str, claimed_type: str, head: bytes) -> tuple[str, str]:
    """A safe name with an ending, and the media type."""
    safe = safe_name(name)
    media_type, ending = _type_and_ending(safe, claimed_type, head)
    is_named_text = name and media_type == "text/plain"  # Such as Makefile.
    if ending and not PurePosixPath(safe).suffix and not is_named_text:
        safe = safe_name(f"{safe}.{ending}")
    return safe, media_type


def safe_name(given: str) -> str:
    """One name that a shell, a terminal, Markdown and a pod all take as it stands."""
    last = given[-1000:].replace("\\", "/").rstrip("/").rpartition("/")[2]
    kept = "".join(map(_safe_character, unicodedata.normalize("NFC", last.strip())))
    path = PurePosixPath(re.sub(r"\.+", ".", kept).lstrip(".-").rstrip(".") or "file")
    ending = path.suffix if len(path.suffix) <= _ENDING_CHARACTERS else ""
    stem = path.name.removesuffix(ending).encode()[: _NAME_BYTES - len(ending.encode())]
    name = stem.decode(errors="ignore").rstrip(".") + ending
    return "_".join(name.rsplit(".", 1)) if paths.is_auxiliary(name) else name


def sound_ending(media_type: str) -> str | None:
    return _SOUND_ENDINGS.get(media_type)


def looks_like_text(head: bytes) -> bool:
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):  # UTF-16.
        return True
    controls = len(head) - len(head.translate(None, bytes([*range(8), *range(14, 27)])))
    return b"\0" not in head and controls * 100 <= len(head)


def _has_only_sound(head: bytes) -> bool:
    """A browser's recording, in WebM. The header names the codec of each track."""
    codecs = re.findall(rb"\x86[\x81-\x9f]([AV])_[A-Z]", head)
    return head.startswith(b"\x1aE\xdf\xa3") and set(codecs) == {b"A"}


def _safe_character(character: str) -> str:
    is_word = unicodedata.category(character)[0] in "LMN"
    return character if is_word or character in ".-+" else "_"


def _type_and_ending(name: str, claimed: str, head: bytes) -> tuple[str, str]:
    """Apps mislabel pictures and sound, so for those the bytes decide."""
    import mimetypes

    import filetype

    stated = _stated_type(name, claimed)
    is_text = looks_like_text(head) and not head.startswith(b"%PDF-")
    # Some signatures are two letters long, so a text may begin with one.
    found = None if is_text else filetype.guess(head)
    sniffed = _USUAL_NAMES.get(found.mime, found.mime) if found else ""
    if is_text and stated == _EXCEL and not name.lower().endswith(".xls"):
        stated = "text/csv"
    if stated.startswith("audio/") or _has_only_sound(head):
        sniffed = _SOUND_OR_VIDEO.get(sniffed, sniffed)
    if found and (_is_media(sniffed) or _is_media(stated) or stated == media.BYTES):
        return sniffed, sound_ending(sniffed) or found.extension
    if is_text and (stated == media.BYTES or _is_media(stated)):
        return "text/plain", "txt"
    ending = None if stated == media.BYTES else mimetypes.guess_extension(stated)
    return stated, sound_ending(stated) or (ending or "").removeprefix(".")


def _stated_type(name: str, claimed: str) -> str:
    with suppress(Invalid):
        stated = media.essence(claimed.strip())
        # curl gives any body the type of a form.
        if stated not in (media.BYTES, "application/x-www-form-urlencoded"):
            return _USUAL_NAMES.get(stated, stated)
    ending = PurePosixPath(name).suffix.lower()[1:]
    sounds = {known: media_type for media_type, known in _SOUND_ENDINGS.items() if known != "webm"}
    return sounds.get(ending) or media.guess(name) or media.BYTES


def _is_media(media_type: str) -> bool:
    is_drawing = media_type == "image/svg+xml"
    return media_type.startswith(("image/", "audio/", "video/", PDF)) and not is_drawing
