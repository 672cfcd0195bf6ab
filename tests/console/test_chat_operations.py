"""The operations behind Chat and Now, and their commands."""

import json

import pytest

from agentbox.api import attention
from agentbox.api import conversations as api
from agentbox.api.access import CreateToken
from agentbox.api.agents import Chat, RemoveAgent, StopRun
from agentbox.api.cells import GetCell, ListCells
from agentbox.api.governance import DecideApproval, ListApprovals
from agentbox.api.memory import Forget, ListRemembered
from agentbox.api.notices import Notify
from agentbox.api.pod_browser import Share
from agentbox.api.triggers import AddTrigger, RunTrigger
from agentbox.api.work import DecideTask, PostTask
from agentbox.errors import Forbidden, NotFound
from tests.agents.test_acp import CONFIG as ACP
from tests.agents.test_acp import exists, shown_code
from tests.console.chat_support import model as model
from tests.console.chat_support import store_conversation, transcript
from tests.governance.test_gate import ask
from tests.harness.support import with_sandbox
from tests.support.box import eventually
from tests.support.long import long
from tests.support.phone import Phone
from tests.work.support import RIGHT, hand_in, make_repo, manual, post_repo, scripted, until


def all_pages(box, kind, items, **fields):
    found, before = [], None
    while True:
        page = box.call(kind(**fields, before=before))
        found += getattr(page, items)
        if (before := page.next) is None:
            assert len(found) == page.total
            return found


def test_every_message_is_reached_by_pages_and_by_search(box):
    texts = [f"Größe number{number}x" for number in range(25)]
    old = store_conversation(box, texts, days_ago=3, per_page=2)
    store_conversation(box, ["other", "words 🎉"], days_ago=2)
    box.call(Chat("assistant", "/help"))
    listed = all_pages(box, api.ListConversations, "conversations", name="assistant", limit=2)
    shown = [(each.title, each.messages, each.is_open) for each in listed]
    assert shown == [("/help", 2, True), ("other", 2, False), (texts[0], 25, False)]

    pages = [box.call(api.ReadConversation("assistant", old, end, 7)) for end in (4, 11, 18, None)]
    assert [said.text for page in pages for said in page.messages] == texts
    found = all_pages(
        box, api.SearchMessages, "messages", name="assistant", query="GROSSE", limit=9
    )
    assert [hit.number for hit in found] == list(range(24, -1, -1))
    for query, excerpt in (("number7x größe", texts[7]), ("🎉", "words 🎉")):
        (hit,) = box.call(api.SearchMessages("assistant", query)).messages
        assert hit.excerpt == excerpt

    for path in (f"{old}.jsonld", f"{old}-2.jsonld"):
        box.http("DELETE", f"{box.pod}sessions/assistant/{path}", box.operator)
    assert box.call(api.ReadConversation("assistant", old)).total == 21
    with pytest.raises(NotFound):
        box.call(api.ReadConversation("assistant", "../../notes/"))


def test_a_chat_token_is_told_where_it_may_talk_and_its_conversation_is_not_listed(box):
    token = box.call(CreateToken("assistant", chat=True)).token
    with pytest.raises(Forbidden, match=r"at POST /v1/chat/completions$"):
        box.call(Chat("assistant", "hello"), token)
    asked = '{"model": "assistant", "messages": [{"role": "user", "content": "hello"}]}'
    box.http("POST", "/v1/chat/completions", None, asked, {"Authorization": f"Bearer {token}"})
    assert box.call(api.ListConversations("assistant")).total == 0


@long
def test_a_phones_turn_shows_while_it_runs_and_then_with_its_steps_and_cost(model, start_box):
    box = start_box(model.config)
    model.call("pod_read", path="/notes/")
    say = model.reply("It is ")
    phone = Phone(box)
    asked = phone.send("look")
    queued = box.call(api.SendMessage("assistant", "and then")).turn
    eventually(lambda: len(model.asked) == 2)
    box.call(StopRun(queued))
    shown = [(turn.text, turn.state, turn.answer) for turn in transcript(box).turns]
    assert shown == [("look", "running", ""), ("and then", "ended", "Stopped.")]

    say("empty.", None)
    phone.answer_to(asked)
    _, answer = transcript(box).messages
    assert (answer.actions, answer.cost.input_tokens) == (["pod_read"], 2400)
    (step,) = box.call(api.ListSteps(answer.turn), phone.key).steps
    assert (step.title, step.input, bool(step.output)) == ("pod_read", "path: /notes/", True)
    printed = box.cli("history", "show")
    assert "3,000 tokens" in printed and "    [pod_read]\n    It is empty." in printed
    assert box.cli_json("history", "search", "EMPTY")[0]["number"] == 1
    assert "open" in box.cli("history", "list")


@long
def test_a_yes_says_when_nothing_will_run_and_how_far_a_rule_reaches(start_box):
    box = start_box(ACP)
    phone = Phone(box)
    asked, code = phone.send("create x.txt"), shown_code(phone)
    assert not box.call(ListApprovals()).approvals[0].is_stranded
    box.restart()
    phone.connect().answer_to(asked)
    assert "a yes runs nothing now" in box.cli("approvals")
    assert "nothing runs now" in phone.ask(f"/approve {code}")
    assert not exists(box, "x.txt")

    asked = phone.send("create y.txt")
    (waiting,) = eventually(lambda: box.call(ListApprovals()).approvals)
    said = box.cli("approve", waiting.code, "--always", "2h")
    assert 'For 2 hours, assistant may use "edit" with any arguments' in said
    assert "rule revoke" in said and "nothing runs" not in said
    assert phone.answer_to(asked) == "created y.txt"


def test_what_waits_is_counted_and_what_happened_is_told_in_sentences(box):
    asked, task = ask(box), hand_in(box, manual(box, "poet"))
    box.call(Notify("The backup is done"))
    waiting = box.call(attention.GetAttention(), box.device())
    assert (waiting.count, waiting.approvals, waiting.decisions) == (2, 1, 1)
    assert [each.id for each in box.call(attention.ListWaitingTasks("POEM")).tasks] == [task]
    assert [n.text for n in box.call(attention.SearchNotices()).notices] == ["The backup is done"]
    assert box.call(DecideApproval(asked.code, "approve")).effect == ""

    told = [each.text for each in all_pages(box, attention.ListHappenings, "happenings", limit=3)]
    assert told[0] == "You approved: Purge the cache"
    assert {"You added the agent poet.", "You posted the task “Write a poem”."} <= set(told)
    assert box.call(attention.ListHappenings("purge")).total == 2


def latest_happening(box):
    return box.call(attention.ListHappenings()).happenings[0]


def test_lately_names_a_chat_token_by_its_note(model, start_box):
    box = start_box(model.config)
    for note, name in [("", "a chat token"), ("Open WebUI", "Open WebUI")]:
        token = box.call(CreateToken("assistant", note=note, chat=True)).token
        asked = {"model": "assistant", "messages": [{"role": "user", "content": "Hello"}]}
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        box.http("POST", "/v1/chat/completions", None, json.dumps(asked), headers)
        assert latest_happening(box).text == f"assistant answered {name}."


def test_lately_does_not_call_a_refused_command_an_unfinished_answer(box):
    box.call(Chat("assistant", "/deny"))
    assert latest_happening(box).text == "assistant could not carry out a command from you."


def test_lately_tells_of_a_share_as_what_it_is(box):
    box.call(Share("/notes/", "anyone"))
    latest = latest_happening(box)
    assert (latest.text, latest.subject) == ("You changed who may use /notes/.", "/notes/")


def test_lately_does_not_call_a_triggers_run_an_answer_to_you(model, start_box):
    box = start_box(model.config)
    box.call(RunTrigger(box.call(AddTrigger("assistant", "Look around", every="6h")).id))
    eventually(lambda: latest_happening(box).text == "assistant finished a trigger's run.")


@long
def test_lately_tells_of_work_on_a_task_as_the_task_and_not_as_a_chat(box, tmp_path):
    scripted(box, "coder", RIGHT)
    task = post_repo(box, make_repo(tmp_path / "repo"), checks=(), workers=("coder",))
    until(box, task, "completed")
    told = box.call(attention.ListHappenings()).happenings
    assert any("coder completed it" in each.text for each in told)
    assert [each.text for each in told if each.topic == "chat"] == []


def test_a_stalled_task_waits_until_it_moves_again(box):
    manual(box, "poet")
    task = box.call(PostTask("Write a poem", workers=("poet",))).id
    box.call(RemoveAgent("poet"))
    assert eventually(lambda: box.call(attention.ListWaitingTasks()).tasks)[0].id == task
    box.call(DecideTask(task, "cancel"))
    assert box.call(attention.GetAttention()).count == 0


@long
def test_the_commands_give_times_in_the_operators_zone(start_box):
    box = start_box('[operator]\ntime_zone = "Asia/Tokyo"\n')
    assert box.cli("now") == "Nothing needs you.\n"
    hand_in(box, manual(box, "poet"))
    assert "Write a poem" in box.cli("now")
    assert " JST  " in box.cli("notices") and " JST  " in box.cli("lately")


@long
def test_a_deleted_message_takes_the_cells_and_steps_of_its_turn_with_it(model, start_box):
    box = with_sandbox(start_box(model.config))
    for word in ("kept", "canary"):
        model.call("kernel_exec", code=f"print('{word} ' * 500)")
        model.reply("Done.", None)
        turn = box.call(api.SendMessage("assistant", f"Print {word}")).turn
        eventually(lambda: not transcript(box).turns, 90)
    assert "canary" in str(box.call(api.ListSteps(turn)))

    said = box.call(ListRemembered(kind="message")).results
    box.call(Forget(next(one.key for one in said if "canary" in one.value)))
    erased, kept = (box.call(GetCell(cell.id)) for cell in box.call(ListCells()).cells)
    assert "canary" not in f"{erased} {box.call(api.ListSteps(turn))}"
    assert kept.stdout.count("kept") == 500
    eventually(lambda: not any(b"canary" in blob.read_bytes() for blob in box.home.blobs.iterdir()))
