"""Between the user's repository and the box: snapshots, patches and other artifacts."""

import asyncio
import gzip
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentbox.api.work import ARTIFACTS
from agentbox.api.work_records import MAX_ARTIFACT_BYTES, Artifact
from agentbox.cli.shared.terminal import warn
from agentbox.client import Client
from agentbox.errors import Conflict, Invalid, TooLarge, Unavailable, Unprocessable
from agentbox.sandbox.launcher import Sandbox
from agentbox.work.checkout import git

_FIXED_TIME = 946_684_800
"""So that the same files make the same snapshot."""


def upload(box: Client, data: bytes, name: str, role: str = "file") -> Artifact:
    try:
        with box.request("POST", ARTIFACTS, data) as response:
            stored = msgspec.json.decode(response.read(), type=Artifact)
    except Unprocessable as refusal:
        cure = " `git rm --cached FILE` leaves a file out." if role == "snapshot" else ""
        raise Unprocessable(f"{name}: {refusal}{cure}") from None
    return replace(stored, name=name, role=role)


def upload_file(box: Client, path: Path, role: str = "file") -> Artifact:
    if path.stat().st_size > MAX_ARTIFACT_BYTES:
        raise TooLarge(f"{path} is over {MAX_ARTIFACT_BYTES >> 20} MiB, the limit for an artifact.")
    return upload(box, path.read_bytes(), path.name, role)


def download(box: Client, digest: str) -> bytes:
    """`digest` may be just the first digits."""
    if not (digest := digest.strip().lower()).isalnum() or not digest.isascii():
        raise Invalid("An artifact is named by its SHA-256, as `agentbox task show` prints it.")
    with box.request("GET", f"{ARTIFACTS}/{digest}") as response:
        data = response.read()
    if not sha256(data).hexdigest().startswith(digest):
        raise Unavailable("The artifact was damaged on its way. Try again.")
    return data


def snapshot(repo: Path) -> bytes:
    """The tracked files as they now are, committed or not, as a tar.gz."""
    root = repo.resolve()
    packed = io.BytesIO()
    size = 0
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=3, mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w|") as archive,
    ):
        for name in _tracked(root):
            path = root / name
            if not (path.parent.resolve().is_relative_to(root) and os.path.lexists(path)):
                continue
            member = tarfile.TarInfo(name)
            member.mtime = _FIXED_TIME
            if path.is_symlink():
                member.type = tarfile.SYMTYPE
                member.linkname = str(path.readlink())
                archive.addfile(member)
            elif path.is_file():
                status = path.stat()
                member.size = status.st_size
                member.mode = 0o755 if status.st_mode & 0o100 else 0o644
                size += member.size
                _check_size(size, packed.tell())
                with path.open("rb") as file:
                    archive.addfile(member, file)
            else:
                warn(f"note: {name} is a submodule, and is left out.")
    _check_size(size, packed.tell())
    return packed.getvalue()


def apply_patch(repo: Path, patch: bytes) -> bool:
    """Apply all of a patch or none of it. Gives False if the files already have it."""
    root = repo.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return asyncio.run(_apply_to_copies(root, patch, Path(scratch).resolve()))
        except (git.Refused, Unprocessable) as refusal:
            raise Conflict(
                f"The patch does not fit {root}, and nothing was changed:\n{refusal}\n"
                "Check --repo, or merge it by hand: `agentbox task get` prints it."
            ) from None


async def _apply_to_copies(root: Path, patch: bytes, scratch: Path) -> bool:
    """git reads the patch in the sandbox, and sees only copies of the files that it names."""
    from agentbox.work.checkout.sandboxed import run_git

    spawn = Sandbox(scratch).spawn_helper
    copies = scratch / "copies"
    copies.mkdir()
    names = git.paths_in(await run_git(spawn, "touched", copies, patch))
    before = {found for name in names if (found := _file_on_the_way(root, name))}
    for name in before:
        _copy(name, root, copies)
    if not await run_git(spawn, "fit", copies, patch):
        return False
    after = [name for name in names if _file_on_the_way(copies, name) == name]
    _replace(root, before.intersection(names), after, copies)
    return True


def _file_on_the_way(folder: Path, name: str) -> str | None:
    """The file or link with that name, or the one that stands where a folder of it would."""
    for lead in (*reversed(Path(name).parents[:-1]), Path(name)):
        path = git.place(folder, str(lead))
        if path.is_symlink() or path.is_file():
            return str(lead)
    return None


def _replace(root: Path, old: set[str], new: list[str], copies: Path) -> None:
    for name in new:
        if (blocker := _file_on_the_way(root, name)) is None:
            inside = (p for p in (root / name).rglob("*") if p.is_symlink() or not p.is_dir())
            blockers = {str(path.relative_to(root)) for path in inside}
        else:
            blockers = {blocker}
        if kept := blockers - old:
            raise git.Refused(f"{min(kept)} is in the way of {name}")
    for name in old.difference(new):
        (root / name).unlink()
        with suppress(OSError):  # As git does, remove the folders that are left empty.
            for folder in Path(name).parents[:-1]:
                (root / folder).rmdir()
    for name in new:
        _copy(name, copies, root)


def _copy(name: str, source: Path, target: Path) -> None:
    path = git.place(target, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)  # It holds only empty folders by now.
    path.unlink(missing_ok=True)
    shutil.copy(source / name, path, follow_symlinks=False)


def _tracked(root: Path) -> list[str]:
    # These are the only ways in which a repository's own config can make ls-files run a program.
    inert = ["-c", "core.fsmonitor=false", "-c", "protocol.allow=never"]
    listed = subprocess.run(
        ["git", *inert, "ls-files", "-z"],
        cwd=root,
        env=os.environ | {"GIT_ALLOW_PROTOCOL": ""},
        capture_output=True,
    )
    names = sorted(set(map(os.fsdecode, listed.stdout.split(b"\0")[:-1])))
    if not names:
        why = listed.stderr.decode(errors="replace").strip() or "git tracks no file there"
        raise Invalid(f"Cannot take a snapshot of {root}: {why}. Run `git init` and `git add`.")
    if len(names) > git.MAX_TREE_FILES:
        raise TooLarge(f"A snapshot may hold {git.MAX_TREE_FILES} files. Give --repo a subfolder.")
    return names


def _check_size(unpacked: int, packed: int) -> None:
    if unpacked > git.MAX_TREE_BYTES or packed > MAX_ARTIFACT_BYTES:
        raise TooLarge(
            "A snapshot may hold 1 GiB, and 64 MiB once packed. Give --repo a subfolder."
        )
