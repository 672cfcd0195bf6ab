"""Servers that others publish. They run only where loopback is the only network:

unshare -rn sh -c 'ip link set lo up && pytest tests/agents/mcp/test_published.py'
"""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.agents.mcp.support import decide, results_of, started
from tests.support.box import eventually


@pytest.fixture
def programs():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs a network namespace that has only loopback")
    folder = Path(os.environ.get("AGENTBOX_NODE", ""), "node_modules/.bin").absolute()
    if not (folder / "mcp-server-everything").exists():
        pytest.skip("set AGENTBOX_NODE to a folder where .ci/package.json is installed")
    return folder


@pytest.fixture(params=[("streamableHttp", "mcp"), ("sse", "sse")], ids=["streamable", "sse"])
def everything(programs, request):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    transport, path = request.param
    command = [programs / "mcp-server-everything", transport]
    with subprocess.Popen(command, env=os.environ | {"PORT": str(port)}) as server:
        try:
            eventually(listens, 60)
            yield f"http://127.0.0.1:{port}/{path}"
        finally:
            server.kill()


def test_a_model_uses_one_server_by_command_and_one_by_url(
    programs, everything, start_box, model, tmp_path
):
    (notes := tmp_path / "notes").mkdir()
    (notes / "a.txt").write_text("19 and 23")
    servers = {
        "files": {"command": str(programs / "mcp-server-filesystem"), "args": [str(notes)]},
        "everything": {"url": everything},
    }
    box = start_box(model.config)
    shown = box.cli("agent", "set", "assistant", "--mcp", json.dumps({"mcpServers": servers}))
    assert "files__write_file" in shown and "everything__get-sum" in shown

    working = started(
        results_of,
        box,
        model,
        ("tool_search", {"query": "sum of two numbers"}),
        ("files__read_text_file", {"path": f"{notes}/a.txt"}),
        ("tool_call", {"name": "everything__get-sum", "arguments": {"a": 19, "b": 23}}),
        ("everything__get-sum", {"a": "x"}),
        ("files__write_file", {"path": f"{notes}/b.txt", "content": "42"}),
    )
    assert decide(box).details["arguments"]["content"] == "42"
    found, read, added, refused, _ = working.result()
    assert json.loads(found.splitlines()[0])["name"] == "everything__get-sum"
    assert (read, "42" in added, json.loads(refused)["ok"]) == ("19 and 23", True, False)
    assert (notes / "b.txt").read_text() == "42"
