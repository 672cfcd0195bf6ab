"""Files in a conversation: what is sent to an agent, and what comes back with its answer."""

from typing import Annotated

from msgspec import Meta, Struct

MAX_FILE_BYTES = 512 << 20
MAX_FILES = 20
"""In one message, or in one answer."""


class File(Struct, frozen=True):
    name: Annotated[str, Meta(description="Safe as a file's name: no folder, no leading dot.")]
    media_type: str
    size: int
    path: Annotated[str, Meta(description="Where it is in the operator's pod.")]


class PendingFile(Struct, frozen=True, tag="pending-file"):
    """A file that mail only points to. It is downloaded when its turn begins."""

    name: str
    """As the sender gave it, or empty. So is `media_type`."""
    media_type: str
    source: dict[str, str]
    """What the download needs, such as a URL and a key."""
