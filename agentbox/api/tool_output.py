"""A program's output as a terminal would finally show it, which is all that a model needs."""

import re
from typing import TypeVar

from msgspec.structs import replace

from agentbox.api.harness import CellResult, CommandResult, LateOutput

T = TypeVar("T")
_CONTROL = re.compile(
    r"([\r\n\b]"
    r"|\x1b\[[0-?]*[ -/]*[@-~]"  # Colours, and moves of the cursor.
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # Titles and links.
    r"|\x1b[ -/]*[0-~]?)"
)
_MOVE = re.compile(r"\x1b\[([0-9]{0,4})([ABFGK])")
_GAP = re.compile(r"\[[\d,]+ bytes left out\]\n")


def as_shown(result: T) -> T:
    """A copy of a tool's result, with what was printed in it rendered."""
    if not isinstance(result, CellResult | CommandResult | LateOutput):
        return result
    shown = replace(result, stdout=render(result.stdout), stderr=render(result.stderr))
    if isinstance(shown, CellResult):
        shown.late_output = [as_shown(late) for late in shown.late_output]
    return shown


def render(output: str) -> str:
    if not re.search(r"[\r\b\x1b]", output):
        return output
    screen = _Screen()
    for position, token in enumerate(_CONTROL.split(_without_cut_redraws(output))):
        if position % 2:
            screen.obey(token)
        else:
            screen.write(token)
    return "\n".join(screen.lines)


def _without_cut_redraws(output: str) -> str:
    """Where output was clipped within a line that is redrawn, the halves were never shown."""
    if not (gap := _GAP.search(output)):
        return output
    start, end = output[: gap.start()], output[gap.end() :]
    last_line = start.removesuffix("\n").rpartition("\n")[2]
    if "\r" in last_line:
        start = start.removesuffix(f"{last_line}\n")
    return start + gap[0] + re.sub(r"\A[^\r\n]*\r(?!\n)", "", end)


class _Screen:
    def __init__(self) -> None:
        self.lines = [""]
        self._row = self._column = 0

    def write(self, text: str) -> None:
        line, end = self.lines[self._row], self._column + len(text)
        self.lines[self._row] = line[: self._column] + text + line[end:]
        self._column = end

    def obey(self, control: str) -> None:
        move = _MOVE.fullmatch(control)
        count, command = (int(move[1] or 0), move[2]) if move else (0, control)
        line = self.lines[self._row]
        if command == "\n" and self._row + 1 == len(self.lines):
            self.lines.append("")
        if command in ("\n", "B"):
            self._row = min(self._row + max(count, 1), len(self.lines) - 1)
        elif command in ("A", "F"):
            self._row = max(self._row - max(count, 1), 0)
        elif command == "K":
            self.lines[self._row] = "" if count else line[: self._column]
        elif command == "\b":
            self._column = max(self._column - 1, 0)
        if command in ("\r", "\n", "F", "G"):
            self._column = 0
