"""Between the user's repository and the box: snapshots, patches and other artifacts."""

import gzip
import io
import os
import subprocess
import tarfile
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentbox.api.work import ARTIFACTS
from agentbox.api.work_records import MAX_ARTIFACT_BYTES, Artifact
from agentbox.cli.terminal import warn
from agentbox.client import Client
from agentbox.errors import Conflict, Invalid, TooLarge, Unavailable
from agentbox.work import tree

_FIXED_TIME = 946_684_800
"""So that the same files make the same snapshot."""


def upload(box: Client, data: bytes, name: str, role: str = "file") -> Artifact:
    with box.request("POST", ARTIFACTS, data) as response:
        stored = msgspec.json.decode(response.read(), type=Artifact)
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
    root, packed, size = repo.resolve(), io.BytesIO(), 0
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
                member.type, member.linkname = tarfile.SYMTYPE, str(path.readlink())
                archive.addfile(member)
            elif path.is_file():
                status = path.stat()
                member.size, member.mode = (
                    status.st_size,
                    0o755 if status.st_mode & 0o100 else 0o644,
                )
                _check_size(size := size + member.size, packed.tell())
                with path.open("rb") as file:
                    archive.addfile(member, file)
            else:
                warn(f"note: {name} is a submodule, and is left out.")
    _check_size(size, packed.tell())
    return packed.getvalue()


def bring_home(repo: Path, patch: bytes) -> bool:
    """Apply all of a patch or none of it. Gives False if the files already have it."""
    with tree.own_repository(root := repo.resolve()) as repository:
        try:
            tree.git(root, repository, "apply", "--whitespace=nowarn", stdin=patch)
        except tree.Refused as refusal:
            try:
                tree.git(root, repository, "apply", "--reverse", "--check", stdin=patch)
            except tree.Refused:
                raise Conflict(
                    f"The patch does not fit {root}, and nothing was changed:\n{refusal}\n"
                    "Check --repo, or merge it by hand: `agentbox task get` prints it."
                ) from None
            return False
    return True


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
    if len(names) > tree.MAX_TREE_FILES:
        raise TooLarge(f"A snapshot may hold {tree.MAX_TREE_FILES} files. Give --repo a subfolder.")
    return names


def _check_size(unpacked: int, packed: int) -> None:
    if unpacked > tree.MAX_TREE_BYTES or packed > MAX_ARTIFACT_BYTES:
        raise TooLarge(
            "A snapshot may hold 1 GiB, and 64 MiB once packed. Give --repo a subfolder."
        )
