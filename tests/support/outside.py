"""What tests need from outside the project. Without it they skip, except in CI."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.long import THOROUGH


def missing(reason):
    if THOROUGH:
        pytest.fail(reason)
    pytest.skip(reason)


def vectors(name):
    if not (folder := os.environ.get("AGENTBOX_VECTORS")):
        missing("set AGENTBOX_VECTORS to the folder of published test vectors")
    return json.loads(Path(folder, name).read_text(encoding="utf-8"))


def node(script, *arguments, stdin=""):
    """Run an ES module with the npm packages of .ci/package.json, and give what it prints."""
    if not (folder := os.environ.get("AGENTBOX_NODE")):
        missing("set AGENTBOX_NODE to a folder where .ci/package.json is installed")
    done = subprocess.run(
        ["node", "--input-type=module", "-e", Path(script).read_text(), "--", *map(str, arguments)],
        cwd=folder,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
