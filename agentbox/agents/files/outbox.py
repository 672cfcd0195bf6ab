"""What a turn has gathered to send with its answer."""

import asyncio
from dataclasses import dataclass, field

from agentbox.api.files import MAX_FILES, File


@dataclass
class Outbox:
    sent: dict[str, File] = field(default_factory=dict)
    """By their paths in the workspace, so that a corrected file replaces its first version."""
    pictures: dict[bytes, str] = field(default_factory=dict)
    """The latest plots, each with the code that drew it."""
    forgotten: int = 0
    sending: asyncio.Lock = field(default_factory=asyncio.Lock)

    def add_picture(self, data: bytes, code: str = "") -> None:
        self.pictures[data] = code
        if len(self.pictures) > MAX_FILES:
            del self.pictures[next(iter(self.pictures))]
            self.forgotten += 1
