"""Now, and the card of a request for approval, in headless Chromium."""

import json

from agentbox.api.agents import Chat, StartRun
from agentbox.api.attention import GetAttention, ListHappenings
from agentbox.api.conversations import SendMessage
from agentbox.api.governance import GetApproval, ListApprovals, PublishAcsp
from agentbox.api.notices import Notify
from agentbox.api.payments import ListReceipts, PayFetch
from agentbox.api.work import AssignTask, GetTask, PostTask, SubmitResult
from agentbox.cli.demo import script
from agentbox.cli.demo.boxes import boxes
from tests.console import fill
from tests.console.chat_support import ACP, command
from tests.console.chat_support import model as model
from tests.governance.test_gate import ask, status
from tests.governance.test_panels import DEFINITION
from tests.relay.client import Peer
from tests.support.box import eventually
from tests.support.long import long
from tests.work.support import hand_in, manual, upload

pytestmark = long

MARKUP = "<img src=x onerror=window.hacked=1><b>bold"
SCRIPT = 'set -e\nfor file in build/*.log; do\n  gzip "$file"  # Keep them.\ndone\nrm -r build/tmp'
PERSIAN = "می\u200cگویم 👩\u200d💻"
PATCH = f"""\
diff --git a/schema.sql b/schema.sql
index 1111111..2222222 100644
--- a/schema.sql
+++ b/schema.sql
@@ -1,3 +1,3 @@
--- keep
+++ counted
 CREATE TABLE t (a);\r
-SELECT 1;
+SELECT '{PERSIAN}';\r
\\ No newline at end of file
"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def waiting(box):
    return eventually(lambda: box.call(ListApprovals()).approvals)[0]


def test_a_request_is_counted_in_the_title_and_decided_by_keyboard(box, console):
    page = console.sign_in(box)
    assert console.sees("Choose a model")
    console.check("now-empty")
    requests = [ask(box, f"d{number}", f"Request number {number}") for number in range(2)]
    console.until(lambda: page.title().startswith("(2)"))
    console.press(button(page, "Deny").first)
    console.until(lambda: page.title().startswith("(1)"))
    assert sorted(status(box, asked) for asked in requests) == ["pending", "rejected"]


def test_a_command_reads_as_code_in_chat_and_a_day_of_leave_says_its_reach(start_box, console):
    box = start_box(ACP)
    page = console.sign_in(box, "chat")
    box.call(SendMessage("assistant", command(SCRIPT)))
    card = page.get_by_role("log").locator(".approval")
    assert card.locator("pre").first.text_content() == SCRIPT
    card.locator(".is-keyword", has_text="for").wait_for()
    console.check("chat-approval")
    console.press(button(card, "Allow for a day…"))
    assert console.sees("assistant may run any command without asking")
    assert console.sees("end it at any time in Now")
    console.press(button(page, "Allow for a day"))
    page.locator(".chat-about").wait_for()
    console.press(page.locator(".chat-steps > summary"))
    console.press(page.locator(".chat-step > summary"))
    assert console.sees("It printed allow_once.")

    console.open("now")
    console.press(button(page, "End now"))
    console.until(lambda: not box.call(GetAttention()).rules)
    box.call(SendMessage("assistant", command("ls \u202egpj.sh")))
    assert console.sees("ls \\u{202e}gpj.sh") and console.sees("holds invisible characters")
    box.restart()
    assert console.sees("The turn that asked has ended, so nothing will run now")
    console.check("now-stranded")
    button(page, "Allow if asked again").click()
    assert console.sees("nothing runs now")


def test_an_edit_reads_as_a_diff_and_a_task_as_its_worker_diff_and_tests(start_box, console):
    box = start_box(ACP)
    edit = {"type": "diff", "path": "a.sql", "oldText": "-- keep\nb\n", "newText": "b\u200b\n"}
    box.call(StartRun("assistant", json.dumps({"title": "Edit a.sql", "content": [edit]})))
    edited, worker = waiting(box), manual(box, "poet")
    task = box.call(PostTask("Mend the schema", offer=False, human_approval=True)).id
    box.call(AssignTask(task, worker.pubkey))
    patch = upload(box, PATCH.encode(), "patch", worker)
    box.call(SubmitResult(task, text="It is mended.", artifacts=(patch,)), worker)
    page = console.sign_in(box)
    card = page.get_by_label(f"Request {edited.code}")
    card.locator("ins").wait_for()
    assert card.locator("del, ins").all_text_contents() == ["-- keep", "b", "b\\u{200b}"]

    card = page.locator(".approval", has_text="Mend the schema")
    card.locator("ins").first.wait_for()
    assert card.locator("del").all_text_contents() == ["-- keep", "SELECT 1;"]
    assert console.sees("poet did the work") and console.sees("No tests were run")
    console.check("now-approvals")
    button(card, "Send back").click()
    page.get_by_label("What should change?").fill("Keep the comment")
    button(page.get_by_role("dialog"), "Send back").click()
    console.until(lambda: "Keep the comment" in str(box.call(GetTask(task)).steps))


def test_outside_an_approval_a_diff_shows_line_ends_emoji_and_persian_as_text(box, console):
    draw = """async patch => {
        const drawn = (await import('./diff.js')).diff(patch)
        const texts = selector => [...drawn.querySelectorAll(selector)].map(e => e.textContent)
        return [texts('.diff-name'), texts('del'), texts('ins'), texts('.same')]
    }"""
    added = ["++ counted", f"SELECT '{PERSIAN}';"]
    shown = [["schema.sql"], ["-- keep", "SELECT 1;"], added, ["CREATE TABLE t (a);"]]
    assert console.sign_in(box).evaluate(draw, PATCH) == shown


def test_a_payment_reads_as_a_sentence_and_the_past_as_more_of_them(browser, desktop):
    with boxes("alice", "bob") as (alice, bob):
        script.run(alice, bob)
        page, assistant = desktop.sign_in(alice), alice.as_agent("assistant")
        (url,) = {r.memo.split()[-1] for r in alice(ListReceipts()) if r.purpose == "fetch"}
        assistant(purchase := PayFetch(url, key="again", wait_seconds=0))
        assert desktop.sees("assistant will pay 60 sats to http://127.0.0.1")
        assert alice(GetAttention()).count == 1
        desktop.check("now-payment")
        button(page, "Approve").click()
        assert desktop.sees("You approved: Pay 60 sats")
        assert assistant(purchase).receipt.outcome == "paid"
        told = [each.text for each in alice(ListHappenings(limit=1000)).happenings]
        assert desktop.sees(f"{len(told)} events")
        assert len(desktop.all_rows("events")) == len(told)
        assert not [text for text in told if "urn:" in text or "did:" in text or " ?" in text]


def test_now_shows_all_that_waits_and_a_failed_job_is_retried(model, start_box, console):
    box = start_box(model.config + "daily_budget_usd = 0.001\n")
    box.call(Chat("assistant", "hello"))
    fill.failed_jobs(box, 1)
    task = hand_in(box, manual(box, "poet"))
    page = console.sign_in(box)
    assert console.sees("assistant has used its daily budget")
    assert box.call(GetAttention()).count == 3
    console.check("now-full")

    box.http("DELETE", box.pod + "events/inbox", box.operator)
    console.press(button(page, "Retry"))
    button(page, "Retry").wait_for(state="detached")
    page.get_by_role("group", name="tasks").get_by_role("link", name="Write a poem").click()
    assert task in page.url


def test_panels_and_notices_appear_by_themselves_as_text(box, desktop, new_console):
    page, agent = desktop.sign_in(box), box.agent()
    field = {"name": "n", "field_type": "string", "label": MARKUP}
    panel = DEFINITION | {"title": MARKUP, "fields": [field]}
    definition = box.call(PublishAcsp(31400, "x", panel), agent)
    box.call(PublishAcsp(31401, "x", {"n": MARKUP}), agent)
    ask(box, title=MARKUP, what=MARKUP)
    box.call(Notify(f"**Done** {MARKUP} {PERSIAN}"))
    page.locator("strong", has_text="Done").wait_for()
    assert desktop.sees(PERSIAN) and page.locator("main b, main img").count() == 0
    button(page, "Go").click()
    (answer,) = eventually(lambda: Peer(box.relay, agent).query({"kinds": [31403]}))
    assert ["e", definition["id"]] in answer["tags"]

    device = new_console("phone")
    page = device.pair(box)
    assert device.sees("A paired device cannot use this panel")
    asked = waiting(box)
    button(page, "Approve").click()
    device.until(lambda: box.call(GetApproval(asked.code)).status == "approved")


def test_each_of_many_notices_and_events_is_reached(box, desktop):
    for number in range(23):
        box.call(Notify(f"Notice {number}x"))
        box.call(PostTask(f"Task {number}x", offer=False))
    page = desktop.sign_in(box)
    assert len(set(desktop.all_rows("notices"))) == 23
    assert len(set(desktop.all_rows("events"))) == box.call(ListHappenings()).total > 23
    page.get_by_role("searchbox", name="Search events").fill("task 17x")
    assert desktop.sees("1 event")
