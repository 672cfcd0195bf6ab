"""What a second task on a large repository costs after a one-line edit.

    python -m benchmarks.snapshots [--megabytes 200] [--files 10000] [--repo DIR]

The repository is made up, or is a copy of DIR's files. The worker and the check do next to nothing,
so the time is the box's own. The task is done once on one box, and once by a peer's worker. The
bytes on the wire are all that crossed the loopback, the command's too. Use a quiet machine.
"""

import argparse
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from agentbox.api import work as api
from agentbox.api.agents import AddAgent
from agentbox.api.jobs import ListJobs
from agentbox.api.work_spaces import SetSpace
from agentbox.config.agents import AgentSettings
from agentbox.storage.connection import opened
from benchmarks.common import fresh_box
from tests.mesh.support import CLIENT, connect
from tests.support.box import AGENTBOX
from tests.work.support import git, join

CHECK = '[work.checks.done]\ncommand = ["grep", "-q", "done", "STATE"]\n'
WORKER = AgentSettings(command=("sh", "-c", "cat > /dev/null; echo done >> STATE"))


def make_repo(repo, options):
    if options.repo:
        shutil.copytree(options.repo, repo, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    else:  # Stretches of Python's own library, which compress as source does.
        library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        source = b"".join(path.read_bytes() for path in library)
        rng = random.Random(1)
        for number in range(options.files):
            size = int(rng.expovariate(options.files / options.megabytes / 1e6)) % len(source)
            start = rng.randrange(len(source) - size)
            path = repo / f"part{number // 200}/module{number // 10}/file{number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source[start : start + size])
    (repo / "STATE").write_text("to do\n")
    git(repo, "init")
    git(repo, "add", "--all", "--force", "--intent-to-add")
    return [
        path for name in git(repo, "ls-files", "-z").split("\0") if (path := repo / name).is_file()
    ]


def on_disk(box):
    """Its blobs, and its database as it is once the log has been folded in."""
    with opened(box.home.database) as db:
        pages = db.pragma("page_count") * db.pragma("page_size")
    return pages + sum(path.stat().st_blocks * 512 for path in box.home.blobs.glob("[!.]*"))


def processor_seconds(box):
    """Of the box's process, and of all that it has started."""
    fields = Path(f"/proc/{box.process.pid}/stat").read_text().rpartition(")")[2].split()
    own, started = (int(fields[n]) + int(fields[n + 1]) for n in (11, 13))
    return own / os.sysconf("SC_CLK_TCK"), started / os.sysconf("SC_CLK_TCK")


def await_verdict(box, task):
    """It asks the database, since requests would cross the loopback and cost the box time."""
    with opened(box.home.database) as db:
        query = "SELECT status, CAST(summary AS TEXT) ->> 'attempt' FROM work_tasks WHERE id = ?"
        while (found := db.execute(query, (task,)).get)[0] != "accepted":
            if found[0] in ("open", "exhausted") and found[1]:
                sys.exit("\n".join(step.text for step in box.call(api.GetTask(task)).steps))
            time.sleep(0.05)


def is_busy(box):
    """Trees are removed after the verdict, and the time for that counts too."""
    trees = [*box.home.path.glob("scratch/tmp*"), *box.home.workspaces.glob("*@*")]
    return trees or box.call(ListJobs())


def measure(alice, other, repo, *options):
    def readings():
        wire = int(Path("/proc/net/dev").read_text().split("lo:")[1].split()[0])
        command = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return [on_disk(alice), on_disk(other), wire, command, *processor_seconds(alice)]

    before = readings()
    began = time.monotonic()
    post = [*AGENTBOX, "task", "post", "Finish", "--repo", repo, "--check", "done", "--json"]
    answer = subprocess.run(
        [*post, *options], env=alice.environment, stdout=subprocess.PIPE, check=True
    )
    posted = time.monotonic()
    task = json.loads(answer.stdout)["id"]
    await_verdict(alice, task)
    checked = time.monotonic()
    while any(map(is_busy, (alice, other))):
        time.sleep(1)
    here, there, wire, command, own, started = (
        b - a for a, b in zip(before, readings(), strict=True)
    )
    print(f"  {here / 1e6:.2f} MB more on disk", end="")
    if other is alice:
        print(f"; {posted - began:.1f} s to post, and {checked - posted:.1f} s more to the verdict")
        print(f"  processor: box {own:.1f} s, its sandbox {started:.1f} s, command {command:.1f} s")
    else:
        print(f", {there / 1e6:.2f} MB on the peer's, and {wire / 1e6:.2f} MB on the wire")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.snapshots", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--repo", type=Path)
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_box(CLIENT + CHECK) as alice,
        fresh_box(CLIENT) as bob,
    ):
        files = make_repo(repo := Path(folder, "repo"), parser.parse_args())
        print(f"{sum(path.stat().st_size for path in files) / 1e6:.0f} MB in {len(files):,} files")
        for box in (alice, bob):
            box.call(AddAgent("coder", WORKER))
        connect(alice=alice, bob=bob)
        alice.call(SetSpace("guild", workers=("bob/coder",)))
        join(bob, "alice/guild")
        for number, (title, other, options) in enumerate(
            [
                ("The first task", alice, ()),
                ("The next, after a one-line edit", alice, ()),
                ("The first for a peer's worker", bob, ("--space", "guild")),
                ("The next, after a one-line edit", bob, ("--space", "guild")),
            ]
        ):
            edited = files[len(files) * (number + 1) // 5]
            edited.write_bytes(b"# One more line.\n" + edited.read_bytes())
            print(title, flush=True)
            measure(alice, other, repo, *options)


if __name__ == "__main__":
    main()
