"""Which files belong to a project although git ignores them, such as a generated `_version.py`."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from agentbox.core.privacy import PrivacyFilter

DEPENDENCIES_AND_CACHES = frozenset(
    {
        *("node_modules", ".venv", ".tox", ".nox", "__pycache__", ".hypothesis", ".gradle"),
        *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".cache", ".ipython", ".npm"),
    }
)
_SOURCE = re.compile(
    r"\.(py[ix]?|pxd|[cm]?[jt]s|[jt]sx|[ch](pp|xx)?|cc|hh|rs|go|java|kt|scala|rb|php|cs|swift|dart"
    r"|exs?|erl|hs|lua|ml|zig)\Z"
)
_EXTENSION_MODULE = re.compile(r"\.(so|node)\Z")
_PRIVATE = re.compile(
    r"secret|credential|passw|private|apikey|^\."
    r"|(^|[._-])(local|env|environment|keys?|tokens?|auth|creds|conf|config|settings)[._-]",
    re.IGNORECASE,
)
_COMPILED_FROM = (".ts", ".tsx", ".mts", ".cts", ".coffee")
_LARGEST_SOURCE_BYTES = 16 << 20


def among(tracked: Collection[str], ignored: Iterable[str], *, built: bool = False) -> list[str]:
    """The ignored source files in folders with tracked files. With `built`, native modules too.

    A script that was compiled from the file beside it is a cache, and would hide a patch to that.
    """
    folders = {name.rpartition("/")[0] for name in tracked}

    def belongs(name: str) -> bool:
        stem = name.removesuffix(".d.ts") if name.endswith(".d.ts") else name.rpartition(".")[0]
        return (
            bool(_SOURCE.search(name) or (built and _EXTENSION_MODULE.search(name)))
            and name.rpartition("/")[0] in folders
            and DEPENDENCIES_AND_CACHES.isdisjoint(name.split("/"))
            and not any(stem + suffix in tracked for suffix in _COMPILED_FROM)
        )

    return list(filter(belongs, ignored))


def may_be_private(root: Path, name: str) -> bool:
    """People also ignore source files to keep their keys in them, so any doubt counts."""
    path = root / name
    if _PRIVATE.search(PurePosixPath(name).name) or path.is_symlink() or not path.is_file():
        return True
    if _EXTENSION_MODULE.search(name):
        return False
    if path.stat().st_size > _LARGEST_SOURCE_BYTES:
        return True
    text = path.read_text("utf-8", "replace")
    return PrivacyFilter().mask(text) != text
