"""Laying rows out in columns, with no character lost."""

import sys
from collections.abc import Sequence
from itertools import zip_longest

_GAP = "  "
_NARROWEST = 24
"""No column is squeezed below this, so a time or a short phrase stays on one line."""

Row = Sequence[str]


def one_line_each(rows: Sequence[Row]) -> str:
    return _aligned(rows, _widths(rows))


def within(window: int, rows: Sequence[Row], headings: Row) -> str:
    """Long cells are wrapped. If that is not enough, each row becomes a list of its own."""
    if not headings:
        return _labelled(rows, window)
    filled = [at for at in range(len(headings)) if any(row[at] for row in rows)]
    cells = [[row[at] for at in filled] for row in [headings, *rows]]
    if (widths := _fitted(cells, window)) is not None:
        return _aligned(cells, widths)
    return "\n\n".join(_labelled(_facts(cells[0], row), window) for row in cells[1:])


def width(text: str) -> int:
    """In a terminal's columns: two for most CJK and emoji, and none for a combining mark."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _widths(rows: Sequence[Row]) -> list[int]:
    return [max(map(width, column)) for column in zip(*rows, strict=True)]


def _facts(headings: Row, row: Row) -> list[Row]:
    return [(heading, cell) for heading, cell in zip(headings, row, strict=True) if cell]


def _labelled(rows: Sequence[Row], window: int) -> str:
    """Only the last column is wrapped, as a label may be a command to copy."""
    labels = _widths(rows)[:-1]
    room = window - sum(labels) - len(_GAP) * len(labels)
    return _aligned(rows, [*labels, room if room >= _NARROWEST else sys.maxsize])


def _fitted(rows: Sequence[Row], window: int) -> list[int] | None:
    """The widths with the widest columns squeezed, or `None` if that would break a key or path."""
    widths = [min(each, window + 1) for each in _widths(rows)]
    room = window - len(_GAP) * (len(widths) - 1)
    if sum(widths) <= room:
        return widths
    columns = list(zip(*rows, strict=True))
    # A long word in the last column's sentences can run over, as nothing stands beside it.
    columns[-1] = tuple(cell for cell in columns[-1] if " " not in cell)
    least = [
        min(most, max(_NARROWEST, _longest_word(column)))
        for most, column in zip(widths, columns, strict=True)
    ]
    if sum(least) > room:
        return None
    while sum(widths) > room:
        squeezable = [at for at, each in enumerate(widths) if each > least[at]]
        widths[max(squeezable, key=widths.__getitem__)] -= 1
    return widths


def _longest_word(cells: Row) -> int:
    words = (word for cell in cells for word in cell.split(" "))
    return max((len(word) for word in words if word.isascii()), default=0)


def _aligned(rows: Sequence[Row], widths: list[int]) -> str:
    lines = []
    for row in rows:
        for *first, last in zip_longest(*map(_wrapped, row, widths), fillvalue=""):
            lines.append(_GAP.join([*map(_padded, first, widths), last]).rstrip())
    return "\n".join(lines)


def _padded(text: str, room: int) -> str:
    return text + " " * (room - width(text))


def _wrapped(cell: str, room: int) -> list[str]:
    """A key or a URL is never broken. Chinese or Thai, which have no spaces, must be."""
    if width(cell) <= room:
        return [cell]
    from rich.cells import chop_cells

    lines: list[str] = []
    for word in cell.split(" "):
        if lines and width(f"{lines[-1]} {word}") <= room:
            lines[-1] += f" {word}"
        else:
            lines += [word] if word.isascii() else chop_cells(word, room)
    return lines
