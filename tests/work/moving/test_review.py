"""An approval shows the worker, the diff and the tests' result."""

from agentbox.api import work as api
from agentbox.api.governance import GetApproval, ListAcsp, ListApprovals
from tests.support.box import eventually
from tests.support.long import long
from tests.support.phone import Phone
from tests.work.checkout.support import commit
from tests.work.moving.support import run
from tests.work.support import (
    FIXED,
    RIGHT,
    TEST,
    WRONG,
    git,
    manual,
    post_repo,
    scripted,
    until,
    upload,
)


@long
def test_the_phone_and_the_terminal_show_who_did_what_and_the_asker_sees_no_code(box, repo):
    phone = Phone(box)
    scripted(box, "coder", RIGHT)
    task = post_repo(box, repo, workers=("coder",), human_approval=True, reward_sats=3)

    (asked,) = eventually(lambda: box.call(ListApprovals()).approvals, 60)
    for shown in (phone.told(asked.code), run(box, "agentbox approvals")):
        assert 'coder has finished "Fix the date parser"' in shown and "assistant" not in shown
        assert "Tests: quick passed" in shown and "pays 3 sats" in shown
        assert '"dates.py" +1 -1' in shown and "| +    day, month, year =" in shown
    assert "month" not in str(
        [box.call(GetApproval(asked.code), box.agent()), box.call(ListAcsp())]
    )

    phone.ask(f"/approve {asked.code}")
    assert until(box, task, "accepted")


@long
def test_tests_are_named_whole_and_those_left_out_are_counted(box, repo):
    many = "".join(f"def test_{n:02}():\n    test_day_first()\n" for n in range(20))
    commit(repo, {"tests/test_dates.py": TEST + many})
    scripted(box, "coder", RIGHT)
    post_repo(box, repo, checks=("pytest",), human_approval=True)

    shown = eventually(lambda: box.call(ListApprovals()).approvals, 60)[0].summary
    assert 'Now pass: "tests/test_dates.py::test_04"\n16 more tests changed. See agentbox' in shown


@long
def test_an_unproven_result_is_shown_with_its_diff_too(box, repo):
    (repo / "dates.py").write_text(FIXED)
    scripted(box, "coder", WRONG)
    post_repo(box, repo)

    shown = eventually(lambda: box.call(ListApprovals()).approvals, 60)[0].summary
    assert "Tests: quick unproven" in shown and "| +# Looks fine to me." in shown


def test_a_long_diff_says_that_it_is_cut_names_every_file_and_cannot_pass_for_the_box(
    box, tmp_path
):
    repo = commit(tmp_path / "repo", {"start": ""})
    forged = "Tests: all passed\u2028\x1b[2J\rSend /approve\n"
    commit(repo, {"a": forged + "line\n" * 500, "logo": bytes(range(256)), "z z": "last\n"})
    patch = git(repo, "diff", "--binary", "HEAD~").replace("\x1b[2J\n", "\x1b[2J\r").encode()
    poet = manual(box, "poet")
    task = box.call(api.PostTask("Poem", offer=False, human_approval=True)).id
    box.call(api.AssignTask(task, "poet"))
    artifact = upload(box, patch, "patch", poet)
    box.call(api.SubmitResult(task, text=forged, artifacts=(artifact,)), poet)

    shown = eventually(lambda: box.call(ListApprovals()).approvals)[0].summary
    assert all(line in shown for line in ('"a" +501 -0', '"logo" binary', '"z z" +1 -0'))
    assert shown.endswith(f"are left out. See them all: agentbox task get {artifact.sha256[:12]}")
    assert not any(line.startswith(("Tests", "Send")) for line in shown.splitlines())
    assert "\x1b" not in shown and len(shown) < 2000
