import json
import shlex
import sys

import pytest

from agentbox.api import agents as api
from agentbox.api.access import CreateToken, ListGrants
from agentbox.api.governance import ListPanels
from agentbox.api.system import GetStatus
from agentbox.client import Client
from agentbox.config.agents import AgentSettings
from agentbox.errors import Conflict, Forbidden, Invalid, Unauthorized
from agentbox.identity.rights import Role
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.long import long


def add(box, *command, **settings):
    box.call(api.AddAgent("tool", AgentSettings(command=command, **settings)))


@long
def test_agent_add_makes_a_working_agent_in_one_step_that_outlives_a_restart(box):
    made = box.cli_json("agent", "add", "Shout", "--command", "tr a-z A-Z")
    assert box.cli("chat", "shout", "hello there") == "HELLO THERE\n"
    assert "Noted" in box.cli("chat", "shout", stdin="/note piped\r\n")
    listed = {agent["name"]: agent["did"] for agent in box.restart().cli_json("agent", "list")}
    assert listed["shout"] == made["did"]
    assert "No agent is named 'shuot'" in box.cli("chat", "shuot", "hello there", fails=True)


def test_a_runtime_is_replaced_only_on_purpose(box):
    add(box, "cat")
    with pytest.raises(Conflict, match="--replace"):
        add(box, "rev")
    box.call(api.AddAgent("tool", AgentSettings(endpoint="http://127.0.0.1:1/v1", model="m"), True))
    assert box.restart().call(api.ListAgents())[1].runtime == "model m"
    with pytest.raises(Invalid, match="name"):
        box.call(api.AddAgent("a b"))


def test_a_program_has_the_network_and_what_is_listed_and_nothing_of_the_home(
    box, tmp_path, monkeypatch
):
    (listed := tmp_path / "listed.txt").write_text("listed")
    monkeypatch.setenv("UNLISTED", "leak")
    box.cli("secret", "set", "GIVEN", stdin="abc")
    with serving(lambda _: (200, b"online")) as server:
        code = f"""
import json, os, urllib.request
def read(path):
    try: return open(path).read()
    except OSError: return None
print(json.dumps([
    read({str(listed)!r}), read({str(box.home.keys / "operator.nsec")!r}),
    read({str(box.home.secrets / "GIVEN")!r}), os.environ.get("GIVEN"), os.environ.get("UNLISTED"),
    urllib.request.urlopen({server.url!r}).read().decode(),
]))"""
        line = shlex.join([sys.executable, "-c", code])
        given = (
            "--read",
            tmp_path,
            "--env",
            "GIVEN",
            "--network",
            f"127.0.0.1:{server.server_port}",
        )
        box.cli("agent", "add", "tool", "--command", line, *given)
        seen = json.loads(box.call(api.Chat("tool", "go")).text)
    assert seen == ["listed", None, None, "abc", None, "online"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["no-such-program"], "no-such-program is not on the box's PATH"),
        (["sh", "-c", "echo broken >&2; exit 7"], "exited with code 7: broken"),
        (["true"], "nothing to say"),
        (["yes"], "characters long"),
    ],
)
def test_a_missing_or_failing_program_gives_one_clear_answer(box, command, cause):
    add(box, *command)
    answer = box.call(api.Chat("tool", "hello"))
    assert not answer.ok
    assert cause in answer.text
    assert cause in box.call(api.GetAgentLog("tool")).text


@long
def test_a_programs_token_ends_with_the_box_even_after_a_kill(start_box):
    box = start_box(process=True)
    add(box, "sh", "-c", "echo $AGENTBOX_TOKEN > token; echo done")
    box.call(api.Chat("tool", "go"))
    token = (box.home.workspaces / "tool" / "token").read_text().strip()
    assert box.call(GetStatus(), token).agents
    box.kill()
    with pytest.raises(Unauthorized, match="revoked"):
        box.start().call(GetStatus(), token)


def test_a_paused_agent_stops_says_so_and_resumes(box):
    add(box, "sh", "-c", "grep -q slow && sleep 60; echo done")
    run = box.call(api.StartRun("tool", "slow"))
    box.cli("agent", "pause", "tool")
    assert box.call(api.GetRun(run.task_id)).status == "stopped"
    assert "paused" in [panel.state["status"] for panel in box.call(ListPanels())]
    assert "agent resume" in box.call(api.Chat("tool", "quick")).text
    box.cli("agent", "resume", "tool")
    assert box.call(api.Chat("tool", "/retry")).text == "done"


def test_a_removed_agent_has_no_grant_left_and_stays_removed(box):
    token, key = box.call(CreateToken("assistant")).token, box.agent()
    box.cli("agent", "remove", "assistant")
    assert [grant.role for grant in box.restart().call(ListGrants())] == [Role.OPERATOR]
    assert box.http("GET", box.pod + "notes/", key).status_code == 403
    assert box.call(ListPanels()) == []
    assert box.call(api.AddAgent("assistant")).did.endswith(key.pubkey)
    assert len(box.call(ListPanels())) == 1
    with pytest.raises(Unauthorized):
        box.call(GetStatus(), token)


def test_a_task_is_started_listed_streamed_and_stopped(box):
    add(box, "sh", "-c", "echo begun; sleep 60")
    body = json.dumps({"agent": "tool", "task": "work"})
    started = box.http("POST", "/v1/tasks", box.operator, body)
    assert (started.status_code, started.json()["status"]) == (202, "accepted")
    path = f"/v1/tasks/{started.json()['taskId']}"
    assert box.http("GET", "/v1/tasks", box.operator).json()["count"] == 1
    with Client.local(box.home).request("GET", f"{path}/logs/stream") as stream:
        assert stream.readline() + stream.readline() == b'event: log\ndata: {"text":"begun\\n"}\n'
        assert box.http("DELETE", path, box.operator).json()["status"] == "stopped"
        assert b'event: end\ndata: {"status":"stopped"}' in stream.read()
    assert box.http("DELETE", path, box.operator).status_code == 409


def test_a_tasks_outcome_and_record_outlive_a_restart(box):
    add(box, "rev")
    run = box.call(api.StartRun("tool", "/new"))
    eventually(lambda: box.call(api.GetRun(run.task_id)).status != "running")
    info = box.restart().call(api.GetRun(run.task_id))
    assert (info.status, info.exit_code) == ("completed", 0)
    assert "wen/" in box.cli("pod", "get", info.record)


def test_a_call_that_outlives_its_agent_does_not_get_the_operators_workspace(box):
    box.cli("agent", "remove", "assistant")
    with pytest.raises(Forbidden):
        box.parts.core.workspace(box.agent().pubkey)
