"""What a turn streams as it runs. `Client.stream` gives these, and last the `Answer`."""

from msgspec import Struct


class AnswerText(Struct, frozen=True):
    """The next piece of the answer."""

    text: str


class ToolStep(Struct, frozen=True):
    """Something that the agent does on the way, in a few words."""

    text: str


class StreamedText:
    """Turns the pieces of an answer into text that adds up to exactly the final one.

    The final text has no white space at its ends, and the box may add a remark to it.
    """

    def __init__(self) -> None:
        self._given: list[str] = []
        self._space = ""

    @property
    def has_begun(self) -> bool:
        return bool(self._given)

    def add(self, piece: str) -> str:
        """What to show for a piece. White space at its end waits for the text that follows."""
        text = self._space + piece if self._given else piece.lstrip()
        shown = text.rstrip()
        self._space = text[len(shown) :]
        if shown:
            self._given.append(shown)
        return shown

    def rest_of(self, final: str) -> str:
        given = "".join(self._given)
        return final[len(given) :] if final.startswith(given) else f"\n\n{final}"
