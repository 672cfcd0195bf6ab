"""The privacy filter for text that goes out in pieces, across which a secret may be split."""

import re
from bisect import bisect_left

from agentbox.core.privacy import PrivacyFilter

_NOT_IN_A_KEY = re.compile(r"[^A-Za-z0-9_?&=\0-]")
"""No shape of key that the filter refuses has such a character, apart from a PEM block."""
_PEM_START, _PEM_LOOKAHEAD = "-----BEGIN", 160


class StreamFilter:
    """It holds back only what could be the start of a secret, which is mostly the last word.

    Once it has found a secret, it lets nothing more through.
    """

    def __init__(self, privacy: PrivacyFilter) -> None:
        self._privacy = privacy
        self._known = sorted(privacy.known())
        self._longest = max(map(len, self._known), default=0)
        self._held: list[str] = []
        self._found_one = False

    def feed(self, piece: str) -> str:
        """The text that may go out now."""
        if self._found_one:
            return ""
        self._held.append(piece)
        last_break = _NOT_IN_A_KEY.search(piece[::-1])
        if last_break is None:
            return ""
        text = "".join(self._held)
        words = text[: len(text) - last_break.start()]
        if self._privacy.find(words):
            self._found_one = True
            return ""
        end = min(len(words), self._start_of_known(words), _start_of_pem(words))
        self._held = [text[end:]]
        return text[:end]

    def finish(self) -> str:
        """The rest, at the end of the text."""
        text = "".join(self._held)
        self._held = []
        return "" if self._found_one or self._privacy.find(text) else text

    def _start_of_known(self, text: str) -> int:
        """Where the longest ending begins that a known secret starts with."""
        for start in range(max(0, len(text) - self._longest), len(text)):
            ending = text[start:].lower()
            at = bisect_left(self._known, ending)
            if at < len(self._known) and self._known[at].startswith(ending):
                return start
        return len(text)


def _start_of_pem(text: str) -> int:
    start = text.find(_PEM_START, max(0, len(text) - _PEM_LOOKAHEAD))
    return len(text) if start < 0 else start
