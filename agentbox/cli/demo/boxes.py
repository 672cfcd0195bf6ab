"""Boxes that last as long as the demo."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from agentbox.api.access import CreateToken
from agentbox.client import Client
from agentbox.errors import Unavailable
from agentbox.home import HOME_VARIABLE, Home

T = TypeVar("T")
WAIT_SECONDS = 60
CONFIG = f"""\
[federation]
mode = "client"

[payments.consumer]
enabled = true

[work.checks.tests]
command = [{json.dumps(sys.executable)}, "-m", "unittest", "discover", "-s", "tests"]
"""


class DemoBox(Client):
    """The operator's client, which also knows the box's home."""

    home: Home

    def as_agent(self, name: str) -> Client:
        return Client(self.url, self(CreateToken(name)).token)


@contextmanager
def boxes(*names: str) -> Iterator[list[DemoBox]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="agentbox-demo-")))
        homes = [stack.enter_context(_running(Home(folder.resolve() / name))) for name in names]
        started = []
        for home in homes:
            until(home.running_url, f"the box in {home.path} to start")
            box = stack.enter_context(DemoBox.local(home))
            box.home = home
            started.append(box)
        yield started


def until(probe: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + WAIT_SECONDS
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise Unavailable(f"The demo waited in vain for {what}. Try `agentbox doctor`.")
        time.sleep(0.05)
    return found


@contextmanager
def _running(home: Home) -> Iterator[Home]:
    home.make()
    home.config.write_text(CONFIG, encoding="utf-8")
    command = [sys.executable, "-m", "agentbox", "up", "--port", "0"]
    env = os.environ | {HOME_VARIABLE: str(home.path)}
    with (
        home.path.with_suffix(".log").open("wb") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            yield home
        finally:
            process.terminate()
