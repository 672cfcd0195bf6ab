"""What the console asks about a task."""

import pytest
from msgspec.structs import replace

from agentbox.api.work import DecideTask, PostTask, SubmitResult
from agentbox.api.work_review import ListSnapshots, PreviewArtifact, ReviewTask
from agentbox.errors import Conflict
from tests.support.long import long
from tests.work.support import hand_in, make_repo, manual, post_repo, until, upload


def test_a_decision_about_one_attempt_never_falls_on_the_next(box):
    worker = manual(box, "poet")
    assert box.call(ReviewTask(box.call(PostTask("Untouched")).id)) is None
    task = hand_in(box, worker)
    seen = box.call(ReviewTask(task))
    assert box.call(PreviewArtifact(seen.result.artifacts[0].sha256)).text == "Roses"

    box.call(DecideTask(task, "rework", attempt=seen.attempt))
    until(box, task, "assigned")
    box.call(SubmitResult(task, artifacts=(upload(box, b"Unread", key=worker),)), worker)
    with pytest.raises(Conflict, match="attempt 2"):
        box.call(DecideTask(task, "accept", attempt=seen.attempt))
    assert box.call(DecideTask(task, "accept", attempt=2)).standing == "accepted, unverified"


@long
def test_each_snapshot_is_offered_once_with_the_latest_task_on_it(box, tmp_path):
    post_repo(box, make_repo(tmp_path / "repo"), checks=())
    (first,) = box.call(ListSnapshots())
    again = box.call(PostTask("Another", artifacts=(first.snapshot,)))
    hand_in(box, manual(box, "poet"))
    assert box.call(ListSnapshots()) == [
        replace(first, task=again.id, title="Another", at=again.created_at)
    ]
