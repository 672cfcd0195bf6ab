import json
from hashlib import sha256

import pytest

from agentbox.api.slots import EVENT_LINES, DispatchEvent
from agentbox.client import Client
from agentbox.errors import TooLarge, Unprocessable
from tests.contract.support import agent_token


@pytest.fixture(params=["local", "box"])
def box(request, box_with):
    return box_with("events", request.param)


def test_events_join_a_chain_that_anyone_can_check_line_by_line(box):
    assert box.call(DispatchEvent("spawn", {"pid": 7, "by": "zoë"}, "s1")).kind == "spawn"
    lines = [json.loads(line) for line in box.cli("events").splitlines()]
    last = lines[-1]
    assert (last["kind"], last["session_id"], last["execution_id"]) == ("spawn", "s1", None)
    assert last["payload"]["data"].keys() == {"@context", "pid", "by"}
    tail = "0" * 64
    for seq, line in enumerate(lines):
        assert (line.pop("prev_hash"), line["seq"]) == (tail, seq)
        digest = line.pop("hash")
        text = json.dumps(line, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        assert digest == (tail := sha256((tail + text).encode()).hexdigest())


def test_a_subscriber_gets_the_new_events_of_its_kind(box):
    with Client(box.url, box.operator).request("GET", f"{EVENT_LINES}?kind=b&follow=true") as lines:
        for number, kind in enumerate("abab"):
            box.call(DispatchEvent(kind, {"n": number}))
        assert [json.loads(lines.readline())["payload"]["data"]["n"] for _ in "bb"] == [1, 3]


def test_a_subscriber_does_not_keep_the_box_from_stopping(box_with):
    box = box_with("events", "local")
    with Client(box.url, box.operator).request("GET", f"{EVENT_LINES}?kind=b&follow=true") as lines:
        box.stop()
        assert lines.read() == b""


def test_an_oversized_event_and_an_agents_secret_are_refused(box):
    with pytest.raises(TooLarge):
        box.call(DispatchEvent("a", {"text": "x" * 70_000}))
    with pytest.raises(Unprocessable, match="privacy filter"):
        box.call(DispatchEvent("a", {"key": box.operator.secret.hex()}), agent_token(box))
    assert box.http("GET", f"{EVENT_LINES}?kind=a", box.operator).text == ""
    assert box.http("GET", EVENT_LINES, box.agent()).status_code == 403
