"""Each preset's program is the scripted ACP agent here. A test then makes its requests for it."""

import json
import os
import sys
from pathlib import Path

import pytest

from agentbox.agents.runtimes.presets import PRESETS
from agentbox.api.agents import AddAgent, Chat
from agentbox.config.agents import AgentSettings
from agentbox.identity.secrets import Secrets
from tests.agents import providers
from tests.support.http_server import serving

_SAVE_ENVIRONMENT = "import json, os; open('env.json', 'w').write(json.dumps(dict(os.environ)))"


@pytest.fixture(autouse=True)
def provider(monkeypatch):
    """It gives the replies in `script`, and after those the scripted model's."""

    def respond(request):
        return server.script.pop(0) if server.script else providers.respond(request)

    with serving(respond) as server:
        server.script = []
        providers.point_at(server.url, monkeypatch)
        yield server


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    source = (Path(__file__).parent.parent / "scripted_acp.py").read_text()
    (folder := tmp_path / "programs").mkdir()
    for recipe in PRESETS.values():
        program = folder / recipe.command[0]
        program.write_text(f"#!{sys.executable}\n{_SAVE_ENVIRONMENT}\n{source}")
        program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def start(box):
    """Stores secrets, has `coder` take a turn, and gives its program's environment."""

    def start(secrets, **settings):
        for name, value in secrets.items():
            Secrets(box.home).set(name, value)
        box.call(AddAgent("coder", AgentSettings(**settings), replace=True))
        answer = box.call(Chat("coder", "hello"))
        assert answer.ok, answer.text
        return json.loads((box.home.workspaces / "coder/env.json").read_text())

    return start
