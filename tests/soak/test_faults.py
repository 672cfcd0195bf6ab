"""One fault at a time, at the moment when it hurts most."""

import asyncio
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from agentbox.api.access import CreateToken
from agentbox.api.harness import KernelExec
from agentbox.api.system import GetHealth, GetStatus
from agentbox.api.work import PostTask
from agentbox.api.work_spaces import SetSpace
from agentbox.background import Background, every
from agentbox.errors import StorageFull
from agentbox.nostr import nip98
from tests.mesh.support import CLIENT, connect
from tests.payments.support import agreeing, audit, fund, held, selling
from tests.soak.machine import Machine
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.long import long
from tests.work.support import (
    QUICK_CHECK,
    RIGHT,
    join,
    make_repo,
    manual,
    post_repo,
    scripted,
    steps,
    until,
)


@pytest.fixture
def machine(tmp_path):
    with ExitStack() as stack:
        yield (machine := Machine(stack, tmp_path / "box"))
        assert "Traceback" not in machine.output()


@pytest.fixture
def filler(machine):
    """A server whose first request fills the machine's disk, until `make_room()`."""

    def respond(request):
        if len(server.requests) == 1:
            full.enter_context(machine.full_disk())
        return 200, "served"

    with ExitStack() as full, serving(respond) as server:
        server.make_room = full.close
        yield server


@long
def test_on_a_full_disk_a_box_serves_reads_refuses_writes_and_stops_cleanly(machine):
    box = machine.start_with("")
    token, url = box.call(CreateToken("assistant")).token, f"{box.pod}note.txt"
    text = {"Content-Type": "text/plain"}
    box.http("PUT", url, box.operator, "kept", text)
    box.call(KernelExec("1"), token)
    with box.full_disk():
        for body in ("small", "large" * 100_000):
            refused = box.http("PUT", url, box.operator, body, text)
            assert refused.status_code in (503, 507) and "disk" in refused.text
        assert box.http("GET", url, box.operator).text == "kept"
        assert box.cli_json("status")["agents"]
        assert box.call(GetHealth()).status == "degraded"
        if box.has_own_disk:
            with pytest.raises(StorageFull, match="That ran"):
                box.call(KernelExec("2"), token)
            with pytest.raises(StorageFull):
                box.call(KernelExec("3", session="new"), token)
            assert box.output().count("takes no writes") == 1
        assert box.stop() == 0
    box.start()
    # The full disk stored no used signatures, so all that are dated to that second count as used.
    eventually(lambda: box.http("GET", url, box.operator).text == "kept")


def test_a_sale_that_a_full_disk_cuts_short_is_refunded_with_no_restart(machine, filler):
    seller = machine.start_with(selling(filler.url, maps=7))
    buyer = fund(seller, seller.agent(), 100)
    assert agreeing(seller, buyer, "/maps", 7).status_code in (503, 507)
    filler.make_room()
    eventually(lambda: held(seller, buyer) == 100)
    audit(seller)


@long
def test_work_that_fails_on_a_full_disk_costs_the_worker_no_attempt(machine, filler, tmp_path):
    box = machine.start_with(QUICK_CHECK)
    attempt = f"import urllib.request as web; web.urlopen('{filler.url}'); {RIGHT}"
    scripted(box, "coder", attempt, network=(filler.url.removeprefix("http://"),))
    task = post_repo(box, make_repo(tmp_path / "project"))
    eventually(lambda: box.call(GetHealth()).status == "degraded")
    filler.make_room()
    assert len(steps(until(box, task, "accepted"), "result")) == 1


def test_a_start_removes_the_scratch_folders_that_a_crash_left(box):
    box.stop()
    (left := box.home.path / "scratch/left/behind").mkdir(parents=True)
    box.start()
    assert not left.parent.exists()


def test_a_clock_that_leaps_and_comes_back_frees_no_used_token(box, skip_ahead):
    url = f"{box.url}/v1/status"
    used = {"Authorization": nip98.authorization(box.operator, "GET", url)}
    assert box.http("GET", url, headers=used).status_code == 200
    skip_ahead(3600)
    assert box.call(GetStatus()).uptime < 3600
    skip_ahead(-3600)
    assert "replay" in box.http("GET", url, headers=used).text


def test_a_task_that_was_posted_by_a_clock_hours_ahead_reaches_its_worker(start_box, skip_ahead):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    manual(bob, "coder")
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/coder",)))
    join(bob, "alice/guild")
    bob.stop()
    skip_ahead(14 * 3600)
    task = alice.call(PostTask("Write a poem", space="guild", offer=True)).id
    skip_ahead(-14 * 3600)
    assert until(bob.start(), task).created_at > time.time()


async def test_periodic_work_outlives_any_failure_and_logs_a_repeated_one_once(caplog):
    async def work():
        await rounds.put(None)
        raise KeyError("a fault")

    rounds = asyncio.Queue(1)
    async with Background() as tasks, asyncio.timeout(10):
        tasks.start(every(0, work))
        for _ in range(5):
            await rounds.get()
    assert len(caplog.records) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_box_whose_greeting_meets_a_full_disk_serves_and_stops_cleanly(new_home):
    command = [*new_home.command, "up", "--port", "0"]
    with Path("/dev/full").open("w") as full:
        process = subprocess.Popen(command, env=new_home.environment, stdout=full)
    try:
        eventually(new_home.home.running_url)
        assert new_home.cli_json("status")["agents"]
    finally:
        process.terminate()
    assert process.wait(30) == 0
