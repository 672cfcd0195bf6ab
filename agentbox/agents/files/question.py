"""What a turn is asked: its words and its files."""

from collections.abc import Iterable
from dataclasses import dataclass

from agentbox.agents.files.workspace import path_of
from agentbox.api.files import File


@dataclass
class Question:
    text: str
    """What was typed, and then what was heard."""
    files: tuple[File, ...] = ()
    is_transcribed: bool = False
    transcript: str = ""
    """Empty when a message is tried again, since its text then holds it already."""
    unheard: str = ""
    """Why its sound was not transcribed."""

    def hear(self, transcript: str) -> None:
        self.text = paragraphs(self.text, transcript)
        self.transcript = transcript
        self.is_transcribed = True


def labels(files: Iterable[File], *, is_transcribed: bool) -> str:
    """A line for each file, which tells the agent what it is and where."""

    def label(file: File) -> str:
        where = f"{file.summary}, in your workspace at {path_of(file)}"
        if not file.is_sound:
            return f"[Attached: {where}]"
        if is_transcribed:
            return f"[Voice note: {where}. Its transcript ends this message.]"
        return f"[Attached: {where}. It was not transcribed.]"

    return "\n".join(map(label, files))


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
