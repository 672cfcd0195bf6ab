"""Laying rows out in columns, with no character lost."""

import sys
from collections.abc import Sequence
from itertools import zip_longest

_GAP = "  "
_NARROWEST = 14
"""No column is squeezed below this."""

Row = Sequence[str]


def one_line_each(rows: Sequence[Row]) -> str:
    return _aligned(rows, _widths(rows))


def within(window: int, rows: Sequence[Row], headings: Row) -> str:
    """Long cells are wrapped. If that is not enough, the widest columns go below each row."""
    if not headings:
        return _labelled(rows, window)
    filled = [at for at in range(len(headings)) if any(row[at] for row in rows)]
    columns = {at: [row[at] for row in [headings, *rows]] for at in filled}
    while (widths := _fitted(list(columns.values()), window)) is None:
        # The first column says what the row is about, so it stays.
        del columns[max(list(columns)[1:], key=lambda at: _longest_word(columns[at]))]
    moved = [at for at in filled if at not in columns]
    lines = [_aligned([[headings[at] for at in columns]], widths)]
    for row in rows:
        lines.append(_aligned([[row[at] for at in columns]], widths))
        if below := [(_GAP + headings[at], row[at]) for at in moved if row[at]]:
            lines.append(_labelled(below, window))
    return "\n".join(lines)


def width(text: str) -> int:
    """In a terminal's columns: two for most CJK and emoji, and none for a combining mark."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _widths(rows: Sequence[Row]) -> list[int]:
    return [max(map(width, column)) for column in zip(*rows, strict=True)]


def _labelled(rows: Sequence[Row], window: int) -> str:
    """Only the last column is wrapped, as a label may be a command to copy."""
    labels = _widths(rows)[:-1]
    room = window - sum(labels) - len(_GAP) * len(labels)
    return _aligned(rows, [*labels, room if room >= _NARROWEST else sys.maxsize])


def _fitted(columns: Sequence[Row], window: int) -> list[int] | None:
    """The widths with the widest columns squeezed, or `None` if that would break a key or path."""
    widths = [min(max(map(width, column)), window) for column in columns]
    room = window - len(_GAP) * (len(widths) - 1)
    # A long word in the last column's sentences can run over, as nothing stands beside it.
    unbroken = [*columns[:-1], [cell for cell in columns[-1] if " " not in cell]]
    least = [
        min(most, max(_NARROWEST, _longest_word(column)))
        for most, column in zip(widths, unbroken, strict=True)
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
