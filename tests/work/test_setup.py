import json
import subprocess
import tomllib

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from agentbox.api import work as api
from tests.support.box import AGENTBOX
from tests.support.long import long
from tests.work.support import FIXED, post_repo, until

THEIRS = {
    ".mcp.json": '{\n\t"mcpServers": {\n\t\t"mine": {\n\t\t\t"command": "é"\n\t\t}\n\t}\n}\n',
    ".claude/settings.local.json": '{\r\n  "permissions": {\r\n    "deny": [\r\n'
    '      "Bash(agentbox *)"\r\n    ]\r\n  }\r\n}\r\n',
    ".codex/config.toml": '# Mine\nmodel = "o"  # keep\n\n[mcp_servers.mine]\ncommand = "x"\n',
}


def files(root):
    found = (path for path in root.rglob("*") if ".git" not in path.parts)
    return {str(path.relative_to(root)): path.is_file() and path.read_bytes() for path in found}


def write(root, texts):
    for name, text in texts.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(text.encode())


def setup(box, repo, runtime, *more, **options):
    return box.cli("setup", "--runtime", runtime, "--project-root", repo, *more, **options)


@pytest.mark.parametrize("runtime", ["claude-code", "codex", "pi"])
def test_setup_keeps_the_users_settings_can_be_run_twice_and_can_be_undone(box, repo, runtime):
    write(repo, THEIRS)
    before = files(repo)
    setup(box, repo, runtime)
    once = files(repo)
    setup(box, repo, runtime)

    assert files(repo) == once and any(name.endswith("SKILL.md") for name in once)
    assert "mine" in json.loads(once[".mcp.json"])["mcpServers"]
    assert "mine" in tomllib.loads(once[".codex/config.toml"].decode())["mcp_servers"]
    box.stop()
    setup(box, repo, runtime, "--undo")
    assert files(repo) == before


@pytest.mark.parametrize("text", ["{ not json", "[]", '{"hooks": {"UserPromptSubmit": 1}}'])
def test_a_settings_file_that_cannot_be_read_is_named_and_nothing_changes(box, repo, text):
    write(repo, {".claude/settings.local.json": text})
    before = files(repo)

    assert "settings.local.json" in setup(box, repo, "claude-code", fails=True)
    assert files(repo) == before


@long
async def test_the_installed_hook_and_tools_carry_a_task_to_acceptance(box, repo):
    def hook():
        command = settings["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"]
        return subprocess.run(command, shell=True, cwd=repo, capture_output=True, check=True).stdout

    async def use(tool, **given):
        return json.loads((await session.call_tool(tool, given)).content[0].text)

    write(repo, {".mcp.json": "\ufeff{}"})
    setup(box, repo, "claude-code")
    settings = json.loads((repo / ".claude/settings.local.json").read_text())
    assert hook() == b""
    task = post_repo(box, repo, space="project")
    assert b"work_view" in hook()

    server = json.loads((repo / ".mcp.json").read_text())["mcpServers"]["agentbox"]
    async with (
        stdio_client(StdioServerParameters(**server)) as pipes,
        ClientSession(*pipes) as session,
    ):
        await session.initialize()
        await use("work_act", view=(await use("work_view"))["id"], act="bid")
        until(box, task, "assigned")
        (repo / "dates.py").write_text(FIXED)
        await use("work_act", view=(await use("work_view"))["id"], act="complete")
    assert until(box, task, "accepted").patch.size < 400

    posting = [*AGENTBOX, "task", "post", "Here"]
    subprocess.run(posting, cwd=repo / "tests", env=box.environment, check=True)
    assert [one.title for one in box.call(api.ListReady("project"))] == ["Here"]
    box.stop()
    assert hook() == b""
