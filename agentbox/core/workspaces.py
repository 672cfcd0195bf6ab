"""Side workspaces: an agent's turn can have a folder of its own, apart from the agent's usual one.

The turn's program and its tool calls all work there. The program's token is made for that
workspace, and opens no other.
"""

import re
from hashlib import sha256

SIDE_NAME = re.compile("[a-z0-9-]{1,64}")
SIDE_HOME = ".agentbox"
"""A program's `HOME` in a side workspace, so that its settings and logins stay out of the work."""
GUEST_SIDE = "guest-"


def guest_side(guest: str) -> str:
    """Where an agent works for a guest. Its usual files and variables hold the operator's data."""
    return GUEST_SIDE + sha256(guest.encode()).hexdigest()[:16]
