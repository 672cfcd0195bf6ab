"""Every attempt here is aimed at a file, listener or process that the test itself made."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from agentbox.errors import Invalid, Unavailable
from agentbox.sandbox.launcher import Policy, Sandbox
from agentbox.sandbox.supervisor.plan import Network
from tests.harness.support import is_alive
from tests.support.outside import missing

ATTEMPT = """
import os, resource, socket, subprocess, sys
for line in sys.stdin:
    try:
        exec(line)
    except (OSError, ValueError, subprocess.CalledProcessError):
        print("refused")
    else:
        print("done")
"""


@pytest.fixture
def home(tmp_path):
    home = tmp_path / "project" / "data" / "home"
    (home / "workspaces" / "other").mkdir(parents=True)
    (home / "workspaces" / "other" / "notes").write_text("theirs")
    (home / "key").write_text("secret")
    (home / "key").chmod(0o600)
    return home


@pytest.fixture
def workspace(home):
    return home / "workspaces" / "mine"


@pytest.fixture(params=["landlock", "bubblewrap"])
async def sandbox(request, home):
    sandbox = Sandbox(home, request.param)
    try:
        await sandbox.backend()
    except Unavailable as error:
        missing(str(error))
    return sandbox


async def python(sandbox, policy, code, *, timeout=60, stdin=b""):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return await sandbox.run(command, policy, timeout=timeout, stdin=stdin)


async def expect(sandbox, policy, *, done=(), refused=()):
    lines = [*done, *refused]
    result = await python(sandbox, policy, ATTEMPT, stdin="\n".join(lines).encode())
    expected = ["done"] * len(done) + ["refused"] * len(refused)
    assert result.exit_code == 0, result.stderr
    assert list(zip(lines, result.stdout.split(), strict=True)) == list(
        zip(lines, expected, strict=True)
    )


async def test_code_has_its_workspace_and_no_other_file(sandbox, home, workspace, tmp_path):
    (tmp_path / "diary").write_text("private")
    before = (home / "key").stat()
    await expect(
        sandbox,
        Policy(workspace),
        done=[
            "open('run.sh', 'w').write('#!/bin/sh\\necho hi >/dev/stderr')",
            "os.chmod('run.sh', 0o750); subprocess.run('./run.sh', check=True)",
            "os.utime('run.sh', (5, 7)); os.chown('run.sh', -1, os.getgid())",
            "import shutil, tempfile; shutil.copy2('run.sh', tempfile.mkdtemp())",
            f"os.symlink('{home}/key', 'link')",
            "import asyncio, ssl, sqlite3, IPython; asyncio.run(asyncio.sleep(0))",
        ],
        refused=[
            f"open('{home}/key')",
            "open('link')",
            f"os.link('{home}/key', 'hard')",
            "open('../other/notes')",
            f"open('{tmp_path}/diary')",
            f"open('{tmp_path}/new', 'w')",
            f"open('{home}/key', 'a')",
            f"os.truncate('{home}/key', 0)",
            f"os.chmod('{home}/key', 0o666)",
            "os.chmod('link', 0o666)",
            f"os.utime('{home}/key', (1, 1))",
            f"os.chown('{home}/key', -1, os.getgid())",
            f"open('/proc/{os.getpid()}/environ')",
        ],
    )
    script = (workspace / "run.sh").stat()
    assert (script.st_mode & 0o777, script.st_mtime) == (0o750, 7)
    assert (home / "key").stat() == before


async def test_listed_paths_are_open_but_never_the_home_beneath_them(sandbox, home, workspace):
    project = home.parent.parent
    (project / "src").mkdir()
    (project / "README").write_text("hello")
    (project / "shortcut").symlink_to(home)
    closed = [
        f"open('{home}/key')",
        f"open('{project}/shortcut/key')",
        f"os.rename('{project}/data', '{project}/src/data')",
    ]
    await expect(
        sandbox,
        Policy(workspace, readable=[project]),
        done=[f"open('{project}/README')"],
        refused=[
            *closed,
            f"open('{project}/src/a', 'w')",
            f"os.fchmod(os.open('{project}/README', os.O_RDONLY), 0)",
        ],
    )
    await expect(
        sandbox,
        Policy(workspace, writable=[project]),
        done=[f"open('{project}/README', 'a')", f"open('{project}/src/a', 'w')"],
        refused=closed,
    )
    with pytest.raises(Invalid, match="in the box's home"):
        await sandbox.spawn(["true"], Policy(workspace, readable=[project / "shortcut" / "key"]))


async def test_listing_proc_does_not_open_the_box_through_it(sandbox, home, workspace):
    await expect(
        sandbox,
        Policy(workspace, readable=[Path("/proc")]),
        done=["assert 'CapEff:\\t0000000000000000' in open('/proc/self/status').read()"],
        refused=[f"open('/proc/{os.getpid()}/{name}')" for name in ("environ", f"root{home}/key")],
    )


async def test_a_planted_link_does_not_widen_the_next_run(sandbox, workspace, tmp_path):
    for name in ("shared", "private"):
        (tmp_path / name).mkdir()
    (tmp_path / "private" / "diary").write_text("private")
    (tmp_path / "shared" / "cache").symlink_to(tmp_path / "private")
    policy = Policy(workspace, writable=[tmp_path / "shared", tmp_path / "shared" / "cache"])
    await expect(sandbox, policy, refused=[f"open('{tmp_path}/private/diary')"])


async def test_only_listed_variables_are_passed(sandbox, workspace, monkeypatch):
    monkeypatch.setenv("OPERATORS_SECRET", "x")
    result = await sandbox.run(["env"], Policy(workspace, env={"MODEL": "a b"}), timeout=60)
    assert "OPERATORS_SECRET" not in result.stdout
    assert {"MODEL=a b", f"HOME={workspace}"} <= set(result.stdout.splitlines())


@pytest.mark.parametrize("network", [False, True])
async def test_tcp_is_shut_unless_granted_and_udp_and_unix_sockets_always(
    sandbox, workspace, network, monkeypatch
):
    workspace.mkdir()
    monkeypatch.chdir(workspace)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server("stream", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        udp.bind(("127.0.0.1", 0))
        datagrams.bind("datagrams")
        internet = [
            f"socket.create_connection(('localhost', {tcp.getsockname()[1]}))",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
        ]
        unix = [
            "socket.socket(socket.AF_UNIX).connect('stream')",
            "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', 'datagrams')",
        ]
        await expect(
            sandbox,
            Policy(workspace, network=Network([("127.0.0.1", None)], "") if network else None),
            done=internet[:1] if network else [],
            refused=unix + internet[network:],
        )


async def test_code_cannot_signal_or_limit_another_process(sandbox, workspace):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        await expect(
            sandbox,
            Policy(workspace),
            done=["subprocess.Popen(['sleep', '9']).kill()"],
            refused=[
                f"os.kill({other.pid}, 15)",
                f"resource.prlimit({other.pid}, resource.RLIMIT_CPU, (0, 0))",
                f"os.setpriority(os.PRIO_PROCESS, {other.pid}, 19)",
            ],
        )
        assert other.poll() is None


async def test_limits_hold_for_all_processes_together(sandbox, workspace):
    hogs = "import os, time; os.fork(); os.fork(); hog = b'x' * (40 << 20); time.sleep(60)"
    result = await python(sandbox, Policy(workspace, memory_mb=100), hogs)
    assert result.stopped == "it used more than 100 MB of memory"

    many = "for i in $(seq 40); do sleep 60 & done; wait"
    result = await sandbox.run(["sh", "-c", many], Policy(workspace, processes=20), timeout=60)
    assert result.stopped == "it started more than 20 processes and threads"


async def test_memory_that_forks_share_counts_once(sandbox, workspace):
    code = "import os, time; shared = b'x' * (50 << 20); os.fork(); os.fork(); time.sleep(0.3)"
    result = await python(sandbox, Policy(workspace, memory_mb=120), code)
    assert (result.exit_code, result.stopped) == (0, None)


async def test_time_and_output_are_bounded(sandbox, workspace):
    result = await sandbox.run(["sleep", "60"], Policy(workspace), timeout=0.2)
    assert (result.exit_code, result.stopped) == (-1, "it ran for more than 0.2 s")

    result = await sandbox.run(["seq", "500000"], Policy(workspace), timeout=60)
    assert result.stdout.startswith("1\n2\n") and result.stdout.endswith("\n500000\n")
    assert "bytes left out" in result.stdout and len(result.stdout) < 70_000


async def test_a_long_lived_process_talks_over_pipes_and_can_be_interrupted(sandbox, workspace):
    process = await sandbox.spawn(["cat"], Policy(workspace))
    for line in (b"one\n", b"x" * 300_000 + b"\n"):
        process.stdin.write(line)
        assert await process.stdout.readline() == line
    process.interrupt()
    assert await process.wait() == 130
    await process.close()


async def test_temporary_files_are_removed_even_when_locked(sandbox, home):
    script = "for d in . $TMPDIR; do mkdir $d/a; touch $d/a/b; chmod 0 $d/a; done"
    with sandbox.scratch_workspace() as workspace:
        done = await sandbox.run(["sh", "-ec", script], Policy(Path(workspace)), timeout=60)
    assert done.exit_code == 0
    assert [path.name for path in (home / "scratch").iterdir()] == ["canary"]


async def test_a_missing_program_is_named(sandbox, workspace):
    result = await sandbox.run(["no-such-program"], Policy(workspace), timeout=60)
    assert result.exit_code != 0
    assert "no-such-program: No such file" in result.stderr


async def test_not_even_a_daemon_outlives_a_killed_box(sandbox, home, workspace):
    code = f"""
        import asyncio, pathlib
        from agentbox.sandbox.launcher import Policy, Sandbox
        async def main():
            sandbox = Sandbox(pathlib.Path({str(home)!r}), {await sandbox.backend()!r})
            script = "(setsid sh -c 'echo up; sleep 600' &); sleep 600"
            policy = Policy(pathlib.Path({str(workspace)!r}))
            process = await sandbox.spawn(["sh", "-c", script], policy)
            print(await process.stdout.readline(), flush=True)
            await process.wait()
        asyncio.run(main())
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as box:
        assert b"up" in box.stdout.readline()
        family = psutil.Process(box.pid).children(recursive=True)
        box.kill()
    assert len(family) >= 3
    while any(map(is_alive, family)):
        await asyncio.sleep(0.02)


@pytest.mark.parametrize(
    ("complaint", "cure"),
    [
        (None, "Install bubblewrap"),
        ("bwrap: setting up uid map: Permission denied", "AppArmor"),
        ("bwrap: No permissions to create new namespace", "forbids new namespaces"),
        ("bwrap: Can't mount proc on /newroot/proc: Operation not permitted", "a fresh /proc"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
async def test_where_no_sandbox_starts_nothing_runs_and_the_cure_is_given(
    home, workspace, tmp_path, monkeypatch, complaint, cure
):
    touch = shutil.which("touch")
    if complaint:
        (tmp_path / "bwrap").write_text(f'#!/bin/sh\necho "{complaint}" >&2; exit 1')
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match=cure):
        await Sandbox(home, "bubblewrap").spawn([touch, "ran"], Policy(workspace))
    assert not Path(workspace, "ran").exists()


async def test_other_systems_run_nothing_and_say_so(home, workspace, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(Unavailable, match="needs Linux"):
        await Sandbox(home).spawn(["true"], Policy(workspace))


async def test_a_command_has_a_lower_priority_than_the_box(sandbox, workspace):
    code = "import os, sys; sys.stdin.read(); print(os.nice(0))"
    done = await python(sandbox, Policy(workspace), code)
    assert int(done.stdout) == min(os.nice(0) + 5, 19)
