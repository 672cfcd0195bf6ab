"""Which messages are slash commands."""

import re
from typing import NamedTuple

URGENT = frozenset({"stop", "approve", "deny", "approvals", "rules", "revoke"})
"""These do not queue behind a turn, which may be waiting for them."""
NAMES = URGENT | {"help", "status", "note", "new", "retry"}

_COMMAND = re.compile(r"[\s\ufeff]*/([A-Za-z]+)(?:\s+|$)")


class Command(NamedTuple):
    name: str
    argument: str


def parse_command(text: str) -> Command | None:
    """A slash command that the box does not know is left for the agent's runtime."""
    found = _COMMAND.match(text)
    if found is None or found[1].lower() not in NAMES:
        return None
    return Command(found[1].lower(), text[found.end() :].strip().replace("\r\n", "\n"))
