"""What stops agents from answering one another for ever."""

import logging
import time
from math import inf

from agentbox.core.core import Core
from agentbox.core.rate import Bucket
from agentbox.errors import RateLimited
from agentbox.governance.alerts import Alerts
from agentbox.mesh.protocol.message import Mail
from agentbox.nostr.nip19 import npub

MAX_HOPS = 8
TURNS_AT_ONCE, TURNS_PER_SECOND = 60, 1 / 30
MESSAGES_AT_ONCE, MESSAGES_PER_SECOND = 1000, 1
TELL_AGAIN_SECONDS = 3600

log = logging.getLogger(__name__)


class LoopGuard:
    """Other agents count their hops. A stock bot does not, and runs into the rate instead."""

    def __init__(self, core: Core, alerts: Alerts) -> None:
        self._core, self._alerts = core, alerts
        self._buckets: dict[tuple[str, str, bool], Bucket] = {}
        self._told_at: dict[tuple[str, str], float] = {}

    def check(self, mail: Mail, *, wakes_runtime: bool) -> None:
        pair = mail.recipient, mail.sender
        size = (
            (TURNS_AT_ONCE, TURNS_PER_SECOND)
            if wakes_runtime
            else (MESSAGES_AT_ONCE, MESSAGES_PER_SECOND)
        )
        if mail.hops >= MAX_HOPS:
            cause = f"agents have answered one another {MAX_HOPS} times in a row"
        elif not self._buckets.setdefault((*pair, wakes_runtime), Bucket(*size)).take():
            cause = "it is getting messages faster than a person writes them"
        else:
            return
        if time.monotonic() - self._told_at.get(pair, -inf) > TELL_AGAIN_SECONDS:
            self._told_at[pair] = time.monotonic()
            text = f"The agent is refusing messages from {npub(mail.sender)} for now: {cause}."
            log.warning(text)
            reason = "a limit was reached"
            self._core.db.write(
                lambda tx: self._alerts.tell(tx, mail.recipient, text, reason=reason)
            )
        raise RateLimited(f"the agent takes no more from this key for now: {cause}")
