"""Random repositories, and random edits. A worker runs this too, so it needs only Python."""

import hashlib
import os
import random
import shutil
import subprocess
from pathlib import Path

NAMES = [
    *("a", "b", "c.py", "src", "lib", ".config", ".claude", "skills", ".hidden", "README.md"),
    *("two words", " lead", "trail ", "é", "e\u0301", "日本語", "-rf", "--", "a\tb", "line\nbreak"),
    *('"quoted"', "back\\slash", "*", "[x]", ":(top)x", "#x", "!x", "a b", "n" * 120),
    *("x.txt", "y.bat", "z.dat", "u.utf16", ".gitattributes", ".gitkeep", os.fsdecode(b"\xff\xfe")),
]
ATTRIBUTES = (
    b"* text=auto\n*.bat text eol=crlf\n*.dat filter=upper -diff\n*.txt ident merge=union\n"
    b"*.utf16 -text\n*.py diff=python whitespace=trailing-space export-ignore\n"
)


def git(folder, *words):
    settings = ["user.name=T", "user.email=t@example.org", "core.safecrlf=false"]
    command = ["git", *(word for one in settings for word in ("-c", one)), *words]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def walk(root):
    """The folders and the files, less any `.git`, and a worker's own home."""
    folders, files = [root], []
    for folder in folders:
        for path in sorted(folder.iterdir()):
            if path.name not in (".git", ".agentbox"):
                (folders if path.is_dir() and not path.is_symlink() else files).append(path)
    return folders, files


def picture(root):
    return {
        str(path.relative_to(root)): ("link", os.readlink(path))  # noqa: PTH115
        if path.is_symlink()
        else ("program" if path.stat().st_mode & 0o100 else "file", path.read_bytes())
        for path in walk(root)[1]
    }


def fingerprint(root):
    return hashlib.sha256(ascii(sorted(picture(root).items())).encode()).hexdigest()


def content(rng):
    words = [b"one", b"two ", b"\tthree", b"$Id$", b"", b"\xe9", b"--- a/x", b"<<<<<<< x", b"\\ No"]
    lines = [rng.choice(words) for _ in range(rng.randrange(40))]
    return rng.choice(
        [
            b"",
            b"\n".join(lines),
            b"\n".join([*lines, b""]),
            b"\r\n".join([*lines, b""]),
            b"".join(line + rng.choice([b"\n", b"\r\n", b"\r"]) for line in lines),
            "text\r\n".encode("utf-16"),
            b"\0" + rng.randbytes(rng.choice([9, 5000, 300_000])),
        ]
    )


def free_name(rng, root):
    while True:
        path = rng.choice(walk(root)[0]) / rng.choice(NAMES)
        # A new folder in .config/ counts as a program's settings, unless the project has one.
        if (
            not os.path.lexists(path)
            and path != root / ".config"
            and len(path.parts) < len(root.parts) + 6
        ):
            return path


def create(rng, path):
    kind = rng.random()
    if path.name == ".gitattributes":
        path.write_bytes(ATTRIBUTES)
    elif kind < 0.25:
        path.mkdir()
        create(rng, path / rng.choice(NAMES))
    elif kind < 0.4:
        path.symlink_to(rng.choice([*NAMES, ".", "../a", "/nowhere", "t" * 150]))
    else:
        path.write_bytes(content(rng))
        path.chmod(rng.choice([0o644, 0o644, 0o755]))


def nest(rng, path):
    path.mkdir()
    (path / "inner").write_bytes(content(rng))
    create(rng, path / rng.choice(NAMES))
    git(path, "init")
    git(path, "add", "--all")
    git(path, "commit", "--message", "Nested")


def grow(root, seed):
    rng = random.Random(seed)
    (root / ".config/tool").mkdir(parents=True)
    (root / ".config/tool/settings").write_bytes(content(rng))
    git(root, "init")
    git(root, "config", "core.autocrlf", rng.choice(["true", "false", "input"]))
    git(root, "config", "filter.upper.clean", "tr a-z A-Z")
    if rng.random() < 0.7:
        (root / ".gitattributes").write_bytes(ATTRIBUTES)
    for _ in range(rng.randrange(5, 25)):
        create(rng, free_name(rng, root))
    if rng.random() < 0.4:
        nest(rng, free_name(rng, root))
    git(root, "add", "--all")
    git(root, "commit", "--message", "Begin")
    return root


def remove(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def edit_once(rng, root):
    folders, files = walk(root)
    path = rng.choice(files + folders[1:])
    other = rng.choice(files + folders[1:])
    is_plain = path.is_file() and not path.is_symlink()
    match rng.choice(
        ["create", "nest", "remove", "replace", "move", "swap", "mode", "patch", "flip"]
    ):
        case "create":
            create(rng, free_name(rng, root))
        case "nest":
            nest(rng, free_name(rng, root))
        case "remove":
            remove(path)
        case "replace":
            remove(path)
            create(rng, path)
        case "move" if path not in (target := free_name(rng, root)).parents:
            path.rename(target)
        case "swap" if path != other and path not in other.parents and other not in path.parents:
            path.rename(root / "swapping")
            other.rename(path)
            (root / "swapping").rename(other)
        case "mode" if is_plain:
            path.chmod(path.stat().st_mode ^ 0o111)
        case "patch" if is_plain:
            data = path.read_bytes()
            at = rng.randrange(len(data) + 1)
            path.write_bytes(data[:at] + content(rng)[:50] + data[at + rng.randrange(9) :])
        case "flip" if is_plain:  # With its size and its time of modification as they were.
            before = path.stat()
            path.write_bytes(path.read_bytes().swapcase())
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def edit(root, seed):
    """Then it does one of the things that workers do to their repository."""
    rng = random.Random(seed)
    root = Path(root).resolve()
    for _ in range(rng.randrange(1, 15)):
        if walk(root)[1]:
            edit_once(rng, root)
    (root / "done").write_text("At least this has changed.")
    match rng.choice(["nothing", "nothing", "commit", "start afresh"]):
        case "commit":
            git(root, "add", "done")
            git(root, "commit", "--allow-empty", "--message", "Done")
            git(root, "gc", "--prune=now")
        case "start afresh":
            shutil.rmtree(root / ".git")
            git(root, "init")
