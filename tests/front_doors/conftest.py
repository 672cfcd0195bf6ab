import sys

import pytest

from agentbox.api.access import CreateToken
from agentbox.api.agents import AddAgent
from agentbox.config.agents import AgentSettings

# It prints each line of its message's last paragraph as a piece. At "wait" it stays until a file
# named `go` is in its workspace, so that a test can see the earlier pieces before the end.
SPEAKER = """
import os, sys, time
for line in sys.stdin.read().split("\\n\\n")[-1].splitlines():
    while line == "wait" and not os.path.exists("go"):
        time.sleep(0.01)
    if line == "fail":
        sys.exit(3)
    if line != "wait":
        print(line.replace("|", ""), end="", flush=True)
"""


@pytest.fixture
def speaker(box):
    """A box whose assistant is that program."""
    box.call(AddAgent("assistant", AgentSettings(command=(sys.executable, "-c", SPEAKER))))
    box.go = lambda: [(folder / "go").touch() for folder in box.home.workspaces.glob("assistant*")]
    box.chat_token = box.call(CreateToken("assistant", chat=True))
    return box
