"""What can befall a box. Each fault lasts for its `with` block."""

import signal
import time
from contextlib import contextmanager

STOP_SECONDS = 10


@contextmanager
def killed(world, box, random):
    box.kill()
    yield
    box.start()


@contextmanager
def stopped(world, box, random):
    asked_at = time.monotonic()
    assert box.stop() == 0, box.output()
    assert time.monotonic() - asked_at < STOP_SECONDS, f"{box.name} was slow to stop"
    yield
    box.start()


@contextmanager
def stalled(world, box, random):
    """Its connections stay open, and new ones are accepted, but nothing answers."""
    box.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        box.process.send_signal(signal.SIGCONT)


@contextmanager
def cut_off(world, box, random):
    """First the link swallows what is sent, so that senders cannot know what arrived."""
    box.cable.freeze()
    time.sleep(0.5)
    box.cable.cut()
    yield
    box.cable.mend()


@contextmanager
def disk_full(world, box, random):
    with box.full_disk():
        yield


@contextmanager
def clock_wrong(world, box, random):
    box.clock.jump(seconds := _jump(random))
    yield
    box.clock.jump(-seconds)


@contextmanager
def all_clocks_set(world, box, random):
    """For good, and for the clients too, as when one machine wakes or finds a time server."""
    seconds = _jump(random)
    for clock in (world.clock, *(each.clock for each in world.boxes)):
        clock.jump(seconds)
    yield


def _jump(random):
    return random.choice([-1, 1]) * random.choice([90, 3600, 5 * 3600])


ENDING = (killed, stopped)
FAULTS = (*ENDING, stalled, cut_off, disk_full, clock_wrong, all_clocks_set)
