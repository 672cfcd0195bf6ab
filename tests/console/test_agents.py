"""Managing agents, and all that belongs to one."""

import json
import re

import pytest

from agentbox.api.agent_setup import GetAgent
from agentbox.api.agent_skills import ListAgentSkills
from agentbox.api.agents import ChangeAgent
from agentbox.api.corrections import ReadRemembered
from agentbox.api.memory import StoreMemory
from agentbox.api.pod_tools import PodWrite
from agentbox.api.secrets import SetSecret
from tests.agents.mcp.support import COMMAND
from tests.agents.test_additions import skill_text, zipped
from tests.console import history
from tests.console.chat_support import model as model
from tests.console.test_first_run import STORED
from tests.harness.support import with_sandbox
from tests.support.long import long

pytestmark = long
MARKUP = "<img src=x onerror=alert(1)><b>bold"
KEY = "a-key-of-the-post-0123456789"
CONFIG = '[agents.assistant]\ncommand = ["echo", "Sunny, 12 degrees."]\n'


@pytest.fixture
def box(start_box):
    return start_box(CONFIG)


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def in_dialog(page, opener, fields, submit):
    """Open a dialog unless it is open, fill it in, and give its button."""
    dialog = page.get_by_role("dialog")
    if not dialog.is_visible():
        button(page.get_by_role("main"), opener).first.click()
    for label, value in fields.items():
        control = dialog.get_by_label(label, exact=True)
        (control.set_input_files if isinstance(value, dict) else control.fill)(value)
    return button(dialog, submit)


def settings(box, name="assistant"):
    return box.call(GetAgent(name)).settings


def upload(name):
    content = zipped({f"{name}/SKILL.md": skill_text(name)})
    return {"name": f"{name}.zip", "mimeType": "application/zip", "buffer": content}


def test_an_agent_is_added_changed_paused_and_removed(box, console):
    page = console.sign_in(box, "agents")
    console.press(in_dialog(page, "Add an agent", {"Name": "Field Scout"}, "Add"))
    assert console.sees("A model from a provider")
    console.press(page.get_by_role("link", name="Another program"))
    page.get_by_label("A command that reads").check()
    page.get_by_label("Command line").fill("echo 'on my way'")
    console.press(button(page, "Save and test"))
    assert console.sees("field-scout is ready")

    console.open("agents/field-scout")
    page.get_by_label("Instructions").fill(MARKUP)
    page.get_by_label("Sites that it may reach").fill(" example.com \n\n*.example.org\n")
    box.call(ChangeAgent("field-scout", {"recall_tokens": 7}))
    console.until(lambda: page.get_by_label("Memory in each turn").input_value() == "7")
    console.press(button(page, "Save"))
    assert console.sees("Saved")
    saved = settings(box, "field-scout")
    assert (saved["instructions"], saved["recall_tokens"]) == (MARKUP, 7)
    assert saved["network"] == ["example.com", "*.example.org"]
    console.check("agents-settings")

    box.inside(history.add_usage(box.parts.core, "field-scout", "claude-sonnet-4-5", 3e-6))
    console.open("agents/field-scout/usage")
    page.get_by_label("In all").fill("1.5")
    console.press(button(page, "Save"))
    assert console.sees("Budget: $1.50")
    console.check("agents-usage")
    console.open("agents/field-scout/model")
    console.press(button(page, "Test"))
    assert console.sees("It works")
    console.check("agents-model")

    console.press(button(page, "Pause"))
    assert console.sees("Resume")
    console.open("agents")
    assert console.sees(re.compile("^paused$"))
    console.check("agents-list")
    console.open("agents/field-scout")
    console.press(in_dialog(page, "Remove field-scout", {}, "Remove"))
    assert console.sees(re.compile("^1 agent$"))


def test_a_second_agent_takes_a_model_that_is_in_use_with_one_click(start_box, model, console):
    box = start_box(model.config + 'api_key_secret = "LOCAL_KEY"\n')
    box.call(SetSecret("LOCAL_KEY", KEY))
    page = console.sign_in(box, "agents")
    console.press(in_dialog(page, "Add an agent", {"Name": "scout"}, "Add"))
    console.press(button(page, "gpt-4o, as assistant"))
    assert console.sees("It works") and console.sees(f"at {settings(box)['endpoint']}")
    assert settings(box, "scout") == settings(box)


def test_a_server_is_pasted_tested_changed_and_removed_and_its_key_is_no_draft(box, console):
    page = console.sign_in(with_sandbox(box), "agents/assistant/tools")
    console.check("agents-tools-empty")
    post = {"command": COMMAND[0], "args": COMMAND[1:], "env": {"POST_API_KEY": KEY}}
    locked = post | {"env": {"PIN": "${DOOR_PIN}"}}
    pasted = json.dumps({"mcpServers": {"post": post, "locked": locked}}, indent=2)
    add = in_dialog(page, "Add a server", {"Settings": pasted}, "Add and test")
    assert KEY not in page.evaluate(STORED)
    console.check("agents-tools-add")
    console.press(add)
    assert console.sees("locked is saved, but failed")
    assert KEY not in page.content() + box.home.config.read_text()
    assert console.sees("Enter DOOR_PIN")
    console.check("agents-tools")

    console.press(in_dialog(page, "Enter DOOR_PIN", {"Key": "4711"}, "Store"))
    card = page.locator(".server", has_text="locked")
    console.press(button(card, "Test"))
    assert console.sees("locked works")
    button(card, "Change").click()
    console.press(in_dialog(page, "", {"Only these tools": "nothing"}, "Save"))
    assert console.sees("locked is changed")
    button(card, "Remove").click()
    console.press(button(page.get_by_role("dialog"), "Remove"))
    assert console.sees(re.compile("^1 server$"))
    console.open("keys")
    assert console.sees("DOOR_PIN")
    console.check("agents-keys")


def test_skills_are_added_from_a_zip_file_or_a_folder_and_read(box, console, tmp_path):
    page = console.sign_in(box, "agents/assistant/skills")
    console.check("agents-skills-empty")
    console.press(in_dialog(page, "Add skills", {"File": upload("tides")}, "Add"))
    assert console.sees("For tides.")
    for name, text in (("maps", skill_text("maps")), ("broken", b"no front matter")):
        (tmp_path / "pack" / name).mkdir(parents=True)
        (tmp_path / "pack" / name / "SKILL.md").write_bytes(text)
    button(page, "Add skills").click()
    page.get_by_label("A folder").check()
    page.get_by_label("Folder", exact=True).set_input_files(tmp_path / "pack")
    page.get_by_label("every agent").check()
    console.press(button(page, "Add"))
    assert console.sees("broken was not added") and console.sees("2 skills")
    assert [one.agents for one in box.call(ListAgentSkills())] == [(), ("assistant",)]
    console.check("agents-skills")
    console.press(button(page, "Read").first)
    assert console.sees("Do it.")


def test_a_trigger_is_added_and_run_and_a_webhooks_url_works(box, console):
    page = console.sign_in(with_sandbox(box), "agents/assistant/triggers")
    console.check("agents-triggers-empty")
    fields = {"What assistant is to do": "Tell me the weather", "Every": "weekday at 8"}
    add = in_dialog(page, "Add a trigger", fields, "Add")
    console.check("agents-triggers-add")
    console.press(add)
    console.press(button(page, "Run now"))
    assert console.sees("Sunny, 12 degrees.")

    add = in_dialog(page, "Add a trigger", {"What assistant is to do": MARKUP}, "Add")
    page.get_by_label("When").select_option("webhook")
    console.press(add)
    console.press(page.get_by_text("Its secret URL"))
    assert box.http("POST", page.locator(".trigger pre").inner_text(), None, "hi").is_success
    page.locator(".trigger-run").nth(1).wait_for()
    assert console.sees(MARKUP) and "agentbox trigger" not in page.inner_text("main")
    console.check("agents-triggers")
    console.press(button(page, "Last runs").first)
    page.get_by_role("dialog").get_by_text("Sunny").wait_for()


def test_memories_are_counted_found_corrected_and_deleted(box, console):
    page = console.sign_in(box, "agents/assistant/memories")
    console.check("agents-memories-empty")
    box.inside(history.add_memories(box.parts.core, 60))
    box.call(PodWrite("/notes/profile.md", "Ada is a vegetarian. " + MARKUP), box.agent())
    box.call(StoreMemory("town", "Ada lives in Oslo."), box.agent())
    assert console.sees("62 memories")
    console.check("agents-memories")
    assert len(set(console.all_rows("memories"))) == 62
    page.get_by_label("Search memories").fill("oslo")
    assert console.sees(re.compile("^1 memory$"))
    console.press(in_dialog(page, "Open", {"What it remembers": "Ada lives in Bergen."}, "Save"))
    assert console.sees("No memories match")
    assert box.call(ReadRemembered("town")).value == "Ada lives in Bergen."
    page.get_by_label("Search memories").fill("vegetarian")
    assert console.sees(re.compile("^1 memory$")) and console.sees(MARKUP)
    console.press(in_dialog(page, "Delete", {}, "Delete"))
    assert console.sees("No memories match")


def test_a_paired_device_is_offered_only_what_it_may_do(box, new_console):
    phone = new_console("phone")
    refused = []
    phone.page.on("response", lambda answer: answer.status == 403 and refused.append(answer.url))
    page = phone.pair(box, "agents")
    assert page.get_by_role("main").get_by_role("button").count() == 0
    for address in ("agents/assistant/skills", "agents/assistant/usage", "spending", "peers"):
        phone.open(address)
        offered = page.get_by_role("main").get_by_role("button").all_inner_texts()
        assert set(offered) <= {"Pause"}
    phone.open("agents/assistant/memories")
    assert phone.sees("A paired device cannot open this")
    phone.open("agents/assistant")
    button(page, "Pause").click()
    assert phone.sees("Resume") and refused == []


def test_a_tab_whose_script_does_not_arrive_says_that_the_box_does_not_answer(box, desktop):
    page = desktop.sign_in(box, "agents/assistant")
    page.route("**/views/agents/model.js", lambda route: route.abort())
    desktop.open("agents/assistant/model")
    assert desktop.sees("The box does not answer. Is it running?")
