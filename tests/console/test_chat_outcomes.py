"""Chat says how a turn and each of its steps really went."""

import pytest

from agentbox.api.agents import ChangeAgent, Chat
from tests.agents.mcp.support import add
from tests.console.chat_support import model as model
from tests.console.chat_support import transcript
from tests.console.test_chat import button, write
from tests.support.long import long

pytestmark = long


@pytest.fixture
def box(model, start_box):
    return start_box(model.config)


def test_a_step_that_failed_never_reads_as_done(box, model, desktop):
    page = desktop.sign_in(box, "chat")
    model.call("memory_store", wrong="field")
    model.call("memory_search", query="diet")
    say = model.reply("I tried.")
    write(page, "Remember this").click()
    assert desktop.sees("2 steps")
    say(None)
    assert desktop.sees("Could not store a memory · Searched its memory")
    page.locator(".chat-steps > summary").click()
    assert desktop.sees("Could not store a memory field")
    assert not page.get_by_text("Stored a memory").count()
    assert transcript(box).messages[-1].actions == ["Failed: memory_store", "memory_search"]


@pytest.mark.parametrize(
    ("choice", "outcome"),
    [("Approve", "Used"), ("Deny", "Was not allowed to use"), ("Stop", "Did not finish using")],
)
def test_a_step_that_waits_says_so_and_then_how_it_ended(box, model, desktop, choice, outcome):
    add(box)
    page = desktop.sign_in(box, "chat")
    model.call("post__send", text="Hello")
    write(page, "Send it").click()
    assert desktop.sees("Use send on post (it may change things)")
    assert desktop.sees("Using send on post") and desktop.sees("needs you")
    assert desktop.sees("needs you", desktop.open("agents", desktop.new_tab()))
    desktop.press(button(page, choice))
    assert desktop.sees(f"{outcome} send on post")


def test_what_was_said_before_stop_stays_but_is_no_context(box, model, console):
    page = console.sign_in(box, "chat")
    model.reply("The **first** half. " + "And more. " * 30)
    write(page, "Tell me all").click()
    assert console.sees("half")
    console.press(button(page, "Stop"))
    assert console.sees("Stopped.")
    page.reload()
    page.locator(".markdown strong", has_text="first").wait_for()
    assert page.locator(".chat-remark").inner_text() == "Stopped."
    console.check("chat-stopped")
    box.call(Chat("assistant", "Something else"))
    assert "half" not in str(model.asked[-1]["messages"])


def test_a_model_that_fails_leads_to_the_place_that_mends_it(box, desktop):
    box.call(ChangeAgent("assistant", {"api_key_secret": "MISSING_KEY"}))
    page = desktop.sign_in(box, "chat")
    page.get_by_role("link", name="gpt-4o").wait_for()
    write(page, "Hello").click()
    page.locator(".chat-remark code", has_text="secret set MISSING_KEY").wait_for()
    desktop.press(page.get_by_role("link", name="Check its model"))
    desktop.press(button(page, "Test"))
    button(page, "Enter MISSING_KEY").wait_for()


def test_the_search_marks_its_words_and_leaves_out_the_signs_of_markdown(box, model, desktop):
    model.reply("Write it in **C++**, with `make`.", None)
    box.call(Chat("assistant", "Which language?"))
    page = desktop.sign_in(box, "chat/assistant/history")
    page.get_by_label("Search messages").fill("c++ MAKE")
    assert desktop.sees("Write it in C++, with make.")
    assert page.locator("mark").all_inner_texts() == ["C++", "make"]
    desktop.check("chat-search")


def test_now_asks_for_a_model_while_no_agent_has_one(start_box, desktop):
    page = desktop.sign_in(start_box(), "now")
    desktop.press(page.get_by_role("link", name="Set up a model"))
    assert desktop.sees("Welcome to agentbox")


def test_enter_sends_on_a_computer_with_no_pointer(box, model, desktop):
    desktop.context.add_init_script(
        "const real = matchMedia;"
        "matchMedia = query => /pointer/.test(query) ? {matches: /none/.test(query)} : real(query)"
    )
    page = desktop.sign_in(box, "chat")
    model.reply("I heard you.", None)
    page.get_by_label("Message", exact=True).fill("Hello")
    page.keyboard.press("Enter")
    assert desktop.sees("I heard you.")
