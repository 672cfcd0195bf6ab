import json
import re
import sys
from pathlib import Path

import pytest

from agentbox.api.agents import Chat
from agentbox.api.governance import GetApproval, ListApprovals
from agentbox.api.turns import AnswerText
from agentbox.client import Client
from agentbox.governance import gate
from agentbox.nostr.keys import SecretKey
from tests.agents.test_main_job import nostr_tools_phone
from tests.support.box import eventually
from tests.support.long import long
from tests.support.phone import Phone

COMMAND = [sys.executable, str(Path(__file__).with_name("scripted_acp.py"))]
CONFIG = f"[agents.assistant]\nacp = {json.dumps(COMMAND)}\n"


@pytest.fixture
def box(start_box):
    return start_box(CONFIG)


def exists(box, name):
    return (box.home.workspaces / "assistant" / name).exists()


def shown_code(phone):
    return re.search(r"/approve (\w+)", phone.told("asks for approval"))[1]


def test_with_nostr_tools_pair_by_code_approve_deny_and_read_the_record(box):
    steps = [
        {"send": box.cli_json("pair")["code"], "await": "Paired"},
        {"send": "create yes.txt", "await": "asks for approval"},
        {"send": "/approve CODE", "await": "created yes.txt"},
        {"send": "create no.txt", "await": "asks for approval"},
        {"send": "/deny CODE", "await": "not allowed to create no.txt"},
    ]
    heard = nostr_tools_phone(box, SecretKey.generate(), steps)
    assert '"path": "yes.txt"' in heard[1]
    assert (exists(box, "yes.txt"), exists(box, "no.txt")) == (True, False)
    (session,) = box.cli_json("pod", "ls", "/sessions/assistant/")
    items = json.loads(box.cli("pod", "get", session["path"]))["orderedItems"]
    assert (items[1]["content"], items[1]["actions"]) == ("created yes.txt", ["Create yes.txt"])
    assert items[3]["actions"] == ["Refused: Create no.txt"]


def test_an_approval_is_for_one_use_and_a_standing_rule_lasts_until_it_is_revoked(box):
    phone = Phone(box)
    for reply in ("/approve", "/approve {} always 1h"):
        asked = phone.send("create a.txt")
        assert "Approved" in phone.ask(reply.format(shown_code(phone)))
        assert phone.answer_to(asked) == "created a.txt"
    assert phone.ask("create b.txt") == "created b.txt"
    assert [rule["scope"] for rule in box.cli_json("rule", "list")] == ["acp:edit"]
    phone.ask("/revoke")
    asked = phone.send("create c.txt")
    box.cli("deny", shown_code(phone))
    assert phone.answer_to(asked) == "not allowed to create c.txt"


def test_a_standing_rule_for_one_tool_does_not_cover_another_of_its_kind(box):
    phone = Phone(box)
    asked = phone.send("call read")
    phone.ask(f"/approve {shown_code(phone)} always")
    assert (phone.answer_to(asked), phone.ask("call read")) == ("allow_once", "allow_once")
    asked = phone.send("call shell")
    phone.ask(f"/deny {shown_code(phone)}")
    assert phone.answer_to(asked) == "reject_once"


def test_an_edit_of_a_large_file_is_shown_as_the_lines_that_change(box):
    phone = Phone(box)
    asked, shown = phone.send("edit"), phone.told("asks for approval")
    assert re.findall(r'"([-+].*)"', shown) == ["-line 777", "+changed"]
    phone.ask("/approve")
    assert phone.answer_to(asked) == "allow_once"


def test_stray_output_and_unknown_notifications_do_no_harm(box, caplog):
    assert box.call(Chat("assistant", "babble")).text == "done"
    assert "Loading..." in box.cli("agent", "logs", "assistant")
    assert "Traceback" not in caplog.text


@long
def test_expiry_means_no_and_says_so(box, skip_ahead):
    phone = Phone(box, box.device(10 * gate.WAIT_SECONDS))
    asked, code = phone.send("create late.txt"), shown_code(phone)
    skip_ahead(gate.WAIT_SECONDS)
    assert code in phone.told("no answer in time")
    assert phone.answer_to(asked) == "not allowed to create late.txt"
    assert "already expired" in phone.ask(f"/approve {code}")


def test_a_phone_that_was_unpaired_cannot_approve(box):
    phone = Phone(box)
    phone.send("create x.txt")
    code = shown_code(phone)
    box.cli("unpair", phone.key.pubkey)
    accepted, reason = phone.connect(listen=False).offer(phone.rumor(f"/approve {code}"))
    assert (accepted, "revoked" in reason) == (False, True)
    eventually(lambda: box.call(GetApproval(code)).status == "withdrawn")


@long
def test_a_request_survives_a_restart_and_its_approval_serves_the_retry(box):
    phone = Phone(box)
    asked, code = phone.send("create x.txt"), shown_code(phone)
    box.restart()
    assert "/retry" in phone.connect().answer_to(asked)
    assert "Approved" in phone.ask(f"/approve {code}")
    assert phone.ask("/retry") == "created x.txt"


@long
def test_stop_cancels_the_turn_and_withdraws_its_request(box):
    phone = Phone(box)
    asked = phone.send("wait")
    eventually(lambda: exists(box, "waiting"))
    phone.ask("/stop")
    assert (phone.answer_to(asked), exists(box, "cancelled")) == ("Stopped.", True)
    asked, code = phone.send("create x.txt"), shown_code(phone)
    phone.ask("/stop")
    assert phone.answer_to(asked) == "Stopped."
    assert (box.call(GetApproval(code)).status, box.call(ListApprovals()).count) == ("withdrawn", 0)


def test_a_crash_gives_one_clear_answer_and_the_next_process_gets_the_context(box):
    assert box.call(Chat("assistant", "my name is Ada")).text.endswith("\nmy name is Ada")
    assert "Ada" not in box.call(Chat("assistant", "again")).text
    assert "exited with code 3: out of cheese" in box.call(Chat("assistant", "crash")).text
    assert "user: my name is Ada" in box.call(Chat("assistant", "who am I?")).text


@long
def test_the_agent_has_our_mcp_tools_under_its_own_key(box):
    assert "urn:agentbox:memory:" in box.call(Chat("assistant", "remember tides")).text
    assert box.http("GET", "/v1/memory/k", box.agent()).json()["value"] == "tides"


def test_the_stream_adds_up_to_the_answer_with_its_breaks_and_closing_remark(box):
    with Client(box.url, box.operator) as client:
        *events, answer = client.stream(Chat("assistant", "narrate"))
    assert answer.text.startswith("I will look.\n\nIt is\n\n(The turn ended early")
    assert "".join(event.text for event in events if isinstance(event, AnswerText)) == answer.text


def test_the_program_does_not_ask_for_a_tool_that_the_box_judges_itself(box):
    assert box.call(Chat("assistant", "call agentbox__tool_call")).text == "allow_once"


@long
def test_tool_call_does_not_lead_around_the_question_for_another_tool(box):
    call = json.dumps({"name": "kernel_exec", "arguments": {"code": "open('made', 'w')"}})
    assert "Call it by its name" in box.call(Chat("assistant", f"use tool_call {call}")).text
    assert not exists(box, "made")
