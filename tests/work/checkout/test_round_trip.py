"""`task apply` gives exactly the worker's tree."""

import shutil
from pathlib import Path

import pytest

from agentbox.cli.work import applying
from agentbox.errors import Conflict
from agentbox.work.checkout.paths import folders_of
from tests.support.long import THOROUGH, long
from tests.work.checkout import random_trees
from tests.work.checkout.random_trees import edit, fingerprint, grow, picture
from tests.work.checkout.support import worked_on
from tests.work.support import scripted, steps, until


@pytest.mark.parametrize("seed", range(34, 60 if THOROUGH else 35))
def test_a_random_edit_to_a_random_tree_comes_home_exactly(tmp_path, seed):
    def work(folder):
        assert picture(folder) == picture(repo)
        edit(folder, seed)
        theirs.update(picture(folder))

    repo = grow(tmp_path / "repo", seed)
    theirs = {}
    result = worked_on(repo, work)
    for history in [path for path in repo.rglob(".git") if path.parent != repo]:
        name = str(history.parent.relative_to(repo))
        if not theirs.keys().isdisjoint([name, *folders_of(name)]):  # A file takes its place.
            before = picture(repo)
            with pytest.raises(Conflict, match="in the way"):
                applying.apply(repo, result, allow_links=True)
            assert picture(repo) == before
            shutil.rmtree(history)

    applying.apply(repo, result, allow_links=True)
    assert picture(repo) == theirs


@long
@pytest.mark.timeout(300)
def test_so_it_does_by_the_commands_with_a_worker_in_the_sandbox(box, tmp_path):
    ending = "\nedit('.', int(prompt.split()[-1])); print(fingerprint(Path.cwd()))"
    scripted(box, "coder", Path(random_trees.__file__).read_text() + ending)
    for seed in range(100, 106):
        repo = grow(tmp_path / str(seed), seed)
        expected = shutil.copytree(repo, tmp_path / f"{seed}-edited", symlinks=True)
        edit(expected, seed)

        task = box.cli_json("task", "post", f"Edit {seed}", "--repo", repo)["id"]
        (result,) = steps(until(box, task, "completed"), "result")
        box.cli("task", "accept", task)
        box.cli("task", "apply", task, "--repo", repo, "--allow-links")

        assert picture(repo) == picture(expected)
        assert fingerprint(repo) in result.text
