"""Tasks' files: nothing that is in use goes, whatever happens beside or during a pruning."""

import asyncio
import os
from hashlib import sha256
from io import BytesIO

import pytest

from agentbox.api import work as api
from agentbox.api.disk import Prune
from agentbox.api.work_evidence import PublishTrace
from agentbox.api.work_snapshots import StoreSnapshot
from agentbox.cli.work import files
from agentbox.client import Client
from agentbox.core import kept
from agentbox.errors import Conflict, NotFound, Unavailable
from agentbox.work import kept as work_kept
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.checkout import archive
from agentbox.work.operations.audit_packet import audit
from tests.disk.support import DAY, blobs, count, later, prune
from tests.support.box import eventually
from tests.support.long import long
from tests.work.support import download, upload


@pytest.fixture
def pack(tmp_path):
    """The pieces of a snapshot of some files, each of which is the same every time."""

    def pack(*names):
        for name in names:
            if not (path := tmp_path / name).exists():
                path.write_bytes(os.urandom(400_000))
        return list(archive.pack(tmp_path, sorted(names)))

    return pack


def snapshot(box, pieces):
    with Client(box.url, box.operator) as client:
        return files.upload_pieces(client, pieces)


def post(box, *artifacts, **terms):
    return box.call(api.PostTask("Tidy up", artifacts=artifacts, offer=False, **terms)).id


def digests(*bodies):
    return [sha256(body).hexdigest() for body in bodies]


def test_uploads_that_no_task_names_go_but_for_the_pieces_that_one_shares(box, pack, skip_ahead):
    named = snapshot(box, pieces := pack("a", "b"))
    post(box, named)
    before = blobs(box)
    unnamed = snapshot(box, pack("a", "c")), upload(box, b"never used")
    assert prune(box) == {}
    later(box, skip_ahead, 8)

    [planned, done] = (box.call(Prune(dry_run=is_dry)).kinds[0] for is_dry in (True, False))
    assert (done.name, done.bytes) == ("uploads", pytest.approx(planned.bytes, rel=0.02))
    assert blobs(box) == before
    eventually(lambda: {path.name for path in box.home.blobs.iterdir()} == before)
    assert download(box, named) == b"".join(pieces)
    for artifact in unnamed:
        with pytest.raises(NotFound):
            download(box, artifact)


def test_a_piece_on_which_an_upload_counts_stays(box, pack, skip_ahead):
    snapshot(box, old := pack("a"))
    later(box, skip_ahead, 8)
    new = pack("a", "b")
    order = StoreSnapshot(*digests(b"".join(new)), digests(*new))
    missing = digests(*(piece for piece in new if piece not in old))
    assert box.call(order).missing == missing != order.pieces
    assert prune(box)["uploads"]
    assert box.call(order).missing == missing


def test_a_task_that_is_posted_during_a_pruning_keeps_its_files(box, pack, skip_ahead, monkeypatch):
    artifacts = snapshot(box, pieces := pack("a")), upload(box, b"three")
    later(box, skip_ahead, 8)
    step, waiting = kept.Pruning.step, [artifacts]

    async def post_first(pruning, write):
        """Between the finding of unused files and their removal."""
        if waiting:
            await asyncio.to_thread(post, box, *waiting.pop())
        await step(pruning, write)

    monkeypatch.setattr(kept.Pruning, "step", post_first)
    assert prune(box) == {}
    assert not waiting
    assert [download(box, artifact) for artifact in artifacts] == [b"".join(pieces), b"three"]


@long
def test_a_pruning_spares_the_files_of_a_task_that_is_checked_and_not_yet_stored(
    box, skip_ahead, monkeypatch
):
    artifact = upload(box, b"from last week")
    later(box, skip_ahead, 8)
    check, pruned = Artifacts.fault_in, []

    async def prune_next(*arguments):
        fault = await check(*arguments)
        pruned.append(await asyncio.to_thread(prune, box))
        return fault

    monkeypatch.setattr(Artifacts, "fault_in", prune_next)
    post(box, artifact)
    assert pruned == [{}]
    assert download(box, artifact) == b"from last week"


@long
@pytest.mark.parametrize("steps", range(5))
def test_a_pruning_that_breaks_off_is_finished_by_the_next(
    box, pack, skip_ahead, monkeypatch, steps
):
    post(box, named := snapshot(box, pieces := pack("a", "b")))
    before = blobs(box)
    snapshot(box, pack("a", "c", "d"))
    later(box, skip_ahead, 8)
    step, left = kept.Pruning.step, list(range(steps))

    async def break_off(pruning, write):
        if not left:
            raise Unavailable("The power failed.")
        left.pop()
        await step(pruning, write)

    with monkeypatch.context() as patch:
        patch.setattr(work_kept, "BATCH_ROWS", 2)
        patch.setattr(kept.Pruning, "step", break_off)
        assert box.call(Prune()).kinds[0].error == "The power failed."
    prune(box.restart())
    assert blobs(box) == before
    assert download(box, named) == b"".join(pieces)


@long
def test_ended_tasks_files_go_when_asked_and_packets_still_verify(box, pack, skip_ahead):
    ended, blocking, open_ = (
        (snapshot(box, pack(name)), upload(box, name.encode())) for name in "abc"
    )
    task, blocker = post(box, *ended), post(box, *blocking)
    post(box, *open_, blocked_by=(blocker,))
    for each in (task, blocker):
        box.call(api.DecideTask(each, "cancel"))

    def packet(**options):
        published = box.call(PublishTrace(task, **options))
        return audit(BytesIO(box.http("GET", published.packet, box.operator).content))

    assert len(packet().artifacts) == 2
    eventually(lambda: count(box, "pod_resources WHERE parent = '/work/artifacts/'") == 3)
    later(box, skip_ahead, 400)
    prune(box)
    assert download(box, ended[1]) == b"a"

    prune(box, evidence=True, older_than=30 * DAY)
    assert blobs(box).isdisjoint(digests(b"a", max(pack("a"), key=len)))
    assert count(box, "pod_resources WHERE parent = '/work/artifacts/'") == 2
    assert [download(box, one) for one in (*blocking, *open_)] == [
        body for name in "bc" for body in (b"".join(pack(name)), name.encode())
    ]
    assert box.call(api.GetTask(task)).status == "cancelled"
    with pytest.raises(Conflict, match="--records-only"):
        packet()
    assert packet(with_artifacts=False).states[0].status == "cancelled"
