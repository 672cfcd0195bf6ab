"""How many links an agent follows unasked.

A link that a page gave holds none of the operator's data, but the choice among links can: a page
with a link for each letter lets a model spell. Each choice tells a few bits, so they are counted.
"""

import re
import time
from collections import Counter
from dataclasses import dataclass, field

from agentbox.config.places import Place

MAX_LINKS_TO_A_SITE = 5
MAX_LINKS_IN_ALL = 15
RENEWAL_SECONDS = 3600

_SITE = re.compile(r"[^.]+\.((ac|co|com|edu|gov|net|org)\.\w\w|[^.]+)$")


def site_of(place: Place) -> str:
    """Names below a domain cost their owner nothing, and nor do IPv6 addresses."""
    found = None if place.addresses else _SITE.search(place.host)
    return found[0] if found else "an address"


@dataclass
class Allowance:
    read_in_turn: set[str] = field(default_factory=set)
    """The operator's URLs, each of which is free once in a turn."""
    _followed: Counter[str] = field(default_factory=Counter)
    _since: float = 0

    def renew(self) -> None:
        self._followed.clear()
        self._since = time.time()

    def take(self, site: str) -> bool:
        if time.time() - self._since >= RENEWAL_SECONDS:
            self.renew()
        if self._followed[site] >= MAX_LINKS_TO_A_SITE:
            return False
        if self._followed.total() >= MAX_LINKS_IN_ALL:
            return False
        self._followed[site] += 1
        return True
