"""What the box does to a task's files, as a program for the sandbox. `trees.py` calls it.

It works on the current folder. Its input is the length of its arguments, those in MessagePack, and
then the snapshot. Names travel as bytes, since they need not be UTF-8.
"""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from agentbox.work.checkout import archive, patches, paths, unpacking, workspace
from agentbox.work.checkout.archive import Entry
from agentbox.work.checkout.paths import REFUSED, Change, Refused


def _snapshot() -> Iterator[Entry]:
    return archive.entries(sys.stdin.buffer)


def unpack() -> None:
    unpacking.unpack(_snapshot(), Path.cwd())


def check_out(inherited: bytes) -> None:
    workspace.check_out(Path.cwd(), _snapshot(), inherited)


def apply(patch: bytes, only: list[str] | None) -> list[Change]:
    changes = patches.apply(Path.cwd(), patch, None if only is None else set(only))
    return [Change(paths.shown(path), kind) for path, kind in changes]


def diff(inherited: bytes, since: int) -> tuple[bytes, bytes]:
    """The patch, and the files whose whole content must be checked for secrets, as a tar.gz."""
    tree = Path.cwd()
    patch = workspace.diff(tree, _snapshot(), inherited, since)
    # A delta copies runs of bytes from the old file, so it may show only part of a secret.
    if b"GIT binary patch\ndelta " not in patch:
        return patch, b""
    names = (name for name in patches.touched(patch) if paths.file_on_the_way(tree, name) == name)
    return patch, b"".join(archive.pack(tree, names))


def touched(given: list[bytes]) -> list[bytes]:
    return [os.fsencode(name) for patch in given for name in patches.touched(patch)]


def write_versions(names: list[bytes], given: list[bytes]) -> None:
    patches.write_versions(Path.cwd(), _snapshot(), set(map(os.fsdecode, names)), given)


def merge(ours: str, histories: list[list[str]], into: str) -> None:
    here = Path.cwd()
    versions = [[here / version for version in history] for history in histories]
    patches.merge_histories(here / ours, versions, here / into)


def compare(old: str, new: str) -> bytes:
    return patches.compare(Path.cwd() / old, Path.cwd() / new)


def main(verb: str) -> None:
    verbs: list[Callable[..., object]] = [unpack, check_out, apply, diff]
    verbs += [touched, write_versions, merge, compare]
    act = {one.__name__: one for one in verbs}[verb]
    given = sys.stdin.buffer
    arguments = msgspec.msgpack.decode(given.read(int.from_bytes(given.read(8))))
    try:
        sys.stdout.buffer.write(msgspec.msgpack.encode(act(*arguments)))
    except (Refused, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(REFUSED if isinstance(error, Refused) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(0)  # A tidy exit would free each object, one by one.
