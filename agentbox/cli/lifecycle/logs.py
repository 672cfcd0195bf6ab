"""The box's log: lines for a person at a terminal, and JSON Lines for anything else."""

import logging
import sys

import msgspec

from agentbox.cli.shared.terminal import plain
from agentbox.core.privacy import PrivacyFilter
from agentbox.errors import Damaged
from agentbox.storage.connection import damaged, is_damage
from agentbox.times import timestamp


class Formatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self.privacy = PrivacyFilter()
        """Replaced by the box's own filter, which also knows its keys and secrets."""
        self._for_a_person = sys.stderr.isatty()

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self.privacy.mask(super().format(record)).encode(errors="replace").decode(),
        }
        as_text = "{time} {level} {message}".format_map(fields)
        return plain(as_text if self._for_a_person else msgspec.json.encode(fields).decode())


def start_logging() -> Formatter:
    formatter = Formatter()
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    handler.addFilter(_name_damage)
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("agentbox").setLevel(logging.INFO)
    return formatter


def _name_damage(record: logging.LogRecord) -> bool:
    """Any query may meet a damaged page. The operator then needs the cure, and no traceback."""
    error = record.exc_info[1] if record.exc_info else None
    cause = damaged(error) if is_damage(error) else error
    if isinstance(cause, Damaged):
        record.msg = f"{record.getMessage()}: {cause}"
        record.args = record.exc_info = None
    return True
