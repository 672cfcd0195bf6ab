"""An ACP agent's tool call, as the operator is shown it."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agentbox.governance.action import Action

_JUDGED_BY_THE_BOX = ("tool_call", "tool_search", "skill_read", "web_fetch", "pod_ask")
"""Tools of the box that ask the operator themselves where that is needed."""


@dataclass
class ToolCall:
    """An update, and a permission request, give only what is new."""

    known: dict[str, Any] = field(default_factory=dict)
    name: str | None = None
    recorded: bool = False
    refused: bool = False

    def update(self, news: dict[str, Any]) -> None:
        self.known |= news
        meta = news.get("_meta", {})
        if meta.get("is_mcp_tool_call"):  # Codex gives these the kind of a shell command.
            self.name = self.name or self.title[:200]
        self.name = self.name or next(_tool_names(meta), None)

    @property
    def title(self) -> str:
        return self.known.get("title") or "a tool call"

    @property
    def begun(self) -> bool:
        """While it is pending, its title may be a placeholder, and it may yet be refused."""
        return self.known.get("status") in ("in_progress", "completed", "failed")

    @property
    def result(self) -> object:
        """`None` until it has ended."""
        if self.known.get("status") not in ("completed", "failed"):
            return None
        texts = (item.get("content", {}).get("text") for item in self.known.get("content", []))
        return "\n".join(filter(None, texts)) or self.known.get("rawOutput") or ""

    @property
    def is_judged_by_the_box(self) -> bool:
        """The title is no guide, since a model writes that of a shell command."""
        meta = self.known.get("_meta", {})
        given = self.known.get("rawInput")
        match meta, given:
            case {"is_mcp_tool_call": True}, {"server": "agentbox", "tool": tool}:  # Codex
                return tool in _JUDGED_BY_THE_BOX
            case {"gemini-cli": {"mcp": {"server_name": "agentbox", "tool_name": tool}}}, _:
                return tool in _JUDGED_BY_THE_BOX
        return any(
            name in (f"mcp__agentbox__{tool}", f"agentbox__{tool}")  # Claude Code, and goose
            for name in _tool_names(meta)
            for tool in _JUDGED_BY_THE_BOX
        )

    def action(self) -> Action:
        """A standing rule covers one tool, so those of kind `other` do not share a name."""
        kind = self.known.get("kind", "other")
        tool = self.name or (self.title[:200] if kind == "other" else kind)
        details = {
            "rawInput": self.known.get("rawInput"),
            "locations": self.known.get("locations"),
            "content": list(_reviewable(self.known.get("content", []))),
        }
        return Action(f"acp:{tool}", self.title, {k: v for k, v in details.items() if v})


def _reviewable(content: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for item in content:
        if item["type"] == "diff":  # Two whole files, in which nobody could find the change.
            old = _lines(item.get("oldText"))
            new = _lines(item.get("newText"))
            rest = {key: item[key] for key in item if key not in ("oldText", "newText")}
            yield rest | {"lines": list(difflib.unified_diff(old, new, lineterm=""))[2:]}
        elif item["type"] != "terminal":  # Its id is new each time, and would not match a retry.
            yield item


def _lines(text: str | None) -> list[str]:
    return text.split("\n") if text else []


def _tool_names(meta: Any) -> Iterator[str]:
    """The protocol has no field for it. Claude Code, Gemini CLI and goose each nest their own."""
    for key, value in meta.items() if isinstance(meta, dict) else ():
        if key in ("toolName", "tool_name") and isinstance(value, str):
            yield value[:200]
        yield from _tool_names(value)
