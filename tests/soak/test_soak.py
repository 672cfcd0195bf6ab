"""Three boxes under load and faults. docs/faults.md says what is promised, and how to run this."""

import os
import threading
import time
import traceback
from contextlib import ExitStack, contextmanager
from random import Random

import httpx
import pytest
from websockets.exceptions import WebSocketException

from agentbox.api.jobs import ListJobs
from agentbox.api.system import GetHealth
from agentbox.errors import NotFound, StorageFull, Unauthorized, Unavailable
from tests.payments.support import audit
from tests.soak.assistant_loads import assistant_loads
from tests.soak.faults import ENDING, FAULTS
from tests.soak.loads import all_loads
from tests.soak.world import World
from tests.support.long import long

ASKED_FOR = os.environ.get("AGENTBOX_SOAK_SECONDS")
SECONDS, SEED = float(ASKED_FOR or 0), int(os.environ.get("AGENTBOX_SOAK_SEED", 1))
RECOVERY_SECONDS = 90
SPARE_MEGABYTES, SPARE_DESCRIPTORS = 48, 16
"""For SQLite's cache of 32 MB, and for its pool of up to 8 readers."""
EXPLAINED = (Unavailable, StorageFull, OSError, httpx.TransportError, WebSocketException)

pytestmark = [] if ASKED_FOR else [long]


@pytest.mark.timeout(SECONDS + 5 * RECOVERY_SECONDS)
def test_after_any_faults_nothing_is_lost_repeated_or_leaked(tmp_path, monkeypatch):
    random = Random(SEED)
    with ExitStack() as stack:
        world = World(stack, tmp_path)
        monkeypatch.setattr(time, "time", world.clock.now)
        loads = all_loads(world, new_random := lambda: Random(random.random()))
        loads += assistant_loads(world, new_random)
        for load in loads:
            load.step()
        assert not unmet([load.check for load in loads])
        assert not unmet([lambda: is_idle(world)])
        before = {box: box.level() for box in world.boxes}

        with working(loads) as surprises:
            inflict(world, random)
        print(*(f"{load}: {len(load.acknowledged)} acknowledged" for load in loads), sep="\n")

        problems = surprises + unmet([load.check for load in loads])
        problems += unmet([lambda: is_idle(world), lambda: is_level(before)])
        for box in world.boxes:
            print(f"{box.name}: {before[box]} before, {box.level()} after")
            audit(box)
            problems += [f"{box.name}: {job}" for job in box.call(ListJobs(failed=True))]
            assert box.call(GetHealth()).status == "ok", problems
            assert box.stop() == 0
            problems += [line for line in box.output().splitlines() if "Traceback" in line]
        assert not problems, "\n\n".join(problems)
        assert sum(len(load.acknowledged) for load in loads) > 5 * len(loads)


def inflict(world, random):
    """Two faults at a time, and every kind in turn. One box lives on, so that a leak would show."""
    survivor, started = random.choice(world.boxes), time.monotonic()
    deck = random.sample(FAULTS, len(FAULTS))
    while deck:
        boxes = random.sample(world.boxes, 3)
        with ExitStack() as faults:
            for fault in [deck.pop() for _ in deck[:2]]:
                box = next(box for box in boxes if box is not survivor or fault not in ENDING)
                boxes.remove(box)
                print(f"{time.monotonic() - started:5.1f} s {box.name}: {fault.__name__}")
                faults.enter_context(fault(world, box, random))
            time.sleep(random.uniform(0.5, 2.5))
        time.sleep(random.uniform(0.2, 1))
        if not deck and time.monotonic() - started < SECONDS:
            deck = random.sample(FAULTS, len(FAULTS))


@contextmanager
def working(loads):
    """Gives a list of the failures that no fault explains, a request that never ends included."""

    def work(load):
        while not done.wait(load.pause):
            try:
                load.step()
            except EXPLAINED:
                pass
            except Exception as error:
                if not (isinstance(error, Unauthorized) and "clock" in str(error)):
                    surprises.append(f"{load}: {traceback.format_exc(-2)}")

    done, surprises = threading.Event(), []
    threads = {load: threading.Thread(target=work, args=[load], daemon=True) for load in loads}
    for thread in threads.values():
        thread.start()
    try:
        yield surprises
    finally:
        done.set()
    deadline = time.monotonic() + RECOVERY_SECONDS
    for load, thread in threads.items():
        thread.join(deadline - time.monotonic())
        assert not thread.is_alive(), f"{load} still waits for an answer"


def unmet(checks):
    """Why each check still fails when the boxes have had their time to recover."""
    deadline = time.monotonic() + RECOVERY_SECONDS
    while True:
        failures = {}
        for check in checks:
            try:
                check()
            except (AssertionError, NotFound, *EXPLAINED):
                failures[check] = f"{getattr(check, '__self__', '')} {traceback.format_exc(-1)}"
        if not (checks := list(failures)) or time.monotonic() > deadline:
            return list(failures.values())
        time.sleep(0.5)


def is_idle(world):
    for box in world.boxes:
        assert (box.level().processes, box.orphans()) == (0, set()), box.name
        patterns = ("scratch/????????*", "workspaces/*@*", "blobs/.*")
        assert not (left := [path for one in patterns for path in box.home.path.glob(one)]), left


def is_level(before):
    for box, level in before.items():
        assert box.level().megabytes <= level.megabytes + SPARE_MEGABYTES, box.name
        assert box.level().descriptors <= level.descriptors + SPARE_DESCRIPTORS, box.name
