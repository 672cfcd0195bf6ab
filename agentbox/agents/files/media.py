"""A file in the form in which a model takes it."""

from dataclasses import dataclass

from agentbox.agents.files.convert import MAX_PICTURE_EDGE, Picture

_PIXELS_PER_TOKEN, _MOST_TOKENS = 750, 1600


@dataclass(frozen=True)
class Form:
    """How a runtime takes files."""

    whole_pdf: bool = False
    edge: int = MAX_PICTURE_EDGE
    """The pixels of a picture's longer side."""


@dataclass(frozen=True)
class Media:
    """A picture or a PDF, which not every model takes."""

    name: str
    data: bytes
    media_type: str
    tokens: int
    instead: str
    """What a model is told that does not get it."""

    @classmethod
    def of(cls, name: str, picture: Picture) -> "Media":
        tokens = min(_MOST_TOKENS, 100 + picture.pixels // _PIXELS_PER_TOKEN)
        instead = f"[You cannot see {name} here. If that matters, say so, and do not guess.]"
        return cls(name, picture.data, picture.media_type, tokens, instead)

    @property
    def is_picture(self) -> bool:
        return self.media_type.startswith("image/")


@dataclass(frozen=True)
class View:
    text: str = ""
    media: tuple[Media, ...] = ()

    @property
    def size(self) -> int:
        return len(self.text) + sum(len(each.data) + len(each.instead) for each in self.media)
