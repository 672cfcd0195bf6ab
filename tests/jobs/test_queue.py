"""The queue on a real database, with a kind of job that does what a test tells it to."""

import asyncio
import random
import time
from contextlib import asynccontextmanager
from functools import partial

import pytest

from agentbox.background import Backoff
from agentbox.errors import Damaged, Invalid, Unavailable
from agentbox.jobs import queue, store
from agentbox.jobs.job import Job
from agentbox.jobs.queue import JobQueue
from agentbox.storage.database import Database


class Errand(Job, frozen=True):
    kind = "errand"
    name: str
    line: str = "a"

    @property
    def subject(self):
        return self.name

    @property
    def lane(self):
        return self.line


class World:
    def __init__(self, path):
        self.path, self.done, self.given_up = path, [], []
        self.failures = {}
        """For a job's name, what its next attempts raise."""
        self.resumed = asyncio.Event()
        self.resumed.set()

    @asynccontextmanager
    async def running(self):
        self.db = Database(self.path)
        self.jobs = JobQueue(self.db, self.resumed.wait, lambda text: text.replace("hunter2", "*"))
        self.jobs.add_handler(Errand, self.handle)
        self.jobs.on_give_up.append(lambda tx, job, why: self.given_up.append((job.name, why)))
        try:
            async with self.jobs.running():
                yield self
        finally:
            await self.db.close()

    async def handle(self, job):
        await asyncio.sleep(0)
        if self.failures.get(job.name):
            raise self.failures[job.name].pop(0)
        return lambda tx: tx.after_commit(lambda: self.done.append(job.name))

    async def put(self, *jobs, **when):
        await self.db.write(lambda tx: [self.jobs.put(tx, job, **when) for job in jobs])

    def rows(self):
        return store.page(self.db.reader, only_failed=False, after=0, limit=1000)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)


@pytest.fixture
async def world(tmp_path, monkeypatch):
    monkeypatch.setattr(queue, "Backoff", partial(Backoff, 0.001, 0.005))
    async with World(tmp_path / "agentbox.db").running() as running:
        yield running


async def test_a_job_is_owed_only_if_the_write_that_causes_it_commits(world):
    def put_and_fail(tx):
        world.jobs.put(tx, Errand("never"))
        raise Invalid("no")

    with pytest.raises(Invalid):
        await world.db.write(put_and_fail)
    await world.put(Errand("once"))
    await until(lambda: world.done == ["once"])
    assert world.rows() == []


async def test_a_passing_failure_holds_up_its_lane_and_no_other(world):
    world.failures["first"] = [Unavailable("down")] * 100_000
    await world.put(Errand("first"), Errand("second"), Errand("other", line="b"))
    await until(lambda: world.done and world.rows()[0].attempts > 1)
    assert world.done == ["other"]
    assert world.rows()[0].error == "down"
    world.failures.clear()
    await until(lambda: world.done == ["other", "first", "second"])


@pytest.mark.parametrize(
    ("error", "cause"), [(Invalid("bad hunter2"), "bad *"), (KeyError("a bug"), "A fault in")]
)
async def test_a_lasting_failure_is_recorded_and_stops_only_its_job(world, error, cause):
    world.failures["bad"] = [error]
    await world.put(Errand("bad"), Errand("good"))
    await until(lambda: world.done)
    [row] = world.rows()
    assert (row.subject, row.failed) == ("bad", True)
    assert row.error.startswith(cause)
    assert world.given_up == [("bad", row.error)]

    await world.db.write(partial(world.jobs.retry, job_id=row.id))
    await until(lambda: world.done == ["good", "bad"])


async def test_a_failure_that_never_passes_is_given_up_in_the_end(world, skip_ahead):
    world.failures["stuck"] = [Unavailable("down")] * 100_000
    await world.put(Errand("stuck"), Errand("behind"))
    skip_ahead(Errand.patience_seconds + 1)
    await until(lambda: world.done)
    [row] = world.rows()
    assert row.failed
    assert row.attempts >= queue.FEWEST_ATTEMPTS


async def test_dropping_a_job_that_backs_off_frees_its_lane(world):
    world.failures["stuck"] = [Unavailable("down")] * 100_000
    await world.put(Errand("stuck"), Errand("behind"))
    await until(lambda: world.rows()[0].attempts)
    await world.db.write(partial(world.jobs.drop, job_id=world.rows()[0].id))
    await until(lambda: world.done == ["behind"])
    assert [name for name, _ in world.given_up] == ["stuck"]


async def test_a_job_that_cannot_be_read_fails_alone(world):
    def put_garbled(tx):
        world.jobs.put(tx, Errand("garbled"))
        tx.execute("UPDATE jobs SET payload = x'7b'")

    await world.db.write(put_garbled)
    await world.put(Errand("fine"))
    await until(lambda: world.done)
    assert "job drop" in world.rows()[0].error


async def test_a_failure_that_cannot_be_stored_is_still_told_and_frees_its_lane(world, monkeypatch):
    def refuse(*_, **__):
        raise Damaged("a bad page")

    told = []
    monkeypatch.setattr(store, "note_failure", refuse)
    world.jobs.on_failure.append(lambda *about: told.append(about))
    world.failures["bad"] = [Invalid("no")]
    await world.put(Errand("bad"), Errand("good"))
    await until(lambda: world.done == ["good"])
    assert told == [("errand", "bad", "no")]


async def test_a_job_waits_for_its_time_without_holding_up_its_lane(world, skip_ahead):
    await world.put(Errand("tomorrow"), at=time.time() + 86400)
    await world.put(Errand("soon"), at=time.time() + 0.05)
    await until(lambda: world.done == ["soon"])
    skip_ahead(86400)
    await until(lambda: world.done == ["soon", "tomorrow"])


async def test_putting_a_job_again_moves_its_time(world):
    await world.put(Errand("ending"), at=time.time() + 100)
    await world.put(Errand("ending"), at=time.time() + 200)
    [row] = world.rows()
    assert row.due_at > time.time() + 150


async def test_a_restored_box_keeps_its_jobs_until_it_is_resumed(world):
    world.resumed.clear()
    await world.put(Errand("old"))
    await until(lambda: world.jobs.is_running(world.rows()[0].id))
    await world.db.write(lambda tx: None)
    assert world.done == []
    world.resumed.set()
    await until(lambda: world.done == ["old"])


async def test_a_kind_cannot_have_two_handlers(world):
    with pytest.raises(ValueError, match="two handlers"):
        world.jobs.add_handler(Errand, world.handle)


@pytest.mark.parametrize("seed", range(5))
async def test_through_failures_and_restarts_each_job_ends_once_and_in_its_lanes_order(
    tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(queue, "Backoff", partial(Backoff, 0.001, 0.005))
    rng, world = random.Random(seed), World(tmp_path / "agentbox.db")
    errands = [Errand(str(n), rng.choice("abc")) for n in range(60)]
    bad = {errand.name for errand in rng.sample(errands, 6)}
    for errand in errands:
        passing = [Unavailable("down")] * rng.choice([0, 0, 1, 3])
        world.failures[errand.name] = passing + [Invalid("bad")] * 99 * (errand.name in bad)

    for start in range(0, 60, 10):
        async with world.running():
            await world.put(*errands[start : start + 10])
            await asyncio.sleep(rng.random() / 100)
    async with world.running():
        await until(lambda: all(row.failed for row in world.rows()))
        assert {row.subject for row in world.rows()} == bad

    for lane in "abc":
        expected = [e.name for e in errands if e.line == lane and e.name not in bad]
        assert [name for name in world.done if errands[int(name)].line == lane] == expected
