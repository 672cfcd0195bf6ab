"""What a check's folders give to a tree: programs, libraries and variables.

A check and a worker get the same. The tree's own code always comes before an installed copy of it.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from agentbox.config.work import CheckSettings
from agentbox.core.workspaces import SIDE_HOME
from agentbox.errors import NotFound
from agentbox.sandbox.launcher import Equipment, base_env
from agentbox.work.checking import files

HOOKS = Path(__file__).with_name("hooks")

_SITE_PACKAGES = "lib/python*/site-packages"
_FINDER_MAPPING = re.compile(r"^MAPPING\b.*", re.MULTILINE)
_CARGO_DOWNLOADS = ("registry", "git")
# Tools write to these, so the tree has its own.
_NODE_CACHES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")
_OFFLINE = {
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "GOTOOLCHAIN": "local",
    "npm_config_update_notifier": "false",
}


def folders_of(check: CheckSettings) -> list[Path]:
    folders = [Path(path).expanduser() for path in check.environment]
    for folder in folders:
        if not os.access(f"{folder}/", os.R_OK | os.X_OK):
            raise NotFound(
                f"{folder}, which the check lists as its environment, is not a folder that the "
                "box can read."
            )
    return folders


def last_changed(check: CheckSettings) -> tuple[int, ...]:
    """Times that move when a package is installed in the check's environment, or removed."""
    places = [Path(folder) for folder in base_env()["PATH"].split(os.pathsep)]
    for folder in folders_of(check) or [places[0].parent]:
        places += [folder, *sorted(folder.iterdir()), *folder.glob(_SITE_PACKAGES)]
        places += [*folder.glob("registry/cache/*"), *folder.glob("cache/download/*")]
    return tuple(place.stat().st_mtime_ns for place in places if place.exists())


def equip(tree: Path, checks: Sequence[CheckSettings]) -> Equipment:
    """It also links into the tree what tools look for there."""
    folders = list(dict.fromkeys(folder for check in checks for folder in folders_of(check)))
    home = files.make_folder(tree / SIDE_HOME)
    readable = [Path("/proc")]
    programs = []
    sources = [HOOKS, tree, tree / "src"]
    env = {**_OFFLINE, "AGENTBOX_TREE": str(tree)}
    for folder in folders:
        programs.append(folder / "bin")
        if folder.name == "node_modules":
            programs[-1] = folder / ".bin"
            readable.append(folder)
            _link_packages(folder, tree)
        elif folder.name == ".cargo" or (folder / "registry/cache").is_dir():
            readable += _link_cargo(folder, home)
            rustup = Path(os.environ.get("RUSTUP_HOME") or folder.parent / ".rustup")
            readable.append(rustup)
            env |= {"CARGO_HOME": str(home / ".cargo"), "RUSTUP_HOME": str(rustup)}
        else:
            readable += [folder, *_interpreter(folder)]
            sources += _editable_sources(folder, tree)
            if (folder / "cache/download").is_dir():
                env["GOMODCACHE"] = str(folder)
    env["PATH"] = os.pathsep.join(map(str, programs or [Path(sys.executable).parent]))
    env["PYTHONPATH"] = os.pathsep.join(map(str, dict.fromkeys(sources)))
    memory_mb = max(check.memory_mb for check in checks)
    return Equipment(readable, env, [check.command for check in checks], memory_mb)


def _interpreter(folder: Path) -> list[Path]:
    """A virtualenv only links to its own."""
    python = folder / "bin/python"
    return [python.resolve().parents[1] / part for part in ("bin", "lib") if python.exists()]


def _editable_sources(folder: Path, tree: Path) -> Iterator[Path]:
    """An editable install points at the user's own files. These are their places in the tree."""
    installed: list[Path] = []
    for file in folder.glob(f"{_SITE_PACKAGES}/*.pth"):
        lines = file.read_text(errors="replace").splitlines()
        installed += [Path(line) for line in lines if line.startswith("/")]
    for file in folder.glob(f"{_SITE_PACKAGES}/__editable__*_finder.py"):
        for mapping in _FINDER_MAPPING.findall(file.read_text(errors="replace")):
            installed += [Path(path).parent for path in re.findall(r"'(/[^']+)'", mapping)]
    places = (_place_in(tree, path) for path in installed)
    yield from (place for place in places if not (place / "__init__.py").exists())


def _place_in(tree: Path, original: Path) -> Path:
    """Where a folder of the user's repository is in the tree, which may hold just a part of it."""
    above = [original, *original.parents]
    repository = next((folder for folder in above if os.path.lexists(folder / ".git")), above[-1])
    parts = original.relative_to(repository).parts
    places = (tree.joinpath(*parts[start:]) for start in range(len(parts)))
    return next((place for place in places if files.is_direct(place) and place.is_dir()), tree)


def _link_packages(modules: Path, tree: Path) -> None:
    """Node finds an ES module only in a node_modules above the file that imports it."""
    project = _place_in(tree, modules.parent)
    if not (project / "package.json").exists():
        project = tree

    def fill(source: Path, target: Path) -> None:
        files.make_folder(target)
        for entry in source.iterdir():
            if entry.name.startswith("@") and entry.is_dir():
                fill(entry, target / entry.name)
            elif entry.name not in _NODE_CACHES:
                files.link(target / entry.name, _package(entry, modules, project, tree))

    fill(modules, project / "node_modules")


def _package(entry: Path, modules: Path, project: Path, tree: Path) -> Path:
    """A workspace's package is a link back into the repository, and so into the tree."""
    with suppress(OSError):
        original = Path(os.path.normpath(entry.parent / entry.readlink()))
        place = Path(os.path.normpath(project / os.path.relpath(original, modules.parent)))
        if "node_modules" not in original.parts and place.is_relative_to(tree):
            return place
    return entry


def _link_cargo(cargo_home: Path, home: Path) -> list[Path]:
    """Not the whole of it, which holds the user's token for publishing."""
    own = files.make_folder(home / ".cargo")
    downloads = [cargo_home / name for name in _CARGO_DOWNLOADS if (cargo_home / name).is_dir()]
    for folder in downloads:
        files.link(own / folder.name, folder)
    return [cargo_home / "bin", *downloads]
