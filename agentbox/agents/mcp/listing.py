"""What a server last listed, and which of its tools need approval."""

import re
from collections import Counter
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from agentbox.api.added_tools import SEPARATOR, ToolInfo
from agentbox.config.mcp import McpServerSettings
from agentbox.storage.database import Database, Transaction

_LONGEST_NAME = 64
"""Providers take no longer name, and no other signs than `_` and `-`. MCP allows both."""


class ListedTool(Struct, frozen=True):
    info: ToolInfo
    own_name: str
    """As its server knows it."""
    digest: str
    """Of its whole definition, and of the server that gave it."""
    read_only: bool
    reaches_anywhere: bool
    """It says that it deals with the open web, and runs where the box's proxy cannot judge that."""


class Listing(Struct, frozen=True):
    source: str
    instructions: str
    tools: tuple[ListedTool, ...]
    accepted: frozenset[str]
    """The digests of the definitions that the operator has seen."""

    def find(self, name: str) -> ListedTool | None:
        own_name = name.partition(SEPARATOR)[2]
        return next((t for t in self.tools if name == t.info.name or own_name == t.own_name), None)

    def why_it_asks(self, tool: ListedTool) -> str:
        if tool.digest not in self.accepted:
            return "it is new, or its definition has changed"
        if not tool.read_only:
            return "it may change things"
        return "it can reach any site" if tool.reaches_anywhere else ""


def source_of(settings: McpServerSettings) -> str:
    """Tells a server from another that is later given its name."""
    return _digest([settings.command, settings.url, settings.env, settings.headers])


def listed_tools(
    server: str, settings: McpServerSettings, definitions: list[dict[str, Any]]
) -> tuple[ListedTool, ...]:
    by_name = {one["name"]: one for one in definitions if settings.offers(one["name"])}
    names = _callable_names(server, list(by_name))
    source = source_of(settings)
    tools = []
    for own_name, definition in by_name.items():
        hints = definition.get("annotations", {})
        description = definition.get("description") or definition.get("title", "")
        tools.append(
            ListedTool(
                ToolInfo(names[own_name], description, definition["inputSchema"]),
                own_name,
                _digest([source, definition]),
                read_only=hints.get("readOnlyHint") is True,
                reaches_anywhere=bool(settings.url) and hints.get("openWorldHint") is True,
            )
        )
    return tuple(tools)


def _callable_names(server: str, own_names: list[str]) -> dict[str, str]:
    plain = {own: server + SEPARATOR + re.sub(r"[^A-Za-z0-9_-]", "_", own) for own in own_names}
    counts = Counter(plain.values())
    for own, name in plain.items():
        is_altered = name != server + SEPARATOR + own
        if len(name) > _LONGEST_NAME or (is_altered and counts[name] > 1):
            plain[own] = f"{name[: _LONGEST_NAME - 9]}_{_digest(own)[:8]}"
    return plain


def _digest(value: object) -> str:
    return sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:20]


def load(db: Database, agent: str, server: str, settings: McpServerSettings) -> Listing | None:
    stored = db.reader.execute(
        "SELECT listing FROM mcp_listings WHERE (agent, server) = (?, ?)", (agent, server)
    ).get
    listing = msgspec.json.decode(stored, type=Listing) if stored else None
    return listing if listing and listing.source == source_of(settings) else None


def save(tx: Transaction, agent: str, server: str, listing: Listing) -> None:
    tx.execute(
        "INSERT OR REPLACE INTO mcp_listings (agent, server, listing) VALUES (?, ?, ?)",
        (agent, server, msgspec.json.encode(listing)),
    )


def forget(tx: Transaction, agent: str, server: str) -> None:
    tx.execute("DELETE FROM mcp_listings WHERE (agent, server) = (?, ?)", (agent, server))
