"""What a box and a node say to each other.

The node begins with its `version()`. The box gives one order, and hands over the pieces that the
node then asks for, until the node answers.
"""

import hashlib
import json
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from agentbox import __version__
from agentbox.config.work import CheckSettings
from agentbox.sandbox.supervisor.paths import PACKAGE
from agentbox.work.checking.run import Run
from agentbox.work.checking.verdict import Finding

_CODE_THAT_JUDGES = ("sandbox", "work/checking", "work/checkout", "work/cluster")

Digests = tuple[str, ...]
"""Those of an artifact's pieces, in order. With none, there is no such artifact."""


class Message(Struct, frozen=True, tag=True):
    pass


class Inspect(Message, frozen=True):
    environments: dict[str, tuple[str, ...]]
    """The folders of each check."""


class Setting(Struct, frozen=True):
    """All that the runs without a patch depend on, apart from the node itself."""

    check: CheckSettings
    snapshot: Digests
    inherited: Digests
    box_start: str
    """It is new each time that the box starts."""


class RunBaseline(Message, frozen=True):
    setting: Setting


class Examine(Message, frozen=True):
    setting: Setting
    patch: Digests
    protected: tuple[str, ...]


class Wanted(Message, frozen=True):
    """The box sends the first of these pieces, and as many more as it likes."""

    pieces: Digests


class FirstRun(Message, frozen=True):
    """Sent ahead, while the runs without a patch go on."""

    run: Run


class Inspected(Message, frozen=True):
    sandbox: str
    cannot_run: dict[str, str]


class Ran(Message, frozen=True):
    first: Run


class Examined(Message, frozen=True):
    first: Run
    finding: Finding


class Unfit(Message, frozen=True):
    """The fault is this node's, so another may do."""

    why: str


class BadInput(Message, frozen=True):
    why: str


Order = Inspect | RunBaseline | Examine
Answer = Inspected | Ran | Examined | Unfit | BadInput
FromNode = Wanted | FirstRun | Answer


def encode(message: Struct) -> bytes:
    """Python's own JSON, since a file's name need not be UTF-8."""
    return json.dumps(msgspec.to_builtins(message)).encode()


def decode(data: bytes, kind: Any) -> Any:
    return msgspec.convert(json.loads(data), kind)


@cache
def version() -> str:
    """With a digest of the code, since two installs from git may have one number."""
    code = hashlib.sha256()
    for folder in _CODE_THAT_JUDGES:
        for path in sorted((PACKAGE / folder).rglob("*")):
            if path.suffix in (".py", ".cjs"):
                code.update(path.read_bytes())
    return f"{__version__}+{code.hexdigest()[:8]}"
