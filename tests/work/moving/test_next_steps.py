"""No state is a dead end: each names commands that work, and the first of them lead to the end."""

import random
from contextlib import suppress

import pytest

from agentbox.api import work as api
from agentbox.api.agents import AddAgent, ListAgents, PauseAgent, RemoveAgent, ResumeAgent
from agentbox.api.governance import DecideApproval, ListApprovals
from agentbox.api.work_board import EditTask, WaitForTask
from agentbox.api.work_spaces import SetCheck, SetSpace
from agentbox.config.work import CheckSettings
from agentbox.errors import AgentboxError, Conflict
from tests.support.long import long
from tests.work.moving.support import DAY, commands, run, settle, show
from tests.work.support import (
    FIXED,
    RIGHT,
    WRONG,
    download,
    git,
    hand_in,
    manual,
    post_repo,
    scripted,
    until,
    upload,
)

WORKERS = ("ada", "bo")


class Story:
    """One task, whose two workers the test plays."""

    def __init__(self, box, repo, seed, skip_ahead, *, checked):
        self.box, self.skip_ahead, self.chance = box, skip_ahead, random.Random(seed)
        self.keys = {name: manual(box, name) for name in WORKERS}
        self.told = []
        self.right = self._patch(repo, FIXED)
        self.wrong = self._patch(repo, "def parse(text):\n    return text\n")
        self.role = "patch" if checked else "file"
        pick = self.chance.choice
        box.call(SetSpace("default", workers=pick([(), WORKERS, WORKERS[:1]]), bid_seconds=0))
        terms = {
            "attempts": pick([1, 1, 2, 3]),
            "human_approval": pick([None, None, True]),
            "reward_sats": pick([0, 1]),
            "risk": pick(["low"] * 5 + ["high"]),
            **pick([{"offer": True}, {"offer": True}, {"offer": False}, {"workers": WORKERS}]),
        }
        if checked:
            self.task = post_repo(box, repo, **terms)
        else:
            self.task = box.call(api.PostTask("Write a poem", **terms)).id

    def _patch(self, repo, text):
        (repo / "dates.py").write_text(text)
        (path := repo.parent / f"{len(text)}.patch").write_text(git(repo, "diff"))
        git(repo, "checkout", "dates.py")
        return path

    def now(self):
        """The task, or the one that has taken its place."""
        while (found := show(self.box, self.task)).status == "cancelled" and found.next:
            self.task = found.next[0].command.split()[-1]
        assert found.next or found.status in ("accepted", "closed", "cancelled"), self.told
        return found

    def follow(self, found, step):
        self.told.append((found.status, step.command))
        if step.command.startswith("agentbox agent add"):  # The test plays that worker too.
            name = step.command.split()[3]
            self.keys[name] = manual(self.box, name)
            return
        command = step.command.replace("FILE", str(self.right))
        try:
            run(self.box, command)
        except AgentboxError as error:
            raise AssertionError(self.told) from error

    def work(self, name, patch):
        found = self.now()
        key = self.keys[name]
        if found.status == "open":
            self.box.call(api.PlaceBid(self.task), key)
        else:
            result = upload(self.box, patch.read_bytes(), self.role, key)
            self.box.call(api.SubmitResult(self.task, artifacts=(result,)), key)

    def meddle(self):
        """Something happens, or is refused."""
        box, task, pick = self.box, self.task, self.chance.choice
        name = pick(WORKERS)
        key = self.keys[name]

        def block():
            box.call(api.LinkTask(task, box.call(api.PostTask("First this")).id))

        def deny():
            for asked in box.call(ListApprovals()).approvals:
                box.call(DecideApproval(asked.code, "reject"))

        def any_named_step():
            found = self.now()
            leave_it_open = ("wait", "cancel", "close", "apply", "accept", "approve")
            steps = [one for one in found.next if not set(one.command.split()) & {*leave_it_open}]
            if steps:
                self.follow(found, pick(steps))

        events = {
            "right": lambda: [self.work(name, self.right) for _ in range(2)],
            "wrong": lambda: [self.work(name, self.wrong) for _ in range(2)],
            "bid": lambda: box.call(api.PlaceBid(task), key),
            "decline": lambda: box.call(api.SubmitResult(task, "declined"), key),
            "give up": lambda: box.call(api.SubmitResult(task, "unresolved"), key),
            "assign": lambda: box.call(api.AssignTask(task, name)),
            "assign again": lambda: box.call(api.AssignTask(task, name)),
            "rework": lambda: box.call(api.DecideTask(task, "rework")),
            "pause": lambda: box.call(PauseAgent(name)),
            "resume": lambda: box.call(ResumeAgent(name)),
            "remove": lambda: box.call(RemoveAgent(name)),
            "add": lambda: box.call(AddAgent(name)),
            "edit": lambda: box.call(EditTask(task, title="Rhyme", priority=pick(range(9)))),
            "silence": lambda: self.skip_ahead(pick([2, 8]) * DAY),
            "block": block,
            "deny": deny,
            "named": any_named_step,
            "named again": any_named_step,
        }
        self.told.append((event := pick(list(events)), name))
        with suppress(AgentboxError):
            events[event]()
        self.now()

    def finish(self):
        """The operator always takes the first step. The workers that are left do their best."""
        for _ in range(30):
            found = self.now()
            if found.accepted and not found.goes_on and "retry" not in commands(found)[0]:
                return found
            before = len(found.steps), found.id
            if not found.goes_on:
                self.follow(found, found.next[0])
                continue
            present = [a.name for a in self.box.call(ListAgents()) if not a.paused]
            for name in (name for name in self.keys if name in present):
                with suppress(AgentboxError):
                    self.work(name, self.right)
            if before == (len((after := self.now()).steps), after.id):
                self.told.append("a day passes")
                self.skip_ahead(DAY + 1)
        raise AssertionError([self.told, [step.text for step in found.steps], found.next])


def tell_a_story(box, repo, seed, skip_ahead, monkeypatch, *, checked):
    monkeypatch.chdir(repo)
    story = Story(box, repo, seed, skip_ahead, checked=checked)
    for _ in range(story.chance.randrange(2, 12)):
        story.meddle()
    found = story.finish()

    assert found.paid == bool(found.task.reward_sats)
    story.follow(found, found.next[0])
    assert ((repo / "dates.py").read_text() == FIXED) == checked


@pytest.mark.parametrize("seed", [8, 21, 37, *(pytest.param(n, marks=long) for n in range(40, 70))])
def test_from_a_random_state_the_named_steps_lead_to_acceptance(
    box, repo, seed, skip_ahead, monkeypatch
):
    tell_a_story(box, repo, seed, skip_ahead, monkeypatch, checked=False)


@long
@pytest.mark.parametrize("seed", range(100, 104))
def test_from_a_random_state_the_named_steps_lead_to_a_checked_patch_in_the_files(
    box, repo, seed, skip_ahead, monkeypatch
):
    tell_a_story(box, repo, seed, skip_ahead, monkeypatch, checked=True)


@long
def test_a_right_patch_that_a_wrong_check_has_failed_to_the_last_attempt_is_not_lost(
    box, repo, monkeypatch
):
    monkeypatch.chdir(repo)
    scripted(box, "coder", RIGHT)
    box.call(SetCheck("wrong", CheckSettings(command=("false",))))
    found = until(box, task := post_repo(box, repo, checks=("wrong",), attempts=1), "exhausted")
    assert commands(found) == [
        *("task retry", "task edit --repo .", "task apply --anyway", "task close", "task cancel")
    ]
    assert all(step.command in box.cli("task", "show", task) for step in found.next)
    assert found.next[0].command in box.cli("task", "accept", task, fails=True)
    assert "--anyway" in box.cli("task", "apply", task, fails=True)

    again = box.call(api.DecideTask(task, "rework", "Mind the order"))
    assert (again.task.description, again.id != task) == ("Mind the order", True)
    third = box.call(api.RetryTask(until(box, again.id, "exhausted").id))
    until(box, third.id, "exhausted")
    mended = box.cli_json("task", "edit", third.id, "--check", "quick")["id"]
    assert box.cli_json("task", "wait", mended)["verified"]

    run(box, found.next[2].command)
    assert (repo / "dates.py").read_text() == FIXED


@long
def test_a_task_whose_blockers_conflict_goes_on_from_the_operators_files(box, repo, monkeypatch):
    monkeypatch.chdir(repo)
    scripted(box, "coder", "open('story', 'a').write(prompt.split()[-1])")
    rivals = [post_repo(box, repo, description=word, checks=()) for word in ("one", "two")]
    task = post_repo(box, repo, description="three", checks=(), blocked_by=tuple(rivals))
    for rival in rivals:
        box.call(api.DecideTask(until(box, rival, "completed").id, "accept"))
    edit, apply, *_ = until(box, task, waiting="do not merge").next

    run(box, apply.command)
    git(repo, "add", "story")
    again = box.call(WaitForTask(run(box, edit.command)[:12], seconds=60))
    assert b"three" in download(box, again.patch) and b"new file" not in download(box, again.patch)


@long
def test_a_worker_that_gave_up_is_asked_again_by_retry(box):
    scripted(box, "coder", "pass", WRONG)
    found = until(box, box.call(api.PostTask("Poem", offer=True)).id, "open", step="result")
    assert commands(found)[0] == "task assign coder" and "given up" in found.stalled

    box.call(api.RetryTask(found.id))
    found = box.call(WaitForTask(found.id))
    assert (found.status, found.attempt, commands(found)[0]) == ("completed", 2, "task accept")


def test_a_bid_that_is_made_again_is_ranked_again(box):
    poet = manual(box, "poet")
    task = box.call(api.PostTask("Poem", workers=("poet",), risk="high")).id
    for _ in range(8):  # Random ids must not decide which ranking stands.
        box.call(api.PlaceBid(task), poet)
        assert commands(show(box, task))[0] == "task edit --risk low"


def test_a_blocked_task_names_the_step_of_whatever_is_first_in_line(box):
    first = box.call(api.PostTask("First")).id
    second = box.call(api.PostTask("Second", blocked_by=(first,))).id
    third = box.call(api.PostTask("Third", blocked_by=(second,)))

    assert third.next[0].command == f"agentbox task close {first[:12]}"
    assert "open" in run(box, third.next[1].command)


def test_waiting_ends_with_a_failure_at_its_timeout_and_an_agent_is_told_no_commands(box):
    poet = manual(box, "poet")
    task = box.call(api.PostTask("Poem", workers=("poet",))).id

    box.cli("task", "wait", task, "--timeout", "1s", fails=True)
    assert box.call(api.GetTask(task), poet).next == []


def test_a_box_with_no_agent_left_can_still_ask_for_approval(box):
    task = box.call(api.PostTask("Poem", offer=False, human_approval=True)).id
    box.call(RemoveAgent("assistant"))
    box.call(api.AssignTask(task))
    box.call(api.SubmitResult(task, artifacts=(upload(box, b"Roses"),)))

    run(box, show(box, task).next[0].command)
    assert until(box, task, "accepted")


def test_a_refusal_says_what_can_be_done_instead(box):
    task = hand_in(box, manual(box, "poet"), human_approval=True)
    settle(box)

    with pytest.raises(Conflict, match=r"agentbox approve \w+: Accept"):
        box.call(api.DecideTask(task, "accept"))
