"""Search the working directory. It runs in the sandbox, since a pattern can take for ever."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from agentbox.api.harness import AciSearchRepo, Hit, Hits
from agentbox.clip import MAX_OUTPUT_BYTES
from agentbox.harness.wire import PACKAGES

SKIPPED = {".git", ".cache", ".venv", "node_modules", "__pycache__", PACKAGES}
MAX_FILE_BYTES = 16 << 20
SNIPPET_CHARS = 200
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def glob_pattern(glob: str) -> re.Pattern[str]:
    anchored = glob.removeprefix("./") if "/" in glob else f"**/{glob or '*'}"
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", anchored.rstrip("/"))
    return re.compile("".join(_WILDCARDS.get(p, re.escape(p)) for p in parts) + "(?:/.*)?", re.S)


def texts(glob: str) -> Iterator[tuple[str, str]]:
    wanted = glob_pattern(glob)
    skipped = SKIPPED - set(glob.split("/"))
    for folder, folders, names in os.walk("."):
        folders[:] = sorted(set(folders) - skipped)
        for path in (Path(folder, name) for name in sorted(names)):
            try:
                if not wanted.fullmatch(str(path)) or path.is_symlink() or not path.is_file():
                    continue
                data = path.read_bytes() if path.stat().st_size <= MAX_FILE_BYTES else b""
            except OSError:
                continue
            if b"\0" not in data:
                text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
                yield os.fsencode(path).decode(errors="replace"), text.removesuffix("\n")


def search(request: AciSearchRepo) -> Hits:
    find = re.compile(request.query).search
    hits = []
    total = 0
    room = MAX_OUTPUT_BYTES - 100
    for path, text in texts(request.path_glob):
        for number, match in enumerate(map(find, text.split("\n")), start=1):
            total += bool(match)
            if match and total <= request.max_results:
                start = max(0, match.start() - SNIPPET_CHARS // 2)
                hit = Hit(path, number, match.string[start : start + SNIPPET_CHARS])
                room -= len(msgspec.json.encode(hit)) + 1
                if room > 0:
                    hits.append(hit)
    return Hits(hits, total, truncated=total > len(hits))


if __name__ == "__main__":
    try:
        found = search(msgspec.json.decode(sys.stdin.buffer.read(), type=AciSearchRepo))
    except (re.error, OverflowError, RecursionError) as error:
        sys.exit(f"it is no regular expression ({error})")
    sys.stdout.buffer.write(msgspec.json.encode(found))
