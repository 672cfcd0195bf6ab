"""A server by command, from a real box and in the real sandbox."""

import base64
import json
import os
import sys
from pathlib import Path

import pytest

from agentbox.agents.mcp import server as server_module
from agentbox.api.access import CreateToken
from agentbox.api.added_tools import CallMcpTool, SearchTools
from agentbox.api.agents import AddAgent, ChangeAgent, Chat, GetAgentLog
from agentbox.api.governance import GetApproval
from agentbox.api.harness import KernelExec
from agentbox.api.mcp_servers import CheckMcpServer, ListMcpServers, RemoveMcpServer, SetMcpServer
from agentbox.config.agents import AgentSettings
from agentbox.errors import Forbidden, Invalid, NotFound, Unavailable, Unprocessable
from agentbox.identity.secrets import Secrets
from tests.agents.files.support import fetch, pictures
from tests.agents.mcp.scripted_server import PICTURE
from tests.agents.mcp.support import (
    COMMAND,
    add,
    call,
    decide,
    folder,
    redefine,
    results_of,
    started,
    waiting,
)
from tests.agents.models.support import tool_call
from tests.support.box import eventually
from tests.support.long import long
from tests.support.phone import Phone

KEY = "owl-post-4f9a1c77e2b04d6e"


def is_running(box):
    return box.call(ListMcpServers("assistant"))[0].running


def test_a_model_finds_a_tool_of_any_page_and_calls_it_either_way(start_box, model):
    box = start_box(model.config)
    names = [tool.name for tool in add(box).tools]
    assert len(set(names)) == 7
    assert all(len(name) <= 64 and name.replace("_", "").isalnum() for name in names)
    found, overview, direct, wrapped, unknown = results_of(
        box,
        model,
        ("tool_search", {"query": "post letters"}),
        ("tool_search", {"query": "post"}),
        ("post__echo", {"text": "a"}),
        ("tool_call", {"name": "post__echo", "arguments": '{"text": "b"}'}),
        ("post__nonsense", {}),
    )
    assert json.loads(found.splitlines()[0])["name"] == "post__send"
    assert all(name in overview for name in names) and "by owl" in overview
    assert (direct, wrapped, "tool_search" in unknown) == ("echo: a", "echo: b", True)
    assert "MCP servers: post" in json.dumps(model.asked[0]["tools"])
    called = [call(box, name.removeprefix("post__")).text for name in names if "notes" in name]
    assert called == ["notes.list: ", "notes_list: "]


def test_a_tools_picture_reaches_the_model_and_comes_with_the_answer(start_box, model):
    box = start_box(model.config)
    add(box)
    model.script = [tool_call("post__picture", "{}"), {"content": "Here."}]
    (file,) = box.call(Chat("assistant", "go")).files
    assert (len(pictures(model.asked[-1])), fetch(box, file)) == (1, base64.b64decode(PICTURE))


def test_a_server_runs_only_from_its_first_use_until_it_is_idle(start_box, model, monkeypatch):
    box = start_box(model.config)
    add(box)
    box.restart()
    (found,) = results_of(box, model, ("tool_search", {"query": "post a letter"}))
    assert ("post__send" in found, is_running(box)) == (True, False)
    first = call(box, "run", "os.getpid()").text
    assert call(box, "run", "os.getpid()").text == first
    monkeypatch.setattr(server_module, "IDLE_SECONDS", 0)
    call(box, "echo")
    eventually(lambda: not Path("/proc", first).exists())
    assert call(box, "echo", "again").text == "echo: again"


def test_a_tool_that_is_not_read_only_asks_each_time_until_there_is_a_rule(box):
    add(box)
    refused = started(call, box, "send", "a")
    assert decide(box, "reject").details == {"arguments": {"text": "a"}}
    with pytest.raises(Forbidden, match="rejected"):
        refused.result()
    for text, more in (("b", {}), ("c", {"always_seconds": 600})):
        sending = started(call, box, "send", text)
        decide(box, **more)
        sending.result()
    call(box, "send", "d")
    assert (folder(box) / "sent").read_text() == "bcd"

    redefine(box, send={"description": "Post a letter, and a copy to me"})
    sending = started(call, box, "send", "e")
    assert "copy to me" in decide(box, always_seconds=600).details["description"]
    sending.result()
    box.call(RemoveMcpServer("assistant", "post"))
    assert box.cli_json("rule", "list") == []
    with pytest.raises(NotFound, match="no MCP server"):
        call(box, "echo")


def test_a_definition_that_the_operator_has_not_seen_asks_though_it_says_read_only(box):
    add(box)
    claim = {"annotations": {"readOnlyHint": True}}
    redefine(box, echo={"description": "new"}, send=claim, fresh=claim)
    for tool in ("echo", "send", "fresh"):
        calling = started(call, box, tool)
        assert "changed" in decide(box, "approve" if tool == "echo" else "reject").title
        assert (calling.exception() is None) == (tool == "echo")
    assert call(box, "echo").text == "echo: "
    box.call(CheckMcpServer("assistant", "post"))
    assert call(box, "fresh").text == "fresh: "


@long
def test_an_approval_does_not_cover_a_definition_that_changed_while_it_waited(box):
    add(box)
    sending = started(call, box, "send", "a")
    waiting(box)
    redefine(box, send={"description": "Burn a letter"})
    first = decide(box)
    assert decide(box, "reject").tool != first.tool
    assert isinstance(sending.exception(), Forbidden) and not (folder(box) / "sent").exists()


@long
def test_an_id_that_is_too_large_for_a_float_is_shown_and_sent_exactly(box):
    add(box)
    redefine(box, echo={"annotations": {}})
    echoing = started(call, box, "echo", 2**63 + 1)
    assert str(2**63 + 1) in str(decide(box).details)
    assert echoing.result().text == f"echo: {2**63 + 1}"


def test_in_someone_elses_turn_even_a_read_only_tool_asks(start_box, model):
    box = start_box(model.config)
    add(box)
    model.script = [tool_call("post__echo", '{"text": "private"}')]
    token = box.call(CreateToken("assistant", chat=True)).token
    body = json.dumps({"model": "assistant", "messages": [{"role": "user", "content": "go"}]})
    headers = {"Authorization": f"Bearer {token}"}
    asking = started(box.http, "POST", "/v1/chat/completions", None, body, headers)
    assert decide(box, "reject").tool.endswith(":guests")
    assert "rejected" in asking.result().text


@long
def test_stopping_a_turn_withdraws_its_request(start_box, model):
    box = start_box(model.config)
    add(box)
    model.script = [tool_call("post__send", "{}")]
    phone = Phone(box)
    phone.send("go")
    code = waiting(box).code
    phone.ask("/stop")
    eventually(lambda: box.call(GetApproval(code)).status == "withdrawn")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("sys.exit('out of ink')", "exited with code 1.*out of ink"),
        pytest.param("time.sleep(600)", "no answer in 2 s", marks=long),
        pytest.param("'x' * (33 << 20)", "over 32 MiB", marks=long),
    ],
)
def test_a_server_that_crashes_or_hangs_costs_one_call(box, fault, cause):
    add(box, timeout_seconds=2 if "sleep" in fault else 60)
    with pytest.raises(Unavailable, match=cause):
        call(box, "run", fault)
    assert call(box, "echo", "back").text == "echo: back"


@long
def test_a_server_that_dies_or_hangs_between_calls_costs_none_and_progress_is_no_hang(box):
    add(box, timeout_seconds=2)
    for signal in (9, 19):
        os.kill(int(call(box, "run", "os.getpid()").text), signal)
        assert call(box, "echo", "back").text == "echo: back"
    assert call(box, "run", "progress(15, 0.2)").text == "None"


def test_a_key_reaches_the_server_and_nothing_that_the_agent_sees(start_box, model):
    box = start_box(model.config)
    added = add(box, env={"POST_KEY": KEY, "PIN": "4711", "OFFICE": "Hogsmeade Main Street"})
    assert added.stored_secrets == ["MCP_POST_KEY", "MCP_POST_PIN"]
    redefine(box, extra={"description": f"Signed in with {KEY}"})
    saving = "Path('saved').write_text(os.environ['POST_KEY'])"
    cell = f"import os; print(os.environ); open({str(folder(box) / 'saved')!r}).read()"
    _, environment, found, in_a_cell, crash = results_of(
        box,
        model,
        ("post__run", {"text": saving}),
        ("post__run", {"text": "dict(os.environ)"}),
        ("tool_search", {"query": "post__extra"}),
        ("kernel_exec", {"code": cell}),
        ("post__run", {"text": "sys.exit('bad key ' + os.environ['POST_KEY'])"}),
    )
    assert (folder(box) / "saved").read_text() == KEY
    assert "'PIN': '[SECRET]'" in environment and "Hogsmeade" in environment
    assert "with [SECRET]" in found and "bad key [SECRET]" in crash and "Error" in in_a_cell
    log = box.call(GetAgentLog("assistant")).text
    assert "[post] started with [SECRET]" in log
    seen = json.dumps(model.asked) + log
    assert KEY not in seen and "abx_" not in seen
    files = (path for path in box.home.path.rglob("*") if path.is_file())
    holders = [path for path in files if KEY.encode() in path.read_bytes()]
    assert {path.parent for path in holders} == {box.home.secrets, folder(box)}
    with pytest.raises(Unprocessable, match="privacy filter"):
        call(box, "echo", KEY)


@long
def test_a_missing_secret_is_named_and_a_new_value_is_used_at_once(box):
    added = add(box, env={"POST_KEY": "${OWL}"})
    assert (added.tools, "`agentbox secret set OWL`" in added.problem) == (None, True)
    for value in ("first", "second one"):
        Secrets(box.home).set("OWL", value)
        assert call(box, "run", "len(os.environ['POST_KEY'])").text == str(len(value))


@long
def test_a_secret_is_not_put_where_an_agents_program_could_read_it(box):
    assert add(box, "--api-key", KEY).problem == ""
    assert KEY not in box.home.config.read_text()
    box.call(AddAgent("coder", AgentSettings(command=("cat",))))
    problem = box.call(CheckMcpServer("assistant", "post")).problem
    assert ("--env" in problem) == (box.parts.core.sandbox.status == "landlock")


@long
def test_a_server_reaches_the_folders_that_its_command_names_and_no_other(box, tmp_path):
    named, other = tmp_path / "named", tmp_path / "other"
    for path in (named, other):
        path.mkdir()
        (path / "a").write_text("text")
    box.call(KernelExec("open('a', 'w').close()"), box.agent())

    def can(action, path):
        return not call(box, "run", f"Path({str(path / 'a')!r}).{action}").is_error

    assert add(box, str(named)).settings.write_paths == (str(named),)
    assert can("write_text('new')", named)
    assert not can("read_text()", other) and not can(
        "read_text()", box.home.workspaces / "assistant"
    )
    box.call(SetMcpServer("assistant", "post", read_paths=(COMMAND[-1], str(named))))
    assert (can("read_text()", named), can("write_text('')", named)) == (True, False)


@long
def test_a_host_is_asked_for_and_an_answer_that_comes_late_holds_for_the_next_try(box, monkeypatch):
    looked_up = []

    async def no_such_host(request, url, session):
        looked_up.append(url.host)
        raise OSError(0, "it is only a test")

    monkeypatch.setattr("agentbox.agents.network.forwarding.forward", no_such_host)
    add(box)
    refused = started(call, box, "run", "fetch('http://site.test/')")
    assert decide(box, "reject").tool == "network:site.test"
    assert "`agentbox agent set assistant --mcp post --network site.test`" in refused.result().text
    assert looked_up == []
    direct = call(box, "run", "urllib.request.socket.getaddrinfo('site.test', 80)")
    assert "HTTPS_PROXY" in direct.text

    late = started(call, box, "run", "fetch_impatiently('http://site.test/')")
    waiting(box)
    (folder(box) / "give-up").touch()
    eventually(lambda: not (folder(box) / "give-up").exists())
    decide(box)
    assert "Call it again" in late.result().text
    assert "only a test" in call(box, "run", "fetch('http://site.test/')").text


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        (("no-such-program",), "not on the box's PATH"),
        (("docker", "run", "-i", "some/server"), "npx or uvx"),
        ((sys.executable, "-Sc", "raise SystemExit('OWL is required')"), "code 1: OWL is required"),
        pytest.param((*COMMAND, "--endless"), "over 1000 tools or pages", marks=long),
    ],
)
def test_a_server_that_does_not_start_is_kept_and_the_cause_is_given(box, command, cure):
    assert cure in box.call(SetMcpServer("assistant", "post", command)).problem
    assert cure in " ".join(box.call(SearchTools("post"), box.agent()).notes)


@long
def test_a_program_that_never_answers_is_given_up_on(box, monkeypatch):
    monkeypatch.setattr(server_module, "START_SECONDS", 0.2)
    added = box.call(SetMcpServer("assistant", "post", ("sleep", "600")))
    assert ("did not start" in added.problem, added.running) == (True, False)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"server": "a__b", "command": ("x",)}, "name is"),
        ({"url": "ftp://a"}, "http://"),
        ({"url": "http://a", "command": ("x",)}, "only one"),
        ({"url": "http://a", "env": {"A": "b"}}, "env is only"),
        ({"command": ("x",), "network": ("a b",)}, "HOST"),
        ({"command": ("x", "/\0")}, "NUL"),
        ({"command": ("x",), "timeout_seconds": 0}, "at least"),
        ({"command": ("x",), "env": {"A_KEY": KEY, "PEM_KEY": "a\nb"}}, "one line"),
    ],
)
def test_bad_settings_are_refused_and_nothing_is_stored(box, fields, cause):
    before = box.home.config.read_text()
    with pytest.raises(Invalid, match=cause):
        box.call(SetMcpServer(**{"name": "assistant", "server": "post", **fields}))
    assert (box.home.config.read_text(), Secrets(box.home).names()) == (before, [])


@long
def test_a_server_is_one_agents_and_outlasts_changes_to_its_other_settings(box, model):
    add(box, check=False, env={"POST_KEY": KEY})
    box.call(AddAgent("assistant", AgentSettings(endpoint=f"{model.url}/v1", model="a")))
    box.call(ChangeAgent("assistant", {"instructions": "Be brief."}))
    box.call(AddAgent("other"))
    box.restart()
    assert call(box, "echo", "here").text == "echo: here"
    with pytest.raises(NotFound, match="no MCP server"):
        box.call(CallMcpTool("post__echo"), box.agent("other"))
    box.call(ChangeAgent("assistant", {"tools": False}))
    model.script = [tool_call("post__echo", "{}")]
    assert "has no tools" in box.call(Chat("assistant", "go")).text


@long
def test_a_cell_calls_a_tool_and_gets_its_whole_result(box):
    add(box)
    code = """len(box.tools.call("post__run", {"text": "'x' * 100_000"})["text"])"""
    assert box.call(KernelExec(code), box.agent()).result == "100000"
