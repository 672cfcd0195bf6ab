"""Adding lines to a text file, which the pod does itself so that Append is enough."""

from agentbox.errors import Invalid
from agentbox.pod import media, paths
from agentbox.pod.access import wac

_MADE_OF_LINES = frozenset(
    {
        "text/plain",
        "text/markdown",
        "text/csv",
        "text/tab-separated-values",
        "application/jsonl",
        "application/x-ndjson",
    }
)


def mode_needed(path: str, stored_type: str | None) -> str:
    """Append may add information but not remove any (WAC, Access Mode Classes).

    A line after JSON or Turtle can make the whole document unreadable, so that takes Write.
    """
    if paths.is_auxiliary(path):
        return wac.WRITE
    only_adds = stored_type is None or media.essence(stored_type) in _MADE_OF_LINES
    return wac.APPEND if only_adds else wac.WRITE


def joined(path: str, old: bytes, added: bytes) -> bytes:
    """What is added starts on a line of its own."""
    if not _is_text(added):
        raise Invalid("Only text can be added to a file. Send it in UTF-8.")
    if not _is_text(old):
        raise Invalid(f"{path} is not UTF-8 text. Write another file.")
    gap = b"\n" if old and added and not old.endswith(b"\n") else b""
    return old + gap + added


def require_file(path: str) -> None:
    if paths.is_container(path):
        raise Invalid(f"{path} is a folder. Name a file in it; folders are made for it.")


def text_type(path: str) -> str:
    """The type of a new text file, of which only the path is known."""
    if paths.is_auxiliary(path) or path == paths.PROFILE:
        return media.TURTLE
    guessed = media.guess(path) or "text/plain"
    if guessed.startswith("text/") and guessed not in media.RDF:
        return f"{guessed}; charset=utf-8"
    return guessed


def _is_text(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return True
