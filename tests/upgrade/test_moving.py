"""Edits, hand-backs and joining work between a released box and a current one."""

from contextlib import ExitStack

import pytest

from tests.support.box import eventually
from tests.support.long import long
from tests.upgrade.boxes import CURRENT, Box, enrol, reserve_port

pytestmark = [long, pytest.mark.timeout(600)]


@pytest.fixture
def boxes(release, tmp_path):
    with ExitStack() as stack:
        new = Box.new(CURRENT, tmp_path / "new", reserve_port(stack))
        old = Box.new(release, tmp_path / "old", reserve_port(stack))
        for box in (new, old):
            stack.callback(box.stop)
            box.start().api("PUT", "/v1/agents/poet", {"settings": {}})
        enrol(new=new, old=old)
        yield new, old


def known(box):
    return {task["id"]: task for task in box.get("/v1/work/tasks")}


def test_a_released_worker_never_works_to_outdated_words(boxes, tmp_path):
    new, old = boxes
    new.cli("space", "set", "guild", "--worker", "old/poet", "--silence", "2h")
    eventually(lambda: "new/guild" in [space["name"] for space in old.get("/v1/work/spaces")])
    old.cli("space", "join", "new/guild")
    first = new.cli_json("task", "post", "Peom", "--space", "guild", "--offer")["id"]

    assert new.cli_json("task", "edit", first, "--priority", "0")["id"] == first
    second = new.cli_json("task", "edit", first, "--title", "Poem")["id"]
    eventually(lambda: known(old).get(first, {}).get("status") == "cancelled", 60)
    assert eventually(lambda: known(old).get(second), 60)["title"] == "Poem"
    new.cli("trace", first, "--packet", tmp_path / "packet.jsonl")
    assert old.cli_json("verify", tmp_path / "packet.jsonl")


def test_a_released_requesters_task_is_joined_and_handed_back(boxes):
    new, old = boxes
    task = old.cli_json("task", "post", "Poem", "--to", "new/poet")["id"]
    eventually(lambda: "has not joined" in str(old.task(task)["waiting_for"]), 60)
    new.cli("space", "join", "old/default")
    eventually(lambda: task in known(new), 60)
    new.cli("task", "bid", task, "--as", "poet")
    eventually(lambda: new.task(task)["status"] == "assigned", 60)

    # Not by removing the agent: the release refuses a record if the card changes as it arrives.
    new.cli("space", "leave", "old/default")
    assert eventually(lambda: old.steps(task)["result"], 60)
    assert old.task(task)["status"] == "open"
