import asyncio
import base64
import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml
from mcp import Client, StdioServerParameters

from agentbox.api.access import CreateToken, RevokeToken
from agentbox.api.harness_tools import CELL_CALLS, TOOLS
from agentbox.api.pod import CreateMandate
from tests.support.box import AGENTBOX, BoxHome
from tests.support.long import long

PIXEL = b"\x89PNG\r\n\x1a\n" + bytes(24)


def connect(environment, *arguments):
    command, *args = [*AGENTBOX, "mcp", *arguments]
    return Client(StdioServerParameters(command=command, args=args, env=environment))


async def call(client, tool, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result
    return json.loads(result.content[0].text)


@long
async def test_the_official_client_does_the_whole_job_as_one_agent(agent):
    box = agent.box
    box.call(CreateMandate(agent=agent.key.pubkey, container="/reports/"))
    async with connect(box.environment) as client:
        for tool in (await client.list_tools()).tools:
            assert re.fullmatch(r"[a-z_]{1,64}", tool.name) and 0 < len(tool.description) <= 1024
            assert "$ref" not in json.dumps(tool.input_schema)
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)

        await call(client, "kernel_exec", code="total = 40")
        cell = await call(client, "kernel_exec", code="total + 2")
        assert (cell["result"], cell["exception"]) == ("42", None)
        assert agent.key.pubkey in cell["trace_urn"]

        await call(client, "kernel_exec", code="box.pod.write('/reports/q1.json', {'n': total})")
        assert box.http("GET", box.pod + "reports/q1.json", box.operator).json() == {"n": 40}

        await call(
            client,
            "skill_store",
            name="add",
            body_python="def add(a, b):\n    return a + b",
            assertions=["assert add(0, 0) == 0"],
            examples=[{"input_repr": "add(1, 2)", "expected_output_repr": "3"}],
        )
        await call(client, "kernel_reset")
        code = "box.skills.load('add')\nadd(2, 3), 'total' in globals()"
        assert (await call(client, "kernel_exec", code=code))["result"] == "(5, False)"

        code = f"from IPython.display import Image\nImage({PIXEL!r})"
        _, image = (await client.call_tool("kernel_exec", {"code": code})).content
        assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", PIXEL)

        assert "`code`" in (await call(client, "kernel_exec", fails=True))["error"]
        assert "kernel_exec" in (await call(client, "kernel.exec", fails=True))["error"]


@long
async def test_a_long_cell_reports_progress_and_stops_when_cancelled(other):
    async with connect(other.box.environment, "--agent", "Other") as client:
        progressed = asyncio.Event()

        async def hear(*_):
            progressed.set()

        cell = {"code": "kept = 1; import time; time.sleep(600)", "timeout_s": 600}
        slow = asyncio.create_task(client.call_tool("kernel_exec", cell, progress_callback=hear))
        await progressed.wait()
        slow.cancel()
        assert (await call(client, "kernel_exec", code="kept"))["result"] == "1"


async def test_with_a_token_it_needs_no_home_and_stops_when_revoked(shared_box, tmp_path):
    token = shared_box.call(CreateToken("other"))
    settings = {"URL": shared_box.url, "TOKEN": token.token, "HOME": str(tmp_path)}
    async with connect({f"AGENTBOX_{name}": value for name, value in settings.items()}) as client:
        stored = await call(client, "memory_store", key="k", value={"a": 1})
        assert shared_box.agent("other").pubkey in stored["urn"]
        shared_box.call(RevokeToken(token.id))
        refusal = await call(client, "memory_search", fails=True, query="k")
        assert refusal["ok"] is False and "revoked" in refusal["error"]


def test_run_is_the_same_kernel_from_a_shell(agent, tmp_path):
    box = agent.box
    agent.value("shared = 6")
    assert box.cli("run", "-", stdin="\ufeffprint('\\x1b[2J')\r\nshared * 7") == "\\u001b[2J\n42\n"
    failure = json.loads(_failed(box, "run", "--reset", "--json", "shared").stdout)
    assert failure["exception"]["type"] == "NameError"
    assert "This box has: assistant, other" in box.cli("mcp", "--agent", "operator", fails=True)
    assert "agentbox up" in BoxHome(tmp_path).cli("run", "1", fails=True)


def _failed(box, *arguments):
    done = subprocess.run([*AGENTBOX, *arguments], env=box.environment, capture_output=True)
    assert done.returncode == 1
    return done


@pytest.mark.parametrize("folder", sorted((Path(__file__).parents[2] / "skills").iterdir()))
def test_shipped_skills_follow_the_convention_and_name_only_real_tools(folder):
    """agentskills.io/specification."""
    _, head, body = (folder / "SKILL.md").read_text().split("---\n", 2)
    fields = yaml.safe_load(head)
    assert fields["name"] == folder.name and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", folder.name)
    assert 0 < len(fields["description"]) <= 1024
    assert set(re.findall(r"`((?:kernel|aci|memory|lesson|skill)_(?!urn)\w+)`", body)) <= set(TOOLS)
    assert set(re.findall(r"box\.((?!pod|own_pod)\w+\.\w+)", body)) <= set(CELL_CALLS)
