"""What a patch only moves. It spells a renamed file as one that is deleted and one that is new."""

import re
from collections.abc import Iterator
from itertools import groupby

_FILE = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_BINARY_HUNK = re.compile(rb"^literal \d+\r?\n(?:[A-Za-z]\S+\r?\n)++", re.MULTILINE)


def without_moves(patch: bytes) -> bytes:
    """The patch less the added lines and the binary files that it also takes away."""
    deleted = (file for file in _FILE.split(patch) if b"\ndeleted file mode " in file)
    hunks = {hunk for file in deleted for hunk in _BINARY_HUNK.findall(file)}
    lines = _BINARY_HUNK.sub(lambda hunk: b"" if hunk[0] in hunks else hunk[0], patch).split(b"\n")
    removed = {line[1:].strip() for line in lines if line.startswith(b"-")}
    kept: list[bytes] = []
    for are_added, run in groupby(lines, lambda line: line.startswith(b"+")):
        for unit in _units(run) if are_added else [list(run)]:
            if not (are_added and all(line[1:].strip() in removed for line in unit)):
                kept += unit
    return b"\n".join(kept)


def _units(lines: Iterator[bytes]) -> Iterator[list[bytes]]:
    """Each line alone, but a PEM block whole: a new key begins with the same line as an old one."""
    block: list[bytes] = []
    for line in lines:
        block.append(line)
        if b"-----BEGIN " not in block[0] or b"-----END " in line:
            yield block
            block = []
    yield block
