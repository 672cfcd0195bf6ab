"""A blocked task starts from its blockers' accepted results."""

import subprocess

import pytest

from agentbox.api import work as api
from agentbox.api.work_spaces import SetSpace
from agentbox.cli.work import snapshot
from agentbox.client import Client
from agentbox.errors import Conflict
from tests.mesh.support import CLIENT, connect
from tests.support.box import AGENTBOX
from tests.support.long import long
from tests.work.checkout.support import commit
from tests.work.support import (
    FIXED,
    QUICK_CHECK,
    RIGHT,
    download,
    join,
    manual,
    post_repo,
    scripted,
    steps,
    until,
)

DO_AS_TOLD = "import subprocess; subprocess.run(prompt.splitlines()[-1], shell=True, check=True)"


def post(box, repo, command, *blockers, **terms):
    return post_repo(box, repo, description=command, blocked_by=blockers, checks=(), **terms)


def accept(box, task):
    until(box, task, "completed")
    return box.call(api.DecideTask(task, "accept"))


@pytest.fixture
def repo(repo):
    return commit(repo, {"story": "one\n\n\n\nend\n"})


@long
def test_a_blocked_task_starts_from_its_blockers_result_and_apply_brings_both(box, repo):
    scripted(box, "coder", DO_AS_TOLD)
    first = post(box, repo, "sed -i s/one/two/ story; touch first")
    second = post(box, repo, 'test -z "$(git status -s)" && sed -i s/two/three/ story', first)
    accept(box, first)

    assert b"first" not in download(box, accept(box, second).patch)
    in_a_subfolder = {"cwd": repo / "tests", "env": box.environment}
    subprocess.run([*AGENTBOX, "task", "apply", second], check=True, **in_a_subfolder)
    assert (repo / "story").read_text().startswith("three") and (repo / "first").exists()


@long
def test_results_flow_down_chains_and_diamonds_and_may_be_applied_in_any_order(box, repo):
    scripted(box, "coder", DO_AS_TOLD)
    top = post(box, repo, "sed -i s/one/two/ story")
    left = post(box, repo, "sed -i s/two/three/ story", top)
    right = post(box, repo, "grep two story && sed -i s/end/fin/ story", top)
    bottom = post(box, repo, "cp story copy", left, right)
    for task in (top, left, right, bottom):
        accept(box, task)

    for task in (top, left, bottom):
        assert box.cli_json("task", "apply", task, "--repo", repo)["applied"]
    assert (repo / "story").read_text() == (repo / "copy").read_text() == "three\n\n\n\nfin\n"
    assert not box.cli_json("task", "apply", right, "--repo", repo)["applied"]
    (repo / "story").write_text("mine\n")
    (repo / "copy").unlink()
    assert "--without-blockers" in box.cli("task", "apply", bottom, "--repo", repo, fails=True)
    box.cli("task", "apply", bottom, "--repo", repo, "--without-blockers")
    assert (repo / "story").read_text() == "mine\n"

    (repo / "copy").replace(repo / "story")
    late = accept(box, post(box, repo, "touch late", left))
    assert late.inherited is None


@long
def test_blockers_that_conflict_hold_the_task_back_and_say_what_to_do(box, repo):
    scripted(box, "coder", DO_AS_TOLD)
    rivals = [post(box, repo, f"sed -i s/one/{word}/ story") for word in ("uno", "eins")]
    task = post(box, repo, "touch never", *rivals)
    for rival in rivals:
        accept(box, rival)

    found = until(box, task, "open", waiting="both sides changed story")
    assert found.blocked and not steps(found, "bid")
    with pytest.raises(Conflict, match="not merged"):
        box.call(api.AssignTask(task, "coder"))


@long
def test_nothing_is_inherited_from_another_repository_or_by_one_who_may_not_read_it(
    box, repo, tmp_path
):
    scripted(box, "coder", DO_AS_TOLD)
    nosy = manual(box, "nosy")
    private = accept(box, post(box, repo, "touch private", workers=("coder",))).id
    other = commit(tmp_path / "other", {"story": "Another"})
    assert accept(box, post(box, other, "test ! -e private && touch a", private)).inherited is None

    with Client(box.url, nosy) as client:
        taken, _ = snapshot.take(client, repo)
    task = box.call(api.PostTask("Peek", artifacts=(taken,), blocked_by=(private,)), nosy).id
    found = until(box, task, step="inheritance")
    assert found.inherited is None and "may not read" in steps(found, "inheritance")[0].text


@long
def test_a_peers_worker_and_verifier_get_the_inheritance_and_the_packet_verifies(
    start_box, repo, tmp_path
):
    alice, bob, carol = (start_box(CLIENT + QUICK_CHECK) for _ in range(3))
    scripted(bob, "coder", "open('dates.py', 'w').write(open('answer').read())")
    connect(alice=alice, bob=bob)
    connect(alice=alice, carol=carol)
    alice.call(SetSpace("guild", workers=("bob/coder",), verifier="carol"))
    for box in (bob, carol):
        join(box, "alice/guild")
    scripted(alice, "author", RIGHT.replace("dates.py", "answer"))
    first = post(alice, repo, "", space="guild", workers=("author",))
    second = post_repo(alice, repo, space="guild", blocked_by=(first,))
    accept(alice, first)

    assert until(alice, second, "accepted").verified
    alice.cli("trace", second, "--packet", tmp_path / "packet")
    assert alice.cli_json("verify", tmp_path / "packet")["tasks"][second]["verified"]
    alice.cli("task", "apply", second, "--repo", repo)
    assert (repo / "dates.py").read_text() == FIXED
