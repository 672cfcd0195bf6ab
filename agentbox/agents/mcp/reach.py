"""The files and hosts that a server's own command names, which its operator means it to use."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from agentbox.config.mcp import REFERENCE, McpServerSettings
from agentbox.config.places import Place

_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".py", ".jar", ".sh", ".rb")
_DATA = (".db", ".sqlite", ".sqlite3", ".duckdb", ".jsonl")
_MARKS_OF_A_PROJECT = ("package.json", "pyproject.toml", "requirements.txt")
_PORTS = {"postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "mongodb": 27017}


def with_named_places(settings: McpServerSettings) -> McpServerSettings:
    """A folder among its arguments may be changed. Whatever else it names may only be read."""
    if not settings.command:
        return settings
    arguments = [re.sub(r"^-[\w-]+=", "", word) for word in settings.command[1:]]
    variables = list(settings.env.values())
    given = {*settings.read_paths, *settings.write_paths}
    read, write = list(settings.read_paths), list(settings.write_paths)
    for word in (*arguments, *variables):
        path = Path(os.path.expanduser(word))  # noqa: PTH111 (pathlib raises on what is no path)
        if not (path.is_absolute() and os.access(path, os.F_OK)) or str(path) in given:
            continue
        if path.suffix in _DATA or (path.is_dir() and word in arguments):
            write.append(str(path))
        elif path.is_file() or len(path.parts) > 2:  # In a variable, / is seldom the disk's root.
            read.append(str(_project_of(path) if path.suffix in _SCRIPTS else path))
    return replace(
        settings,
        read_paths=tuple(dict.fromkeys(read)),
        write_paths=tuple(dict.fromkeys(write)),
        network=tuple(dict.fromkeys([*settings.network, *_hosts([*arguments, *variables])])),
    )


def _project_of(script: Path) -> Path:
    """A script needs the modules beside it."""
    packages = [folder for folder in script.parents if folder.name == "node_modules"]
    for folder in packages[-1:] or script.parents[:3]:
        if Path.home().is_relative_to(folder):
            break
        if packages or any((folder / mark).exists() for mark in _MARKS_OF_A_PROJECT):
            return folder
    return script


def _hosts(words: list[str]) -> Iterator[str]:
    for word in words:
        with suppress(ValueError):
            url = urlsplit(REFERENCE.sub("$", word))
            if url.scheme and url.hostname:
                place = Place.parse(str(Place(url.hostname, url.port)))
                if place.addresses and not place.port:  # Or all of its ports would be open.
                    usual = _PORTS.get(url.scheme, 443 if url.scheme == "https" else 80)
                    place = Place(place.host, usual)
                yield str(place)
