"""The board, and deciding on a task's own page."""

import pytest

from agentbox.api import work as api
from agentbox.api.work_board import WaitForTask
from agentbox.cli.work.files import upload
from agentbox.client import Client
from tests.console import fill
from tests.console.finding import button, in_dialog
from tests.support.box import ThreadedBox
from tests.support.long import long
from tests.work.support import (
    CHEAT,
    FIXED,
    RIGHT,
    hand_in,
    make_repo,
    manual,
    post_repo,
    scripted,
    until,
)

pytestmark = long

MARKUP = "<img src=x onerror=window.hacked=1><b>bold"
CHORES = ["Renew the domain", "Sort the tax receipts of last year", "Book the dentist", MARKUP]


def outcome(box, task):
    """Its checks start pytest several times, which on a busy machine outlasts `until`."""
    return box.call(WaitForTask(task, 180))


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A box with tasks in every state. `ids` has some of them by name."""
    folder = tmp_path_factory.mktemp("work")
    box = ThreadedBox(folder / "home").start()
    box.repo = make_repo(folder / "repo")
    box.cli("task", "check", "pytest", "--command", f"{box.command[0]} -m pytest -q")
    box.poet = manual(box, "poet")
    scripted(box, "coder", RIGHT)
    scripted(box, "sloppy", CHEAT)
    chores = [box.call(api.PostTask(title)).id for title in CHORES]
    box.ids = ids = {
        "blocked": box.call(api.PostTask("Send in the tax return", blocked_by=(chores[1],))).id,
        "unchecked": box.call(api.DecideTask(hand_in(box, box.poet), "accept")).id,
        "exhausted": post_repo(box, box.repo, checks=("pytest",), workers=("sloppy",), attempts=1),
        "verified": post_repo(box, box.repo, checks=("pytest",), workers=("coder",)),
        "file": hand_in(box, box.poet),
    }
    box.call(api.AssignTask(box.call(api.PostTask("Plan the trip", priority=1)).id, "poet"))
    assert outcome(box, ids["exhausted"]).status == "exhausted"
    assert outcome(box, ids["verified"]).accepted
    until(box, ids["verified"], step="stamp")
    yield box
    box.stop()


def test_an_empty_board_says_what_to_do_and_a_task_is_posted_by_keyboard(box, console):
    page = console.sign_in(box, "work")
    console.sees("No tasks yet")
    console.check("work-empty")
    console.press(button(page, "New task"))
    page.get_by_label("Title").fill("Water the plants")
    page.get_by_label("Files to go with it").set_input_files(
        {"name": "plan.txt", "mimeType": "text/plain", "buffer": b"Twice a week"}
    )
    console.check("work-new")
    console.press(in_dialog(page, "Post"))
    page.get_by_role("heading", name="Water the plants").wait_for()
    (task,) = box.call(api.ListTasks())
    assert console.sees(task.id[:12])
    page.locator("summary", has_text="File").click()
    assert console.sees("Twice a week")


def test_each_state_is_in_the_words_of_the_command_line(busy, console):
    page = console.sign_in(busy, "work")
    console.sees(MARKUP)
    console.check("work-full")
    assert page.locator("main img, main b").count() == 0
    for name, group in [("blocked", "open"), ("unchecked", "done"), ("exhausted", "stuck")]:
        printed = busy.cli("task", "search", task := busy.ids[name])
        card = page.locator(f'[aria-label="tasks {group}"] [data-key="{task}"]')
        word = card.locator(".badge").first.text_content()
        assert f"  {word}  " in printed
        assert word == {"unchecked": "accepted, unverified"}.get(name, name)


def test_a_finished_task_shows_its_diff_tests_log_consequences_and_rankings(busy, console):
    page = console.sign_in(busy, f"work/{busy.ids['verified']}")
    page.locator("ins", has_text=FIXED.splitlines()[1].strip()).wait_for()
    console.sees("test_day_first")
    console.sees(f"agentbox task apply {busy.ids['verified'][:12]}")
    console.sees("Consequences")
    for matcher in ("By trust", "By speed"):
        page.get_by_role("group", name=matcher).get_by_text("coder").wait_for()
    console.check("work-task")
    page.locator("summary", has_text="Log").first.click()
    assert console.sees("1 passed")
    console.open("work?tab=participants")
    assert console.sees("verifier")


def test_a_result_that_is_a_file_opens_and_downloads_on_its_task(busy, console):
    page = console.sign_in(busy, f"work/{busy.ids['file']}")
    console.sees("Roses")
    console.check("work-decide")
    with page.expect_download() as saved:
        console.press(page.get_by_role("button", name="Download upload").first)
    assert saved.value.path().read_bytes() == b"Roses"


def test_a_patch_that_needs_approval_is_accepted_beside_its_diff(busy, console):
    terms = {"checks": ("pytest",), "workers": ("coder",), "human_approval": True}
    task = post_repo(busy, busy.repo, **terms)
    page = console.sign_in(busy, f"work/{task}")
    outcome(busy, task)
    console.sees("Now pass: 1 test")
    button(page, "Accept").wait_for()
    console.check("work-review")
    console.open(f"work/{busy.call(api.PostTask('Release it', blocked_by=(task,))).id}")
    assert button(page, "Accept").count() == 0  # Its blocker's result is not shown here.
    page.get_by_role("link", name="its blocker: Accept the result").click()
    console.press(button(page, "Accept"))
    assert until(busy, task, "accepted").verified


def test_a_removed_line_that_starts_with_dashes_is_a_removal(busy, console):
    task = busy.call(api.AssignTask(busy.call(api.PostTask("Tidy the SQL")).id, "poet")).id
    with Client(busy.url, busy.poet) as client:
        patch = b"--- a/q.sql\n+++ b/q.sql\n@@ -1,2 +1 @@\n--- keep\n SELECT 1\n"
        client(api.SubmitResult(task, artifacts=(upload(client, patch, "q.patch", "patch"),)))
    page = console.sign_in(busy, f"work/{task}")
    assert page.locator("del").all_inner_texts() == ["-- keep"]


def test_stuck_and_blocked_tasks_are_moved_on_from_their_pages(busy, desktop):
    blocked = busy.call(api.PostTask("Later", blocked_by=(busy.ids["blocked"],))).id
    page = desktop.sign_in(busy, f"work/{blocked}")
    desktop.press(button(page, "Let it start without its blockers"))
    page.locator("header .badge", has_text="open").wait_for()
    desktop.press(button(page, "Assign"))
    page.get_by_label("Worker").select_option(label="poet")
    desktop.press(in_dialog(page, "Assign"))
    desktop.press(button(page, "Reassign"))
    page.get_by_label("Worker").select_option(label="assistant")
    desktop.press(in_dialog(page, "Reassign"))
    desktop.until(lambda: busy.call(api.ListTasks(limit=1))[0].worker is None)
    assert busy.call(api.ListTasks(limit=1))[0].title == "Later"

    desktop.open(f"work/{busy.ids['exhausted']}")
    desktop.sees("Every attempt is used")
    desktop.check("work-stuck")
    button(page, "New task on these files").click()
    page.get_by_label("Title").fill("Fix it properly")
    page.get_by_label("Who does it").select_option(label="coder")
    in_dialog(page, "Post").click()
    page.get_by_role("heading", name="Fix it properly").wait_for()
    assert outcome(busy, busy.call(api.ListTasks(limit=1))[0].id).verified


def test_a_slow_answer_does_not_pull_the_user_back_from_another_page(box, desktop):
    page = desktop.sign_in(box, "work")
    held = []
    page.route("**/v1/work/tasks", lambda route: held.append(route))
    button(page, "New task").click()
    page.get_by_label("Title").fill("Water the plants")
    in_dialog(page, "Post").click()
    (request,) = desktop.until(lambda: held)
    desktop.open("pod")
    request.continue_()
    desktop.sees("Posted.")
    assert page.url.endswith("#/pod")


def test_the_operator_does_a_task_and_ticks_off_a_to_do(box, desktop):
    held = box.call(api.PostTask("Sign the lease", offer=False)).id
    page = desktop.sign_in(box, f"work/{held}")
    button(page, "Do it yourself").click()
    button(page, "Hand in the result").click()
    signed = {"name": "lease.md", "mimeType": "text/markdown", "buffer": b"**Signed**"}
    page.get_by_label("Files").set_input_files(signed)
    in_dialog(page, "Hand in").click()
    page.locator("strong", has_text="Signed").wait_for()

    desktop.open(f"work/{(chore := box.call(api.PostTask('Buy stamps')).id)}")
    button(page, "Mark it as done").click()
    assert until(box, chore, "closed")


def test_a_paired_device_follows_a_task_and_is_told_what_it_cannot_do(busy, new_console):
    phone = new_console("phone")
    page = phone.pair(busy, f"work/{busy.ids['file']}")
    assert phone.sees("Roses") and phone.sees("A paired device cannot take this step")
    assert button(page, "Accept").count() == button(page, "Edit").count() == 0


def test_a_paired_device_that_may_accept_a_patch_is_not_told_that_it_cannot(busy, new_console):
    terms = {"checks": ("pytest",), "workers": ("coder",), "human_approval": True}
    outcome(busy, task := post_repo(busy, busy.repo, **terms))
    phone = new_console("phone")
    page = phone.pair(busy, f"work/{task}")
    assert phone.sees("For the other steps")
    assert page.get_by_text("cannot take this step").count() == 0
    phone.press(button(page, "Accept"))
    assert until(busy, task, "accepted").verified


def test_every_one_of_10_000_tasks_is_reached_with_true_counts(start_box, desktop):
    box = start_box(process=True)
    fill.tasks(box, 10_000)
    waiting = hand_in(box, manual(box, "poet"))
    page = desktop.sign_in(box, "work")
    page.get_by_role("heading", name="Open 10,000").wait_for()
    page.get_by_role("heading", name="In review 1", exact=True).wait_for()
    assert desktop.all_rows("tasks in review") == [waiting]
    assert len(set(desktop.all_rows("tasks open"))) == 10_000
    page.get_by_label("Search tasks").fill("chore 77")
    assert desktop.sees("111 tasks")
