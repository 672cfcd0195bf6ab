"""Chat, in headless Chromium."""

import os
import re

import pytest

from agentbox.api.agents import Chat, StartRun
from agentbox.api.triggers import AddTrigger, RunTrigger
from tests.agents.files.support import picture, words, workspace
from tests.console.chat_support import model as model
from tests.console.chat_support import questions, store_conversation, transcript
from tests.console.harness import Console
from tests.support.http_server import serving
from tests.support.long import long
from tests.support.phone import Phone

pytestmark = long

ANSWER = """\
## Sales by month

May was the **best month**, with `412` orders. See [the report](https://example.com/report).

| Month | Orders | Change |
|---|--:|--:|
| April | 388 | +2% |
| May | 412 | +6% |

1. Load the table.
2. Sum it by month:

```python
def by_month(rows):
    # One row for each order.
    return Counter(row["month"] for row in rows if row["total"] > 0)
```

> می\u200cگویم 👩\u200d💻

![chart](https://example.com/leak.png) <img src=x onerror=window.hacked=1> [x](javascript:a())
"""
READ_BACKWARDS = """async () => {
    const seen = new Set()
    const more = () => document.querySelector('[data-key=earlier] button')
    for (;;) {
        for (const said of document.querySelectorAll('.chat-bubble, .markdown')) {
            seen.add(said.textContent)
        }
        const label = more()?.textContent
        if (!label) return [...seen]
        more().click()
        while (more()?.textContent === label) await new Promise(done => setTimeout(done, 10))
    }
}"""
GIVE_A_FILE = """(element, [kind, name]) => {
    const files = new DataTransfer()
    files.items.add(new File([`in ${name}`], name, {type: 'text/plain'}))
    const how = {bubbles: true, cancelable: true, dataTransfer: files, clipboardData: files}
    element.dispatchEvent(new (kind === 'drop' ? DragEvent : ClipboardEvent)(kind, how))
}"""


@pytest.fixture
def box(model, start_box):
    return start_box(model.config)


def field(page):
    return page.get_by_role("textbox", name="Message")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def write(page, text):
    field(page).fill(text)
    return button(page, "Send")


def test_an_answer_streams_as_inert_markdown_with_its_steps_files_and_cost(box, model, console):
    console.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page = console.sign_in(box, "chat")
    console.check("chat-empty")
    (workspace(box) / "chart.png").write_bytes(picture((240, 90), colour="teal"))
    model.call("file_send", path="chart.png")
    half = ANSWER.index("    return")
    say = model.reply(*re.findall(r".{1,9}", ANSWER[:half], re.DOTALL))
    console.press(write(page, "Which month was best? <b>Show me</b>"))
    page.get_by_role("cell", name="412").wait_for()
    page.locator("[aria-busy] .is-keyword", has_text="def").wait_for()
    console.check("chat-streaming")

    page.reload()
    assert console.sees("Which month was best? <b>Show me</b>") and console.sees("by_month")
    say(ANSWER[half:], None)
    assert console.sees("3,000 tokens")
    assert console.sees("می\u200cگویم 👩\u200d💻") and console.sees("<img src=x onerror")
    links = page.locator(".markdown a").evaluate_all("links => links.map(link => link.href)")
    assert links == ["https://example.com/report", "https://example.com/leak.png"]
    assert page.locator(".markdown img").count() == 0
    page.wait_for_function("() => document.querySelector('.chat-file img').naturalWidth === 240")
    console.press(page.locator(".code-block").get_by_role("button", name="Copy"))
    assert page.evaluate("navigator.clipboard.readText()").startswith("def by_month(rows):\n")
    console.press(page.locator(".chat-steps > summary"))
    console.press(page.locator(".chat-step > summary"))
    assert console.sees("path: chart.png")
    console.check("chat-full")
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save chart.png").click()
    assert saving.value.path().read_bytes() == picture((240, 90), colour="teal")
    assert len(questions(box)) == 1


def test_the_work_of_streaming_grows_with_the_answer_and_not_with_its_square(box, model, desktop):
    page, sent = desktop.sign_in(box, "chat"), []
    page.on("request", lambda asked: "/markdown" in asked.url and sent.append(asked.post_data))
    say = model.reply()
    write(page, "go").click()
    lines = [f"Paragraph {n}. {'word ' * 200}\n\n" for n in range(15)] + ["```\n"]
    lines += [f"line {n}. {'code ' * 200}\n" for n in range(60)]
    for line in lines:
        say(line)
        assert line == "```\n" or desktop.sees(line[:14])
    assert sum(map(len, sent)) < 10 * sum(map(len, lines))
    assert page.locator("[aria-busy] pre").text_content().split() == "".join(lines[16:]).split()


def test_nothing_typed_is_lost_or_sent_twice(box, console):
    page = console.sign_in(box, "chat")
    field(page).fill("half a thought")
    console.open("now")
    console.visit("Chat")
    page.reload()
    assert field(page).input_value() == "half a thought"

    box.stop()
    button(page, "Send").click()
    assert console.sees("Not sent yet") and console.sees("half a thought")
    console.check("chat-offline")
    box.start()
    assert console.sees("echo: half a thought")
    assert questions(box) == page.locator(".chat-bubble").all_inner_texts() == ["half a thought"]


def test_six_messages_in_a_slow_turn_freeze_nothing_and_stop_ends_them_all(box, model, console):
    page = console.sign_in(box, "chat")
    model.reply("Thinking it over")
    for number in range(7):
        write(page, f"message {number}").click()
    console.until(lambda: len(questions(box)) == 7)
    assert console.sees("Thinking") and console.sees("Waiting for its turn")
    console.press(button(page, "Stop"))
    console.until(lambda: page.get_by_text("Stopped.").count() == 7)
    assert page.locator(".chat-bubble").all_inner_texts() == [f"message {n}" for n in range(7)]
    assert len(model.asked) == 1
    button(page, "Try again").click()
    assert console.sees("echo: message 0")


def test_the_turn_of_a_phone_a_trigger_or_a_program_appears_and_can_be_stopped(box, model, console):
    page, phone = console.sign_in(box, "chat"), Phone(box)
    model.reply("Hmm, let me ")
    asked = phone.send("from the phone")
    assert console.sees("from the phone") and console.sees("Hmm, let")
    button(page, "Stop").click()
    assert phone.answer_to(asked) == "Stopped."

    say = model.reply("The sky is very ")
    box.call(RunTrigger(box.call(AddTrigger("assistant", "Check the sky", every="1d")).id))
    assert console.sees("Scheduled: Check the sky") and console.sees("The sky is")
    say("clear.", None)
    page.locator(".chat-answer:not([aria-busy])", has_text="The sky is very clear.").wait_for()
    model.reply()
    box.call(StartRun("assistant", "a script's own words"))
    button(page, "Stop: Answering a program").click()
    console.until(lambda: not transcript(box).turns)


def test_files_come_by_picker_drop_and_paste_and_outlive_a_reload(box, model, console):
    page = console.sign_in(box, "chat")
    with page.expect_file_chooser() as choosing:
        console.press(button(page, "Attach files"))
    choosing.value.set_files({"name": "sales.csv", "mimeType": "text/csv", "buffer": b"May,412"})
    page.get_by_role("log").evaluate(GIVE_A_FILE, ["drop", "dropped.txt"])
    for name in ("pasted.txt", "wrong.txt"):
        field(page).evaluate(GIVE_A_FILE, ["paste", name])
    console.until(lambda: page.locator(".chat-chip", has_text="bytes").count() == 4)
    page.reload()
    button(page, "Remove wrong.txt").click()
    console.check("chat-files")
    button(page, "Send").click()
    page.get_by_role("button", name="Save pasted.txt").wait_for()
    console.until(lambda: model.asked)
    sent = words(model.asked[0])
    assert all(text in sent for text in ("May,412", "in dropped.txt", "in pasted.txt"))
    assert "wrong" not in sent


def test_holding_the_microphones_button_sends_what_was_heard(model, start_box, browser):
    fake = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with (
        serving(lambda _: (200, {"text": "Buy more bolts."})) as voice,
        launch_with(browser, fake) as with_microphone,
    ):
        box = start_box(f'{model.config}[voice]\ntranscription_endpoint = "{voice.url}/v1"\n')
        console = Console(with_microphone)
        page = console.sign_in(box, "chat")
        button(page, "Record a voice note").hover()
        page.mouse.down()
        assert console.sees("Listening")
        page.wait_for_timeout(800)  # The length of the note.
        page.mouse.up()
        page.locator(".chat-bubble", has_text="Buy more bolts.").wait_for()
        page.wait_for_function("() => document.querySelector('audio').readyState > 0")
        assert transcript(box).messages[0].files[0].media_type == "audio/webm"

        console.press(button(page, "Record a voice note"))
        console.press(button(page, "Discard"))
        button(page, "Record a voice note").wait_for()
        assert len(voice.requests) == 1
        console.close()


def launch_with(browser, options):
    path, quiet = os.environ["AGENTBOX_CHROMIUM"], "--disable-background-networking"
    return browser.browser_type.launch(executable_path=path, args=[quiet, *options])


def test_a_new_conversation_is_begun_and_the_ended_one_is_found(box, console):
    box.call(Chat("assistant", "Plan the trip"))
    page = console.sign_in(box, "chat")
    console.press(button(page, "New conversation"))
    assert console.sees("What can assistant do for you?")
    console.press(page.get_by_role("link", name="History"))
    assert len(console.all_rows("conversations")) == 1
    console.check("chat-history")
    console.press(page.get_by_role("link", name="Plan the trip"))
    assert console.sees("This conversation has ended") and console.sees("echo: Plan the trip")


def test_each_of_ten_thousand_messages_is_reached_by_paging_and_by_search(box, desktop):
    store_conversation(box, [f"message {n}x" for n in range(10_000)], is_open=True)
    page = desktop.sign_in(box, "chat/assistant/history")
    page.get_by_role("searchbox").fill("message")
    assert desktop.sees("10,000 messages")
    page.get_by_role("searchbox").fill("4321x")
    page.get_by_role("link", name="message 4321x").click()
    assert page.locator(".chat-found").inner_text().startswith("message 4321x")
    page.get_by_role("button", name="Show later messages (5,659)").click()
    assert desktop.sees("message 4540x")

    desktop.open("chat")
    assert desktop.sees("message 9999x")
    assert set(page.evaluate(READ_BACKWARDS)) == {f"message {n}x" for n in range(10_000)}
