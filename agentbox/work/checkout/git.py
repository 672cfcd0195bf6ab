"""The paths that no patch may touch."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

TESTS = (
    *("tests", "test", "test_*.py", "*_test.py", "conftest.py"),
    *("__tests__", "*.test.*", "*.spec.*", "*_test.go"),
    *("pyproject.toml", "setup.cfg", "tox.ini", "package.json"),
    # These would stand in for pytest, configure it, or be loaded by it.
    *("pytest", "_pytest", "pytest.*", ".pytest.*", "*customize.py", "*.dist-info", "*.egg-info"),
)


def protects(patterns: Iterable[str], path: str) -> bool:
    """A pattern with a slash inside starts at the top; any other matches a name at any depth."""
    parts = PurePosixPath(path).parts
    leads = ["/".join(parts[: n + 1]) for n in range(len(parts))]
    for pattern in (pattern.rstrip("/") for pattern in patterns):
        names = leads if "/" in pattern else parts
        bare = pattern.removeprefix("./").lstrip("/")
        if any(name == bare or fnmatchcase(name, bare) for name in names):
            return True
    return False
