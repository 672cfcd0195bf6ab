"""What a person is shown of a file, be it in a pod or a task's artifact."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_PREVIEW_BYTES = 200_000

PreviewKind = Literal["text", "markdown", "extract", "notes", "picture", "sound", "none"]


class Entry(Struct):
    """A note, or one message of a conversation."""

    text: str
    author: Annotated[str, Meta(description="As the file says, which proves nothing.")] = ""
    published: str = ""


class Preview(Struct, kw_only=True):
    kind: Annotated[PreviewKind, Meta(description="`extract` is the text of a PDF or a .docx.")]
    content_type: str
    size: int
    text: Annotated[str, Meta(description="With `none`, why nothing is shown.")] = ""
    entries: list[Entry] = []
    is_cut: bool = False
