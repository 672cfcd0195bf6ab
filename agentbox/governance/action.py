"""An action that needs approval, and the words in which the operator is shown it."""

import json
import unicodedata
from hashlib import sha256
from typing import Any

from msgspec import Struct

from agentbox.api.governance import Approval, Priority
from agentbox.errors import TooLarge
from agentbox.nostr.jcs import canonical
from agentbox.times import utc

MAX_DETAILS_BYTES = 64 * 1024


class Action(Struct, frozen=True):
    tool: str
    """What a standing rule would cover."""
    title: str
    details: Any
    """All that decides what happens. An approval is bound to it."""
    priority: Priority = "medium"
    summary: str = ""
    """The box's own account of the details, shown in their place. The asker does not get it."""
    shown_title: str = ""
    """The title with names for keys. Names can change, so an approval is not bound to it."""

    def digest(self, agent: str) -> str:
        exact = canonical([agent, self.tool, self.title, self.details])
        if len(exact) > MAX_DETAILS_BYTES:
            raise TooLarge(
                f"Nobody can review an action of over {MAX_DETAILS_BYTES} bytes. Split it up."
            )
        return sha256(exact).hexdigest()


def describe(approval: Approval) -> str:
    """The whole action. The agent's own words are quoted, so they cannot pass for ours."""
    ended = "\nThe turn that asked has ended, so a yes runs nothing now." * approval.is_stranded
    if approval.summary:
        return (
            f"Your approval is needed ({approval.code}). {approval.summary}\n\n"
            f"With no answer by {utc(approval.expires_at)}, the request lapses.{ended}"
        )
    return (
        f"{approval.agent} asks for approval ({approval.code}): {quoted(approval.title)}\n"
        f"Tool: {quoted(approval.tool)}\n"
        f"{quoted(approval.details)}\n"
        f"With no answer by {utc(approval.expires_at)}, it is refused.{ended}"
    )


def quoted(value: Any) -> str:
    """JSON in which no character hides, breaks a line or turns the text around."""
    lines = json.dumps(value, indent=2, ensure_ascii=False).split("\n")
    return "\n".join(map(visible, lines))


def visible(line: str) -> str:
    """With each such character as its JSON escape."""
    hidden = ("Cc", "Cf", "Zl", "Zp")
    return "".join(json.dumps(c)[1:-1] if unicodedata.category(c) in hidden else c for c in line)
