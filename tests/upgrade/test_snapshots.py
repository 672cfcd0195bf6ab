"""A released box takes a snapshot that is kept in pieces, and what it cannot take is explained."""

import random
from contextlib import ExitStack

import pytest

from tests.support.box import eventually
from tests.support.long import long
from tests.upgrade.boxes import CURRENT, FIXER, Box, enrol, reserve_port
from tests.work.checkout.support import commit

pytestmark = [long, pytest.mark.timeout(600)]


def test_a_released_worker_gets_a_snapshot_whole_or_the_requester_is_told_why_not(
    release, tmp_path
):
    def post(*options):
        words = ("task", "post", "Fix it", "--repo", repo, "--space", "guild", *options)
        return alice.cli_json(*words)["id"]

    def is_explained(task):
        return eventually(lambda: "upgrade agentbox" in str(alice.task(task)["waiting_for"]), 60)

    rng = random.Random(1)
    repo = commit(tmp_path / "repo", {"state.txt": "broken", "data": rng.randbytes(900_000)})
    with ExitStack() as stack:
        alice = Box.new(CURRENT, tmp_path / "alice", reserve_port(stack))
        bob = Box.new(release, tmp_path / "bob", reserve_port(stack))
        for box in (alice, bob):
            stack.callback(box.stop)
            box.start()
        bob.add_agent("fixer", f'test "$(wc -c < data)" = 900000 || exit 1; {FIXER}')
        enrol(alice=alice, bob=bob)
        alice.cli("space", "set", "guild", "--worker", "bob/fixer")
        eventually(lambda: "alice/guild" in [space["name"] for space in bob.get("/v1/work/spaces")])
        bob.cli("space", "join", "alice/guild")

        first = post()
        second = post("--blocked-by", first)
        eventually(lambda: alice.task(first)["completed"], 60)
        alice.cli("task", "accept", first)
        assert is_explained(second)
        assert not alice.task(second)["completed"]

        commit(repo, {"large": rng.randbytes(68_000_000)})
        assert is_explained(post())
