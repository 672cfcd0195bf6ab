"""The summary of an ended conversation, from the transcript's own words. No model is asked."""

import textwrap
from dataclasses import dataclass, field

from agentbox.agents.conversations.records import Message

LISTED = 50


@dataclass
class Summary:
    """It is given the messages in order, and keeps few, so a conversation may be of any length."""

    count: int = 0
    first: Message | None = None
    last: Message | None = None
    actions: dict[str, None] = field(default_factory=dict)

    def add(self, message: Message) -> None:
        """A command counts as the start or the end only if nothing else was said."""
        self.count += 1
        self.actions |= dict.fromkeys(message.actions)
        if self.first is None or (_is_command(self.first) and not _is_command(message)):
            self.first = message
        if self.last is None or _is_command(self.last) or not _is_command(message):
            self.last = message

    def text(self, session: str, sender_did: str, urn: str) -> str:
        lines = [f"Session {session}", "", "SUMMARY", f"{self.count} messages with {sender_did}."]
        questions = []
        if self.first and self.last:
            lines.append(f"It began: {_brief(self.first.content)}")
            lines.append(f"It ended: {_brief(self.last.content)}")
            closing = self.last.content.splitlines()
            questions = [line for line in closing if line.rstrip().endswith("?")]
        lines += _block("ACTIONS", list(self.actions))
        lines += _block("ACTIONABLE QUESTIONS", questions)
        lines += _block("PROVENANCE", [f"activity: {urn}"])
        return "\n".join([*lines, ""])


def _is_command(message: Message) -> bool:
    return message.status == "command"


def _block(title: str, items: list[str]) -> list[str]:
    lines = [f"- {_brief(item)}" for item in items[:LISTED]]
    if len(items) > LISTED:
        lines.append(f"- and {len(items) - LISTED} more")
    return ["", title, *lines] if lines else []


def _brief(text: str) -> str:
    return textwrap.shorten(text[:1000], 240, placeholder="…")
