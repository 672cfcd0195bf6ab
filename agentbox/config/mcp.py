"""An agent's MCP servers."""

import re
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta

from agentbox.config.places import PLACE_RULE, Place
from agentbox.config.section import BadSetting, Section

Words = tuple[str, ...]
MAX_SERVERS = 50
SERVER_NAME = re.compile(r"(?=.{1,24}$)[a-z0-9]+([-_][a-z0-9]+)*")
"""It has no `__`, which stands between a server's name and its tool's."""
SERVER_NAME_RULE = "up to 24 lowercase letters and digits, with a single - or _ between words"
REFERENCE = re.compile(r"\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]{0,63})(?::-(?P<default>[^{}]*))?\}")
"""`${NAME}` or `${NAME:-default}`, which is filled in as the server starts."""
_VARIABLE = re.compile(r"[^=\s\0]+")
_HEADER = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


class McpServerSettings(Section, frozen=True, omit_defaults=True):
    """A server has a command or a url. In any text here, ${NAME} stands for a secret."""

    command: Annotated[tuple[str, ...], Meta(description="The program and its arguments.")] = ()
    url: Annotated[str, Meta(description="Where it speaks Streamable HTTP, or the older SSE.")] = ""
    env: Annotated[dict[str, str], Meta(description="The program's variables.")] = {}  # noqa: RUF012
    headers: Annotated[dict[str, str], Meta(description="Sent to the url.")] = {}  # noqa: RUF012
    read_paths: Annotated[tuple[str, ...], Meta(description="What the program may read.")] = ()
    write_paths: Annotated[tuple[str, ...], Meta(description="What it may also change.")] = ()
    network: Annotated[tuple[str, ...], Meta(description="What it may reach unasked.")] = ()
    only_tools: Annotated[
        tuple[str, ...],
        Meta(description="If any are named, the only tools offered. * is any text."),
    ] = ()
    hidden_tools: Annotated[tuple[str, ...], Meta(description="Tools that are not offered.")] = ()
    timeout_seconds: Annotated[
        float, Meta(ge=0.1, le=3600, description="How long a call may go with no progress.")
    ] = 120

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise BadSetting("command", "or url is needed, and only one of them")
        if self.url and not self.url.lower().startswith(("http://", "https://", "${")):
            raise BadSetting("url", "must start with http:// or https://")
        unused = ("env", "read_paths", "write_paths", "network") if self.url else ("headers",)
        for key in unused:
            if getattr(self, key):
                kind = "a command" if self.url else "a url"
                raise BadSetting(key, f"is only for a server with {kind}")
        if "\0" in "".join([*self.command, *self.env.values()]):
            raise BadSetting("command", "or env holds a NUL character, which no program can get")
        if not all(map(_VARIABLE.fullmatch, self.env)):
            raise BadSetting("env", "has a name that is empty, or holds a space or =")
        if not all(map(_HEADER.fullmatch, self.headers)):
            raise BadSetting("headers", "has a name that no header can have")
        check_reach(self.network, self.read_paths, self.write_paths)

    def offers(self, tool: str) -> bool:
        def is_among(patterns: Words) -> bool:
            return any(fnmatchcase(tool.lower(), one.strip().lower()) for one in patterns)

        return is_among(self.only_tools or ("*",)) and not is_among(self.hidden_tools)


def check_reach(network: Words, read_paths: Words, write_paths: Words) -> None:
    """What is opened to a program, be it a server or an agent."""
    for place in network:
        try:
            Place.parse(place)
        except ValueError:
            raise BadSetting("network", f"has {place!r:.80}, but takes {PLACE_RULE}") from None
    for key, paths in (("read_paths", read_paths), ("write_paths", write_paths)):
        if not all(path.startswith(("/", "~")) for path in paths):
            raise BadSetting(key, "lists full paths, which start with / or ~")


def check_servers(servers: dict[str, McpServerSettings]) -> None:
    if len(servers) > MAX_SERVERS:
        raise BadSetting("mcp", f"may have at most {MAX_SERVERS} servers; remove one")
    for name in servers:
        if not SERVER_NAME.fullmatch(name):
            raise BadSetting("mcp", f"has {name!r:.60}, but a name is {SERVER_NAME_RULE}")
