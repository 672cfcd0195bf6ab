"""What an operation is, and how it travels over HTTP."""

import re
from functools import cache
from typing import Annotated, Any, ClassVar, Generic, TypeVar, get_args
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Meta, Struct

from agentbox.errors import AgentboxError, error_for
from agentbox.handlers import HasHandler
from agentbox.identity.rights import Right

Result = TypeVar("Result")

Key = Annotated[str, Meta(description="A public key as hex, npub or did:nostr.")]
RequestKey = Annotated[
    str, Meta(max_length=128, description="Any text. With one, a repeat does nothing more.")
]
Seconds = Annotated[int, Meta(ge=1, le=100 * 366 * 86400)]


class Route(Struct, frozen=True):
    method: str
    path: str
    """`{name}` stands for a field. The rest go in the query of a GET or DELETE, else the body."""
    right: Right
    status: int = 200
    signed_only: bool = False
    """No bearer token will do, as the input names the machine's programs, files or secrets."""
    makes_credential: bool = False
    """It gives a token, link or code, which ends when the session that asked for it does."""

    @property
    def has_body(self) -> bool:
        return self.method not in ("GET", "DELETE")

    @property
    def parameters(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)


class Operation(
    Struct, HasHandler, Generic[Result], forbid_unknown_fields=True, omit_defaults=True
):
    """A subclass's fields are its input, and its docstring is its description."""

    route: ClassVar[Route]

    def to_http(self) -> tuple[str, bytes]:
        """The request's path with its query, and its body."""
        fields = msgspec.to_builtins(self)
        named = {name: getattr(self, name) for name in self.route.parameters}
        path = self.route.path.format_map({k: quote(str(v), safe="") for k, v in named.items()})
        rest = {name: value for name, value in fields.items() if name not in named}
        if self.route.has_body:
            return path, msgspec.json.encode(rest)
        return (f"{path}?{urlencode(rest)}" if rest else path), b""

    def from_http(self, status: int, body: bytes) -> Result:
        if status >= 300:
            raise failure(status, body)
        result: Result = msgspec.json.decode(body, type=result_type(type(self)))
        return result


class Failure(Struct):
    """A code for programs, and the cause and cure for people."""

    error: str
    message: str


def failure(status: int, body: bytes) -> AgentboxError:
    try:
        return error_for(status, msgspec.json.decode(body, type=Failure).message)
    except msgspec.DecodeError:
        return error_for(status, f"HTTP {status}: {body[:300].decode(errors='replace')}")


@cache
def result_type(operation: type) -> Any:
    return get_args(vars(operation)["__orig_bases__"][0])[0]
