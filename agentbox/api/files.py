"""Files in a conversation: what is sent to an agent, and what comes back with its answer."""

from typing import Annotated
from urllib.parse import quote

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

MAX_FILE_BYTES = 512 << 20
MAX_FILES = 20
"""In one message, or in one answer."""
TOO_MANY_FILES = f"A message may have {MAX_FILES} files. Send fewer, or one zip file."
UPLOAD, DOWNLOAD = "/v1/agents/{name}/files", "/v1/files/{id}/content"
"""These two routes stream, so they are not operations. docs/files.md describes them."""


class File(Struct, frozen=True):
    name: Annotated[str, Meta(description="Safe as a file's name: no folder, no leading dot.")]
    media_type: str
    size: int
    path: Annotated[str, Meta(description="Where it is in the operator's pod.")]
    id: Annotated[str, Meta(description="For attaching it to a message, or downloading it.")]

    @property
    def is_picture(self) -> bool:
        return self.media_type.startswith("image/") and "svg" not in self.media_type

    @property
    def is_sound(self) -> bool:
        return self.media_type.startswith("audio/")

    @property
    def summary(self) -> str:
        return f"{self.name} ({self.media_type}, {size_in_words(self.size)})"


class PendingFile(Struct, frozen=True, tag="pending-file"):
    """A file that mail only points to. It is downloaded when its turn begins."""

    name: str
    """As the sender gave it, or empty. So is `media_type`."""
    media_type: str
    source: dict[str, str]
    """What the download needs, such as a URL and a key."""


class SendFile(Operation[File]):
    """Send a file from your workspace to the user, with your answer. Plots go by themselves."""

    route = Route("POST", "/v1/files/send", Right.ACT)
    path: Annotated[str, Meta(min_length=1, max_length=4096)]
    message: Annotated[str, Meta(description="Leave it out, unless an error asks for it.")] = ""


def upload_target(agent: str, filename: str) -> str:
    name = quote(filename, safe="", errors="replace")
    return f"{UPLOAD.format(name=quote(agent, safe=''))}?filename={name}"


def download_target(file_id: str) -> str:
    return DOWNLOAD.format(id=quote(file_id, safe=""))


def size_in_words(size: int) -> str:
    if size < 10_000:
        return f"{size:,} bytes"
    return f"{size / 1000:.0f} kB" if size < 1_000_000 else f"{size / 1_000_000:,.1f} MB"
