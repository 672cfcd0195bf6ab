"""The setting, a cluster that is down, and a node's program. None of these starts Ray."""

import hashlib
import os
import socket
import subprocess
import sys
import time

import msgspec
import pytest

from agentbox.api import work as api
from agentbox.api.notices import ListNotices
from agentbox.api.work_board import ListStalled, WaitForTask
from agentbox.api.work_checks import GetBaselines
from agentbox.api.work_cluster import GetCluster
from agentbox.config.ray import RaySettings
from agentbox.config.section import BadSetting
from agentbox.config.work import CheckSettings
from agentbox.errors import Unavailable
from agentbox.work.checking.protection import PROTECTED
from agentbox.work.checking.verdict import Finding
from agentbox.work.cluster import cache, messages
from agentbox.work.cluster.frames import framed
from agentbox.work.store.pending_steps import STALLS_AFTER_TRIES
from tests.support.long import long
from tests.work.cluster.support import patch_for
from tests.work.moving.support import commands
from tests.work.support import QUICK_CHECK, RIGHT, packed, post_repo, scripted, steps, until


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("head", "ray://head:10001"),
        (" RAY://Head.example.org:20001/ ", "ray://head.example.org:20001"),
        ("[::1]:10001", "ray://[::1]:10001"),
    ],
)
def test_an_address_is_taken_as_people_type_it(typed, meant):
    assert RaySettings(typed).address == meant


@pytest.mark.parametrize("typed", ["", "auto", "a b", "h:0", "h:x", "http://h", "me:pw@h", "h/x"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(BadSetting, match="must name the head node"):
        RaySettings(typed)


@pytest.mark.parametrize("typed", ["head:6379", "http://head:8265"])
def test_another_of_rays_ports_is_refused_with_the_right_one(typed):
    with pytest.raises(BadSetting, match="ray://head:10001"):
        RaySettings(typed)


@long
def test_while_the_cluster_is_down_the_worker_works_and_the_check_waits(start_box, repo):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        box = start_box(f'{QUICK_CHECK}[ray]\naddress = "127.0.0.1:{closed.getsockname()[1]}"')
        scripted(box, "coder", f"import os; os.environ['AGENTBOX_TREE']; {RIGHT}")
        task = post_repo(box, repo)

        now = until(box, task, "completed", waiting="cannot be reached (Connection refused)")
        assert steps(now, "verification") == []
        (found,) = box.call(GetBaselines(task))
        assert found.status == "waiting"
        with pytest.raises(Unavailable, match="ray start --head"):
            box.call(GetCluster())

    box.home.config.write_text(QUICK_CHECK)
    box.restart()
    until(box, task, "accepted")
    assert box.call(api.GetTask(task)).verified
    assert box.call(GetCluster()).address is None


@long
def test_a_check_that_goes_on_waiting_is_stalled_and_the_operator_is_told_once(start_box, repo):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        box = start_box(f'{QUICK_CHECK}[ray]\naddress = "127.0.0.1:{closed.getsockname()[1]}"')
        scripted(box, "coder", RIGHT)
        task = post_repo(box, repo)
        for _ in range(STALLS_AFTER_TRIES + 1):  # A retry spares the wait for the next try.
            until(box, task, "completed", waiting="cannot be reached")
            box.call(api.RetryTask(task))

        found = box.call(WaitForTask(task, 20))
        assert "cannot be reached" in found.stalled
        assert commands(found)[:2] == ["task retry", "cluster"]
        assert [one.id for one in box.call(ListStalled())] == [task]
        (notice,) = box.call(ListNotices())
        assert "is stalled. Its check has to wait. The Ray cluster" in notice.text


def digest(data):
    return hashlib.sha256(data).hexdigest()


def on_a_node(home, check, snapshot, patch):
    """Gives the node's answer, and the pieces that it asked for."""
    pieces = {digest(data): data for data in (snapshot, patch)}
    setting = messages.Setting(check, (digest(snapshot),), (), "a start")
    command = [sys.executable, "-m", "agentbox.work.cluster.node"]
    env = os.environ | {"XDG_CACHE_HOME": str(home)}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:

        def read():
            return node.stdout.read(int.from_bytes(node.stdout.read(8)))

        def exchange(data):
            node.stdin.write(framed(data))
            node.stdin.flush()
            return messages.decode(read(), messages.FromNode)

        assert read().decode() == messages.version()
        said = exchange(messages.encode(messages.Examine(setting, (digest(patch),), PROTECTED)))
        asked = []
        while isinstance(said, messages.Wanted):
            asked.append(pieces[said.pieces[0]])
            said = exchange(msgspec.msgpack.encode(asked[-1:]))
    return said, asked


@long
def test_a_package_that_a_node_gains_does_not_look_like_a_fix(tmp_path, repo):
    (environment := tmp_path / "environment").mkdir()
    check = CheckSettings(("test", "-e", f"{environment}/package"), (str(environment),))
    given = tmp_path / "node", check, packed(repo), patch_for(repo)
    assert on_a_node(*given)[0].finding.verdict == "failed"

    (environment / "package").touch()
    said, asked = on_a_node(*given)
    assert (said.first.succeeded, said.finding.unproven, asked) == (True, True, [])


@long
def test_a_node_asks_again_for_a_damaged_piece_and_for_no_other(tmp_path, repo):
    snapshot = packed(repo)
    check = CheckSettings(("grep", "day, month, year =", "dates.py"))
    given = tmp_path / "node", check, snapshot, patch_for(repo)
    assert len(on_a_node(*given)[1]) == 2

    next(tmp_path.rglob(digest(snapshot))).write_bytes(b"cut short")
    said, asked = on_a_node(*given)
    assert (said.finding.verdict, asked) == ("passed", [snapshot])


@long
def test_a_snapshot_that_cannot_be_unpacked_is_no_fault_of_the_node(tmp_path):
    said, _ = on_a_node(tmp_path, CheckSettings(("true",)), b"no archive", b"no patch")
    assert isinstance(said, messages.BadInput)


def test_a_name_that_is_not_utf_8_crosses_unchanged():
    said = messages.Examined(messages.Run(0), Finding("failed", os.fsdecode(b"caf\xe9.py")))
    assert messages.decode(messages.encode(said), messages.FromNode) == said


async def test_a_node_drops_the_pieces_used_longest_ago_but_none_from_a_running_check(
    tmp_path, monkeypatch, skip_ahead
):
    monkeypatch.setattr(cache, "MAX_NODE_CACHE_BYTES", 2500)
    node = cache.Cache(tmp_path)
    pieces = [bytes([number]) * 1000 for number in range(3)]
    async with node.own_folder() as first:
        for age, piece in enumerate(pieces):
            node.add(piece, first)
            os.utime(first / digest(piece), (0, time.time() - 60 * (age + 1)))
        (killed := first.with_name("killed")).mkdir()
        skip_ahead(3600)
        async with node.own_folder() as second:
            assert node.take(map(digest, pieces), second) == [digest(pieces[2])]
        assert (first / digest(pieces[2])).read_bytes() == pieces[2]
        assert not killed.exists()
