"""What passes between the box and a kernel: JSON, each message after four bytes of length.

Requests and their answers use a socket. With each request come two fresh pipes for its output,
which the box reads itself, so output survives a crash and never lands in another cell. The
kernel's standard input and output carry the calls of its `box` object.
"""

from typing import Any

import msgspec
from msgspec import Struct

from agentbox.api.harness import CellError, Image, Inspection, Variable

HEADER_BYTES = 4
MAX_MESSAGE_BYTES = 16 << 20
MAX_TEXT_BYTES = 32 << 10
MAX_IMAGES, MAX_IMAGE_BYTES = 20, 8 << 20
PACKAGES = ".packages"


class Signature(Struct):
    parameters: list[str]
    doc: str


class Setup(Struct, tag=True):
    calls: dict[str, Signature]
    memory_mb: int


class Execute(Struct, tag=True):
    code: str


class ListVars(Struct, tag=True):
    pass


class Inspect(Struct, tag=True):
    name: str


Request = Setup | Execute | ListVars | Inspect


class Answer(Struct, omit_defaults=True):
    result: str | None = None
    error: CellError | None = None
    images: list[Image] = []
    variables: list[Variable] = []
    inspection: Inspection | None = None


class Call(Struct):
    id: int
    name: str
    arguments: msgspec.Raw


class Reply(Struct):
    id: int
    value: Any = None
    status: int = 200
    """As in HTTP. After a failure, the value is its message."""


def frame(message: Struct) -> bytes:
    body = msgspec.json.encode(message)
    return len(body).to_bytes(HEADER_BYTES) + body
