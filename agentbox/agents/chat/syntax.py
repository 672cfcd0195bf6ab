"""Which messages are slash commands."""

import re
from typing import NamedTuple

from agentbox.mesh.protocol.invisible import visible_start

COMMANDS = {
    "note": "/note TEXT  keep a note in the pod",
    "remind": "/remind WHEN TEXT  such as: /remind tomorrow 9am call mum",
    "triggers": "/triggers  reminders and schedules, and how to change them",
    "status": "/status  how the box is",
    "usage": "/usage  tokens and cost of the last week",
    "tasks": "/tasks  the tasks that have not ended",
    "new": "/new  start a fresh conversation",
    "stop": "/stop  stop what I am doing, and what waits behind it",
    "retry": "/retry  try the last unanswered message again",
    "approvals": "/approvals  what waits for you",
    "approve": '/approve CODE  allow it once; add "always 1d" for a standing rule',
    "deny": "/deny CODE [REASON]  refuse it",
    "rules": "/rules  standing rules",
    "revoke": "/revoke [TOOL]  end my standing rules",
    "help": "/help  this list",
}
"""Each has its line of /help. A package's assembly gives its handler to `Commands.handlers`."""
URGENT = frozenset(COMMANDS) - {"note", "new", "retry", "help"}
"""These do not queue behind a turn, which may be waiting for them. No transcript has them."""

_COMMAND = re.compile(r"/([A-Za-z]+)(?:\s+|$)")


class Command(NamedTuple):
    name: str
    argument: str


def parse_command(text: str) -> Command | None:
    """A slash command that the box does not know is left for the agent's runtime."""
    found = _COMMAND.match(text, visible_start(text))
    if found is None or found[1].lower() not in COMMANDS:
        return None
    return Command(found[1].lower(), text[found.end() :].strip().replace("\r\n", "\n"))
