"""docs/tutorial.md, followed as a new user would, with the package that its first command installs.

The model's provider, the phone's app, Tailscale and systemd have stand-ins.
"""

import os
import re
import subprocess
import sys

import pytest

from agentbox.nostr.keys import SecretKey
from tests.agents import providers
from tests.support.box import BoxProcess
from tests.support.http_server import serving
from tests.support.long import long
from tests.support.manual import ROOT, examples
from tests.support.phone import Phone

pytestmark = [long, pytest.mark.timeout(600)]

FIX = "    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)"


def think(said, result):
    """The model's next step: text, or a tool with its arguments."""
    if result is not None:
        return "Done."
    if "1900 was not a leap year" in said:
        edit = {"path": "leap.py", "start_line": 2, "end_line": 2, "replacement": FIX}
        return "aci_edit_file", edit
    if "Write my briefing" in said:
        return "Your briefing: a fine week."
    if said.rstrip().endswith("on wttr.in"):
        return "web_fetch", {"url": "https://wttr.in/Lisbon"}
    return "Hello."


class Reader:
    """Types the page's shell blocks, in order."""

    def __init__(self, folder, provider):
        self.blocks = examples("tutorial.md", "sh")
        self.folder, self.cwd = folder, ROOT
        (folder / "bin").mkdir()
        (folder / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.org\n")
        self._program("sudo", 'test "$1" = tailscale')
        self._program("loginctl", "echo Linger=yes")
        # A service gets none of the shell's variables, and must still use the provider's stand-in.
        unit = "~/.config/systemd/user/agentbox.service"
        self._program(
            "systemctl",
            f'test "$2" = restart && echo Environment=ANTHROPIC_BASE_URL={provider.url} >> {unit}\n'
            f'exec "{sys.executable}" "{ROOT}/tests/cli/lifecycle/systemctl.py" "$@"',
        )
        self.box = BoxProcess(folder / ".local/share/agentbox", "[server]\nport = 0\n")
        self.box.command = ["agentbox"]
        self.box.environment = {
            "HOME": str(folder),
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "ANTHROPIC_BASE_URL": provider.url,
        }

    def _program(self, name, script):
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def installs_and_starts(self):
        install, start = self.blocks.pop(0).splitlines()
        places = {"UV_TOOL_DIR": f"{self.folder}/tools", "UV_TOOL_BIN_DIR": f"{self.folder}/bin"}
        variables = os.environ | places | {"UV_PYTHON": sys.executable}
        subprocess.run(install.split(), cwd=ROOT, env=variables, check=True)
        assert start == "agentbox up"
        return self.box.start()

    def runs(self, words, *, types="", task=""):
        """The next block, which must hold these words. Gives its output."""
        block = self.blocks.pop(0)
        assert words in block
        done = subprocess.run(
            ["bash", "-ec", block.replace("3fa9", task) + "pwd > ~/cwd"],
            cwd=self.cwd,
            env=self.box.environment,
            input=types,
            capture_output=True,
            text=True,
            timeout=200,
        )
        print(block, done.stdout, done.stderr, sep="\n")
        assert done.returncode == 0
        assert "warning:" not in done.stderr
        self.cwd = (self.folder / "cwd").read_text().strip()
        return done.stdout


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(providers, "_think", think)
    with serving(providers.respond) as server:
        yield server


@pytest.fixture
def reader(tmp_path, provider):
    yield (reader := Reader(tmp_path, provider))
    reader.box.stop()
    if (tmp_path / "enabled").exists():
        reader.box.cli("service", "uninstall")


def test_the_tutorial_leads_from_a_clone_to_a_phone_a_briefing_and_a_verified_patch(
    reader, provider
):
    box = reader.installs_and_starts()
    assert "Hello." in reader.runs("secret set", types="not-a-real-key-0123\n")
    reader.runs("What should I cook")
    assert b"I live in Lisbon" in provider.requests[-1].body
    assert b"is vegetarian" in provider.requests[-1].body
    assert "profile.md" in reader.runs("pod ls")

    reader.runs("tailscale serve")
    box.cli("config", "set", "server.port", box.port)
    assert "Restart" in reader.runs("server.public_urls")
    box.stop()
    reader.runs("service install")
    assert "https://box.example-tailnet.ts.net/console/" in reader.runs("device pair")
    code = re.search(r"\b\w{4}-\w{4}-\w{4}\b", reader.runs("agentbox pair"))[0]
    phone = Phone(box, SecretKey.generate())
    phone.send(code)
    phone.told("Paired until")

    (question,) = re.findall(r"(?m)^> (.*)", (ROOT / "docs/tutorial.md").read_text("utf-8"))
    asked = phone.send(question)
    assert "wttr[.]in/Lisbon" in phone.told("asks for approval")
    phone.ask("/deny")
    assert phone.answer_to(asked) == "Done."

    reader.runs("trigger add")
    reader.runs("trigger run")
    phone.told("Your briefing: a fine week.")

    reader.runs("git init")
    task = re.search(r"\b[0-9a-f]{12}", reader.runs("task post"))[0]
    verdict = reader.runs("task wait", task=task)
    assert "accepted" in verdict and "now pass: test_leap.py::Leap.test_1900" in verdict
    assert f"+{FIX}" in reader.runs("task apply", task=task)

    reader.runs("backup", types="a long enough password\n")
    assert (reader.folder / "box.backup").stat().st_size
    assert reader.blocks == []
