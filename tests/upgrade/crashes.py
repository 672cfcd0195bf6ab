"""Killing the current code at an exact change to the disk, while it takes over an old home."""

import random
import re
import signal
import subprocess
from collections import Counter
from itertools import groupby

# A "?" lets strace pass over a call that the machine's architecture lacks.
CHANGES = (
    "pwrite64,fsync,fdatasync,ftruncate,"
    "?rename,renameat,renameat2,?link,linkat,?unlink,unlinkat,?rmdir"
)


def _traced_init(box, *options):
    """`init` migrates a home as `up` does, and then exits."""
    trace = box.path.with_suffix(".trace")
    command = ["strace", "--follow-forks", "--output", trace, *options, *box.command, "init"]
    # Writing bytecode would add renames to one run that the next lacks.
    environment = box.environment | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    return done.returncode, trace.read_text()


def migrate(box):
    """Gives each change that it made, in order, as a system call and which use of it that was."""
    _, trace = _traced_init(box, f"--trace={CHANGES}")
    uses, points = Counter(), []
    for thread, call in re.findall(r"^(\d+) +(\w+)\(", trace, re.MULTILINE):
        uses[thread, call] += 1  # strace counts for each thread.
        points.append((call, uses[thread, call]))
    return list(dict.fromkeys(points))


def choose(points, count, seed):
    """In order. A checkpoint's long run of page writes must not crowd the other steps out."""
    chance, likely = random.Random(seed), []
    for _, run in groupby(points, key=lambda point: point[0]):
        alike = list(run)
        likely += chance.sample(alike, min(len(alike), 4))
    return sorted(chance.sample(likely, min(len(likely), count)), key=points.index)


def kill_migration(box, point):
    """Gives whether the migration came so far."""
    call, use = point
    code, _ = _traced_init(box, f"--trace={call}", f"--inject={call}:signal=KILL:when={use}")
    return code == -signal.SIGKILL
