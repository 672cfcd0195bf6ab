"""A secret that is removed or replaced is gone from the agents' programs and workspaces too."""

import json
import os

import pytest

from agentbox.api.agents import AddAgent, Chat
from agentbox.config.agents import AgentSettings
from tests.agents.test_acp import COMMAND

KEY = "not-a-real-key-0123"


def as_codex_leaves_it(workspace, key=KEY):
    """The files of codex-acp 2.14.1 with its default settings."""
    (snapshots := workspace / ".codex/shell_snapshots").mkdir(parents=True)
    (snapshots / "01a2.1798.sh").write_text(f'declare -x OPENAI_API_KEY="{key}"\n')
    saved = {"auth_mode": "apikey", "OPENAI_API_KEY": key}
    (workspace / ".codex/auth.json").write_text(json.dumps(saved))
    (workspace / ".codex/config.toml").write_text('model = "mine"\n')
    return workspace


def files(workspace):
    return sorted(path.name for path in workspace.rglob("*") if path.is_file())


@pytest.mark.parametrize("verb", ["remove", "set"])
def test_codexs_copies_go_with_the_secret_and_nothing_else_does(new_home, tmp_path, verb):
    new_home.cli("secret", "set", "OPENAI_API_KEY", stdin=KEY)
    workspaces = new_home.home.workspaces
    plain = as_codex_leaves_it(workspaces / "coder")
    other = as_codex_leaves_it(workspaces / "other", "another-key-0123456")
    (workspaces / "linked").symlink_to(project := as_codex_leaves_it(tmp_path / "project"))
    personal = as_codex_leaves_it(tmp_path / "personal")
    (workspaces / "points-out").mkdir()
    (workspaces / "points-out/.codex").symlink_to(personal / ".codex")
    os.mkfifo(plain / ".codex/shell_snapshots/pipe")

    new_home.cli("secret", verb, "OPENAI_API_KEY", stdin="the-next-key-0123456")
    assert files(plain) == files(project) == ["config.toml"]
    assert files(other) == files(personal) == ["01a2.1798.sh", "auth.json", "config.toml"]


def test_copies_of_a_key_that_was_removed_earlier_go_at_the_next_start(box):
    box.call(AddAgent("coder", AgentSettings(preset="codex")))
    workspace = as_codex_leaves_it(box.home.workspaces / "coder")
    box.restart()
    assert files(workspace) == ["config.toml"]


def test_no_turn_runs_on_a_secret_that_has_been_removed(box):
    box.cli("secret", "set", "MY_KEY", stdin=KEY)
    box.call(AddAgent("coder", AgentSettings(acp=tuple(COMMAND), env=("MY_KEY",))))
    assert box.call(Chat("coder", "hello")).ok
    box.cli("secret", "remove", "MY_KEY")
    assert "MY_KEY is not set" in box.call(Chat("coder", "hello again")).text
