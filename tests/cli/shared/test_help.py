"""What `--help` teaches."""

import shlex
import subprocess
import sys
from itertools import takewhile

from typer.testing import CliRunner

from agentbox.cli import MODULES, build
from agentbox.cli.help.examples import examples_of
from agentbox.cli.help.pages import FIRST_STEPS, CommandWithExamples, GroupWithExamples
from agentbox.cli.help.topics import TOPICS
from tests.references import commands

_WITH_EXAMPLES = CommandWithExamples | GroupWithExamples


def test_every_command_has_an_example_and_a_place_on_the_front_page():
    lacking = [
        name
        for name, command in commands()
        if not (examples_of(name.removeprefix("agentbox ")) and isinstance(command, _WITH_EXAMPLES))
    ]
    assert lacking == [], "add a line to agentbox/cli/help/examples.txt"
    placed = [word for summaries in TOPICS.values() for word in summaries]
    known = [word for words in MODULES.values() for word in words]
    assert sorted(placed) == sorted(known), "see agentbox/cli/help/topics.py"


def test_every_example_is_accepted_by_its_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("~/src/app", "~/skills/pdf", "~/skills/review", ".venv"):
        (tmp_path / folder).mkdir(parents=True)
    for name, command in commands():
        first_steps = [line for line in FIRST_STEPS if line.startswith(name)]
        for example in [*examples_of(name.removeprefix("agentbox ")), *first_steps]:
            words = shlex.split(example.removeprefix(name), comments=True)
            words = list(takewhile(lambda word: word not in ("<", ">", "|"), words))
            for word in words:
                if word.endswith((".md", ".json", ".csv", ".patch")) and "/" not in word:
                    (tmp_path / word).touch()
            with command.make_context(name, words) as parsed:
                assert parsed.args == [], example


def test_the_front_page_begins_with_the_everyday_commands_and_imports_none_of_them():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "agentbox", "help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split("\n\n")[2].split()[:3] == ["Every", "day:", "up"]
    assert "agentbox.api" not in done.stderr


def test_a_group_lists_whole_summaries_and_a_command_shows_its_examples():
    group = CliRunner().invoke(build("job"), ["job", "-h"]).output
    assert "is backing off or waits for its time." in " ".join(group.split())
    command = CliRunner().invoke(build("job"), ["job", "retry", "--help"]).output
    assert command.endswith("Examples:\n  agentbox job retry 41\n")
