"""Pruning all that may go, beside turns and tasks, during a backup, and with a crash in it."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from agentbox.api.agents import Chat, GetConversation
from agentbox.api.disk import Prune
from agentbox.api.system import CheckAuditChain
from agentbox.api.work import PostTask
from agentbox.backup import saving, snapshot
from agentbox.backup.restoring import restore
from agentbox.cli.work import snapshot as project
from agentbox.client import Client
from agentbox.errors import AgentboxError
from agentbox.storage.connection import opened
from tests.agents.files.support import upload, workspace
from tests.disk.support import DAY, blobs, count, later, prune_all
from tests.disk.year import household
from tests.soak.machine import Machine
from tests.support.box import ThreadedBox
from tests.support.long import long
from tests.work import support as work

pytestmark = [long, pytest.mark.timeout(600)]


def assert_sound(box):
    assert box.call(CheckAuditChain()).ok
    assert blobs(box) <= {path.name for path in box.home.blobs.glob("*")}


def test_a_turn_that_takes_hours_keeps_its_file(start_box, model, skip_ahead):
    box = start_box(model.config)
    file = upload(box, "plan.txt", b"the plan")

    def answer_late(asked):
        skip_ahead(DAY / 2)
        prune_all(box)
        return {"content": next(workspace(box).rglob("plan.txt")).read_text()}

    model.usual = answer_late
    assert box.call(Chat("assistant", "Read it.", (file.id,))).text == "the plan"
    [kept] = box.call(GetConversation("assistant"))[0].files
    assert box.http("GET", f"/v1/files/{kept.id}/content", box.operator).text == "the plan"


def test_chats_cells_and_tasks_go_on_while_yesterdays_are_pruned(tmp_path):
    """Each day's snapshot shares most of its pieces with the one that is being removed."""
    with household(tmp_path, keep_days=90) as home, ThreadPoolExecutor(1) as pool:
        box, gone = home.box, set()

        def keep_pruning(evening):
            while not evening.wait(0.05):
                gone.update(prune_all(box))

        for _ in range(3):
            pruning = pool.submit(keep_pruning, evening := threading.Event())
            try:
                task = home.work(chats=2, cells=2)
            finally:
                evening.set()
            pruning.result()
            box.cli("trace", task, "--packet", packet := tmp_path / f"{task}.jsonl")
            box.cli("verify", packet)
            home.sleep()
        assert gone >= {"task-files", "chat-files", "traces", "runs", "activity"}
        assert_sound(box)
        assert "ERROR" not in box.output()


def test_a_box_that_is_killed_as_it_prunes_loses_nothing_else_and_finishes_later(tmp_path):
    with household(tmp_path, keep_days=90) as home, ThreadPoolExecutor(1) as pool:
        box = home.box
        home.live_a_day(chats=2, cells=2)
        with Client(box.url, box.operator) as client:
            (home.repo / "STATE").write_text("still to do\n")
            taken, _ = project.take(client, home.repo)
            client(PostTask("Stays open", artifacts=(taken,), offer=False))
        whole = work.download(box, taken)
        home.sleep()

        kills = 0
        while True:
            pruning = pool.submit(prune_all, box)
            wait_for_commits(box, 2 + 3 * kills, pruning)
            if pruning.done():
                break
            box.kill()
            kills += 1
            with suppress(AgentboxError):
                pruning.result()
            assert_sound(box.start())
            assert work.download(box, taken) == whole

        assert kills
        assert pruning.result() is not None
        assert count(box, "work_artifacts") == 1
        assert count(box, "work_dropped_lists") == 0
        box.cli("doctor")
        home.work(chats=1, cells=1)


def wait_for_commits(box, number, work_under_way):
    with opened(box.home.database) as db:
        seen = {db.pragma("data_version")}
        while len(seen) <= number and not work_under_way.done():
            seen.add(db.pragma("data_version"))
            os.sched_yield()


@pytest.mark.parametrize(
    ("module", "step"), [(snapshot, "_link"), (snapshot, "_copy_database"), (saving, "_write")]
)
def test_a_backup_is_whole_whenever_a_pruning_falls_into_it(
    box, skip_ahead, monkeypatch, tmp_path, module, step
):
    unused, named = work.upload(box, b"never used"), work.upload(box, b"in use")
    box.call(PostTask("Stays open", artifacts=(named,), offer=False))
    later(box, skip_ahead, 8)
    go_on, pruned = getattr(module, step), []

    def prune_first(*arguments):
        if not pruned:
            pruned.append(box.call(Prune(evidence=True, older_than=DAY, confirm=True)))
        return go_on(*arguments)

    monkeypatch.setattr(module, step, prune_first)
    monkeypatch.setattr("agentbox.disk.shrinking._TRIES_AT_THE_LOG", 1)
    gaps = saving.save(box.home, backup := tmp_path / "backup", None, lambda _: None)
    assert pruned and unused.sha256 not in blobs(box)
    assert gaps.damaged == []

    restored = ThreadedBox(tmp_path / "restored")
    restore(backup, restored.home, str, lambda _: None)
    try:
        assert_sound(restored.start())
        assert work.download(restored, named) == b"in use"
    finally:
        restored.stop()


def test_on_a_full_disk_the_space_is_shown_and_a_pruning_says_why_it_cannot(tmp_path):
    with ExitStack() as stack:
        box = Machine(stack, tmp_path / "box").start_with("")
        box.call(Prune())
        with box.full_disk():
            assert "activity" in box.cli("disk", "--json")
            assert "disk" in box.cli("prune", "relay", "--older-than", "1h", "--yes", fails=True)
        assert "Freed" in box.cli("prune")
        assert_sound(box)
