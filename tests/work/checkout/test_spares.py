"""The tree that is made for a check while its worker works."""

import pytest

from agentbox.api import work as api
from agentbox.api.work_spaces import SetCheck
from agentbox.config.work import CheckSettings
from tests.support.box import eventually
from tests.support.long import long
from tests.work.support import post_repo, scripted, until


@pytest.fixture
def held(box, repo, tmp_path):
    """A task whose worker waits for the file `go`, and the spare that was made meanwhile."""
    (signs := tmp_path / "signs").mkdir()
    wait = f"import os, time\nwhile not os.listdir({str(signs)!r}): time.sleep(0.01)\n"
    scripted(box, "coder", wait + "open('done', 'x')", read_paths=(str(signs),))
    check = "test -e done || { touch litter; exit 1; }; test ! -e litter && test -e mark"
    box.call(SetCheck("done", CheckSettings(("sh", "-c", check))))
    task = post_repo(box, repo, checks=("done",))
    (found,) = eventually(lambda: list(box.home.path.glob("scratch/*/tree/dates.py")))
    return task, found.parent, signs / "go"


@long
def test_a_result_is_checked_in_an_unused_tree_that_was_made_while_its_worker_worked(box, held):
    task, spare, go = held
    (spare / "mark").touch()
    go.touch()

    assert until(box, task, "accepted").attempt == 1
    eventually(lambda: not list(box.home.path.glob("scratch/tmp*")))


def test_a_spare_tree_goes_when_its_task_is_cancelled(box, held):
    task, spare, _ = held
    box.call(api.DecideTask(task, "cancel"))

    eventually(lambda: not spare.parent.exists())
