import hashlib
import textwrap

import psutil

from agentbox.api.harness import KernelExec
from agentbox.errors import Unavailable
from tests.support.outside import missing

API_KEY = "sk-" + hashlib.sha256(b"made up").hexdigest()


class Agent:
    """One agent's view of a box."""

    def __init__(self, box, name="assistant"):
        self.box, self.key = box, box.agent(name)
        self.workspace = box.home.workspaces / name
        self.workspace.mkdir(parents=True, exist_ok=True)

    def __call__(self, operation):
        return self.box.call(operation, self.key)

    def cell(self, code, **options):
        return self(KernelExec(textwrap.dedent(code), **options))

    def value(self, code, **options):
        result = self.cell(code, **options)
        assert result.exception is None, result.exception
        return result.result


def with_sandbox(box):
    """Skips unless a threaded box can run code."""
    try:
        box.inside(box.parts.core.sandbox.backend())
    except Unavailable as error:
        missing(str(error))
    return box


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
