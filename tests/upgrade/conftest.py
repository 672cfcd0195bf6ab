import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.upgrade.boxes import RELEASE, ROOT, git
from tests.upgrade.released_home import ReleasedHome


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The released `agentbox` command, in an environment of its own."""
    folder = tmp_path_factory.mktemp("release")
    source = folder / "agentbox.tar.gz"
    git(ROOT, "archive", "--prefix", "agentbox/", "--output", source, RELEASE)
    for words in (
        ["venv", "--python", sys.executable, "venv"],
        ["pip", "install", "--python", "venv", source],
    ):
        subprocess.run(["uv", "--quiet", *words], cwd=folder, check=True)
    return [folder / "venv/bin/agentbox"]


@pytest.fixture(scope="session")
def old(release, tmp_path_factory):
    with ExitStack() as stack:
        yield ReleasedHome(stack, release, tmp_path_factory.mktemp("released"))
