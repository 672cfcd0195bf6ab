"""Spotting a failing cell's repair, and telling whether two errors are alike. No I/O."""

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from agentbox.api.harness_learning import MAX_RULE_CHARS, DistilledLesson
from agentbox.clip import shortened
from agentbox.harness.kernels.session import Cell

MAX_CODE_CHARS = 8000
MAX_CELLS_TO_REPAIR = 3
MAX_REPAIR_LINES = 5
MAX_CHANGE, MAX_COMPARISONS = 0.25, 10_000
SIMILAR = 0.6
ERROR_CHARS = 90

# In these the quoted name is the whole error, and the rest is boilerplate.
ABOUT_A_NAME = ("NameError", "ModuleNotFoundError", "ImportError", "AttributeError")
NO_LESSON = ("KernelDied", "KeyboardInterrupt", "SystemExit")

_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"\w+|\S")


@dataclass(frozen=True)
class Repair:
    cells: list[Cell]
    """From the failure to the cell that worked."""
    added: list[str]


@dataclass
class Repairs:
    """Watches one session's cells."""

    _since_failure: list[Cell] = field(default_factory=list)

    def see(self, cell: Cell) -> Repair | None:
        error = cell.result.exception
        if cell.result.outcome != "ok" or len(cell.code) > MAX_CODE_CHARS:
            teaches = error and cell.result.outcome == "exception" and error.type not in NO_LESSON
            self._since_failure = [cell] if teaches and len(cell.code) <= MAX_CODE_CHARS else []
        elif self._since_failure:
            cells = [*self._since_failure, cell]
            added = repair_lines(cells[0].code, [step.code for step in cells[1:-1]], cell.code)
            self._since_failure = [] if added or len(cells) > MAX_CELLS_TO_REPAIR else cells
            return Repair(cells, added) if added else None
        return None


def lines_of(code: str) -> list[str]:
    return [line.strip() for line in code.splitlines() if line.strip()]


def repair_lines(failed: str, between: list[str], worked: str) -> list[str]:
    """What was added to make the failed code work; nothing if `worked` is other work."""
    old = lines_of(failed)
    new = lines_of(worked)
    if old == new:
        added = [line for code in between for line in lines_of(code)]
    else:
        added = _without(new, old)
        removed = _tokens(_without(old, new))
        fresh = _tokens(added)
        whole = _tokens(old)
        # A token or two say too little, and comparing a great many takes too long.
        if len(whole) < 3 or len(removed) * len(fresh) > MAX_COMPARISONS:
            return []
        blocks = SequenceMatcher(None, removed, fresh, autojunk=False).get_matching_blocks()
        if len(removed) - sum(block.size for block in blocks) >= MAX_CHANGE * len(whole):
            return []
    return added if len(added) <= MAX_REPAIR_LINES else []


def _without(lines: list[str], others: list[str]) -> list[str]:
    known = set(others)
    return [line for line in lines if line not in known]


def _tokens(lines: list[str]) -> list[str]:
    return _TOKEN.findall("\n".join(lines))


def rule_for(error: str, added: list[str]) -> str:
    first_line = shortened(error.partition("\n")[0], ERROR_CHARS)
    return shortened(f"After {first_line}, this worked: {'; '.join(added)}", MAX_RULE_CHARS)


def likeness(error: str, lesson: DistilledLesson) -> float:
    """From 0 to 1: how well a lesson fits an error such as `KeyError: 'id'`."""
    kind, _, message = error.partition(": ")
    known = _words(f"{lesson.error or ''} {lesson.rule} {lesson.scope} {lesson.evidence_claim}")
    words = _words(error)
    share = len(words & known) / max(len(words), 1)
    if lesson.error is None:
        return max(share, SIMILAR) if kind.lower() in known else share
    names = _words(" ".join(re.findall(r"'([^']*)'", message))) if kind in ABOUT_A_NAME else set()
    return share if lesson.error.startswith(f"{kind}:") and names <= known else 0


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
