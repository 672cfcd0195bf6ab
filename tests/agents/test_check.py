import json
import subprocess
import sys
from pathlib import Path

import pytest

from agentbox.api.agents import AddAgent, CheckAgent, GetConversation
from agentbox.config.agents import AgentSettings

SCRIPTED_ACP = (sys.executable, str(Path(__file__).with_name("scripted_acp.py")))


@pytest.mark.parametrize(
    ("settings", "ok", "words"),
    [
        (AgentSettings(acp=SCRIPTED_ACP), True, "starts"),
        (AgentSettings(acp=("sh", "-c", "echo broken >&2; exit 3")), False, "broken"),
        (AgentSettings(command=("no-such-program",)), False, "not on the box's PATH"),
        (AgentSettings(command=("cat",), env=("UNSET_NAME",)), False, "secret set UNSET_NAME"),
    ],
)
def test_a_check_says_whether_a_program_starts_and_gives_it_no_message(box, settings, ok, words):
    box.call(AddAgent("coder", settings))
    found = box.call(CheckAgent("coder"))
    assert (found.ok, words in found.message) == (ok, True), found.message
    assert box.call(GetConversation("coder")) == []


def test_add_and_doctor_say_at_once_that_a_model_cannot_answer(box, model):
    def run(*words):
        command = [*box.command, *words]
        return subprocess.run(command, env=box.environment, capture_output=True, text=True)

    model.usual = lambda _: (404, {"error": {"message": "No such model."}})
    added = run("agent", "add", "coder", "--endpoint", model.url, "--model", "typo")
    assert added.returncode == 0
    assert "coder is saved, but its check failed" in added.stderr
    [finding] = [f for f in json.loads(run("doctor", "--json").stdout) if f["check"] == "agents"]
    assert (finding["status"], "No such model" in finding["message"]) == ("failed", True)
