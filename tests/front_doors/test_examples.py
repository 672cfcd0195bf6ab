"""The examples of docs/front-doors.md, as they stand, but for the box's port."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.long import long
from tests.support.manual import examples

pytestmark = long


@pytest.mark.parametrize(
    ("set_up", "section", "printed"),
    [
        ("OpenAI clients", "OpenAI clients", "When is the tide?"),
        ("OpenAI clients", "Pydantic AI", "When is the tide?"),
        ("MCP", "MCP", r'"42\n"'),
        ("MCP", "Streams", "Answer When is the tide?"),
    ],
)
def test_an_example_prints_what_the_box_answered(speaker, tmp_path, set_up, section, printed):
    (variables,) = examples("front-doors.md", "sh", set_up)
    (program,) = examples("front-doors.md", "python", section)
    (tmp_path / "example.py").write_text(program)
    script = variables.replace("http://127.0.0.1:8484", speaker.url) + "python example.py"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env=speaker.environment | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"},
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert printed in done.stdout, done.stderr
