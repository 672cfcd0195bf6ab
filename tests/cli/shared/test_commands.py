"""Commands that are derived from their operations."""

import json
import subprocess

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from agentbox.cli import MODULES, build
from tests.references import commands


def test_every_command_has_help():
    assert [words for words, command in commands() if not command.help] == []


def test_each_command_is_listed_with_its_module_so_that_it_loads_no_other():
    listed = [word for words in MODULES.values() for word in words]
    assert sorted(listed) == sorted(get_command(build()).commands)
    assert all(word in get_command(build(word)).commands for word in listed)


def test_a_command_shows_the_help_and_defaults_of_its_operation(new_home):
    shown = " ".join(new_home.cli("agent", "provision", "--help").split())
    assert "Register an agent with a forum" in shown
    assert "Events a minute. [default: 60]" in shown
    assert "The base URL of the forum's API. [required]" in shown


def test_a_repeated_option_fills_its_field_and_one_left_out_has_the_default(box):
    added = box.cli_json("kg", "add", "cat", "--alt", "puss", "--alt", "moggy")["concept"]
    assert sorted(added["alt_terms"]) == ["moggy", "puss"]
    assert added["domain"] == "personal"


def test_a_warning_stays_out_of_the_json(box, monkeypatch):
    for term in ("cat", "dog"):
        box.cli("kg", "add", term)
    monkeypatch.setenv("AGENTBOX_HOME", str(box.home.path))
    done = CliRunner().invoke(build(), ["kg", "ls", "--limit", "1", "--json"])
    assert json.loads(done.stdout)["truncated"]
    assert "raise --limit" in done.stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("led", "ledger"), ("ledger bal", "balance"), ("kg scan --min", "--min-score")],
)
def test_the_shell_completes_commands_and_options(new_home, typed, offered):
    request = {
        "_AGENTBOX_COMPLETE": "complete_bash",
        "COMP_WORDS": f"agentbox {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    output = subprocess.check_output(
        new_home.command, env=new_home.environment | request, text=True
    )
    assert output.split() == [offered]
