"""What a first day in the console shows, across its views."""

from agentbox.api.access import UnpairDevice
from agentbox.api.devices import ListDevices
from agentbox.api.memory import PROFILE
from agentbox.api.triggers import AddTrigger, RunTrigger
from agentbox.api.work import AssignTask, PostTask, SubmitResult
from tests.console.finding import button
from tests.support.long import long
from tests.work.support import QUICK_CHECK, RIGHT, make_repo, manual, post_repo, scripted, upload

pytestmark = long


def test_the_heading_stays_in_place_from_view_to_view(box, desktop):
    page = desktop.sign_in(box)
    page.set_viewport_size({"width": 1800, "height": 900})
    views = ("now", "work", "agents", "pod")
    assert len({desktop.open(view).locator("h1").bounding_box()["x"] for view in views}) == 1


def test_lately_names_a_device_and_an_unpaired_one_is_offered_pairing(box, desktop, new_console):
    phone = new_console("phone")
    phone.pair(box, name="Ada's phone")
    desktop.sign_in(box)
    assert desktop.sees("You paired Ada's phone.")
    box.call(UnpairDevice(box.call(ListDevices(paired=True)).devices[0].id))
    phone.page.get_by_label("Pairing code").wait_for()
    assert desktop.sees("You unpaired Ada's phone.")


def test_a_trigger_shows_the_number_by_which_chat_and_lately_call_it(box, desktop):
    trigger = box.call(AddTrigger("assistant", "Stretch", every="6h", plain=True))
    desktop.sign_in(box)
    assert desktop.sees(f"You set trigger {trigger.id} ")
    desktop.open("agents/assistant/triggers")
    assert desktop.sees(f"Trigger {trigger.id} · Every 6")


def test_the_addresses_for_an_app_are_copied_by_a_click(box, desktop):
    desktop.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page = desktop.sign_in(box, "apps")
    desktop.press(page.get_by_role("button", name="Copy").last)
    assert desktop.sees("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f"{box.pod}profile/card#me"


def test_the_profile_is_written_and_changed_without_a_terminal(box, console):
    page = console.sign_in(box, "agents/assistant/memories")
    for before, after in [("", "I am Zoë."), ("I am Zoë.", "I live in Lisbon.")]:
        console.press(button(page, "Your profile").and_(page.locator(":not([aria-disabled])")))
        field = page.get_by_label("What your agents should always know")
        assert field.input_value() == before
        field.fill(after)
        console.press(button(page, "Save"))
        page.locator(".clamped", has_text=after).wait_for()
        assert box.http("GET", box.pod + PROFILE[1:], box.operator).content == after.encode()


def test_a_triggers_answer_is_formatted_and_a_ticked_item_has_no_bullet(box, desktop):
    trigger = box.call(AddTrigger("assistant", "**Today**\n- [x] Run", every="6h", plain=True))
    box.call(RunTrigger(trigger.id))
    page = desktop.sign_in(box, "agents/assistant/triggers")
    page.locator(".trigger-run strong", has_text="Today").wait_for()
    ticked = page.locator(".trigger-run li")
    assert ticked.evaluate("item => getComputedStyle(item).listStyleType") == "none"
    desktop.check("trigger-answered")


def test_a_notice_about_a_task_leads_to_it(start_box, desktop, tmp_path):
    box = start_box(QUICK_CHECK)
    scripted(box, "coder", RIGHT)
    post_repo(box, make_repo(tmp_path / "project"))
    page = desktop.sign_in(box)
    desktop.press(page.get_by_role("link", name="Open the task"))
    page.get_by_role("heading", name="Fix the date parser").wait_for()


def test_a_workers_words_are_formatted(box, desktop):
    poet, task = manual(box, "poet"), box.call(PostTask("Write a poem", offer=False)).id
    box.call(AssignTask(task, poet.pubkey))
    poem = upload(box, b"Roses", key=poet)
    box.call(SubmitResult(task, text="It **rhymes**.", artifacts=(poem,)), poet)
    assert desktop.sign_in(box, f"work/{task}").locator("strong", has_text="rhymes").inner_text()


def test_the_pod_says_what_its_first_folders_hold(box, desktop):
    page = desktop.sign_in(box, "pod")
    assert desktop.sees("The knowledge graph")
    desktop.open("pod?owner=assistant")
    page.get_by_text("The knowledge graph").wait_for(state="detached")
