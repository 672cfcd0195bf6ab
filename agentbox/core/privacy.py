"""The privacy filter: it masks secrets in what the box records, and stops agents sending them.

It guards against accidents. An agent that means to leak a secret can encode it first.
"""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentbox.core.secret_search import searcher
from agentbox.errors import Unprocessable

MASK = "[SECRET]"
SHORTEST_KNOWN_SECRET = 12
_CLOCK_TICK_NS = 2 * 10**9
"""No file system dates a change more coarsely."""
_LONG_BYTES = 8192
"""From this length, a quick search comes first."""


class Rule(NamedTuple):
    name: str
    hints: tuple[str, ...]
    """One of these is in the lower-cased text wherever the pattern can match.

    In `CERTAIN`, 16 letters, digits, `_` or `-` follow any that is shorter than `RARE_HINT`.
    """
    pattern: str
    """Its last group, or else all of it, is the secret. It must take linear time."""


# In JSON and in reprs, a line starts after the letter of its escape.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_TOKEN_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
_HAS_DIGIT = r"(?=[A-Za-z_-]{0,64}\d)"

# Shapes that only secrets have. These refuse a write.
CERTAIN = (
    Rule("a Nostr secret key", ("nsec1",), r"(?i)nsec1[02-9ac-hj-np-z]{58}"),
    Rule("a wallet connection secret", ("secret=",), r"(?i)[?&]secret=([0-9a-f]{64})"),
    Rule("a wallet key", ("prv",), _START + r"[xyzt]prv[1-9A-HJ-NP-Za-km-z]{100,}"),
    Rule(
        "a private key",
        ("private key",),
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[\w+/=\s\\:,.]|-(?!-)){40,}+)",
    ),
    Rule(
        "an API key",
        ("sk-",),
        _TOKEN_START + rf"sk-{_HAS_DIGIT}(?=[\w-]{{0,64}}?[^\W_]{{16}})[\w-]{{32,}}",
    ),
    Rule("a Stripe key", ("k_live_",), _START + r"[sr]k_live_[A-Za-z0-9]{20,}"),
    Rule(
        "a GitHub token",
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
        _START + rf"(?:gh[pousr]_|github_pat_){_HAS_DIGIT}\w{{36,}}",
    ),
    Rule("a GitLab token", ("glpat-",), rf"glpat-{_HAS_DIGIT}[\w-]{{20,}}"),
    Rule("a Slack token", ("xox",), r"xox[abeprs]-\d[A-Za-z0-9-]{20,}"),
    Rule("a Google API key", ("aiza",), _TOKEN_START + r"AIza[\w-]{35}(?![\w-])"),
    Rule("a registry token", ("hf_", "npm_"), _START + r"(?:hf|npm)_[A-Za-z0-9]{34,}"),
    Rule("a PyPI token", ("pypi-age",), r"pypi-AgE[\w-]{50,}"),
    Rule(
        "an AWS key",
        ("akia", "asia"),
        _START + r"A[KS]IA[A-Z2-7]{16}(?<!EXAMPLE)(?![A-Za-z0-9])",
    ),
    Rule("an age key", ("age-secret-key-1",), r"AGE-SECRET-KEY-1[0-9A-Z]{58}"),
    Rule("an agent's token", ("abx_",), _TOKEN_START + r"abx_[\w-]{43}(?![\w-])"),
)

# Shapes that examples and ordinary code share with secrets. These are only masked.
LIKELY = (
    Rule("part of a Nostr secret key", ("nsec1",), r"(?i)nsec1[02-9ac-hj-np-z]{16,58}"),
    Rule("a web token", ("eyj",), _TOKEN_START + r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}"),
    Rule("a credential", ("bearer ", "basic "), r"(?:(?i:bearer)|: Basic) ([\w.~+/=-]{20,})"),
    Rule("a password in a URL", ("://",), r"://[^\s:/@]{0,128}:([^\s/@]{1,256})@"),
    Rule(
        "a named secret",
        ("passw", "secret", "token", "key"),
        r"""(?i)(?:password|passwd|secret|token|(?:api|access|private|secret)[_-]?key)"""
        r"""\\?["']?[ \t]{0,4}[:=][ \t]{0,4}\\?(?:["']([^\s"'\\]{6,})|"""
        rf"""(?!\w{{1,64}}+[.(\[])({_HAS_DIGIT}[\w+/=-]{{8,}}))""",
    ),
)


class PrivacyFilter:
    def __init__(self, *, refuse_writes: bool = True) -> None:
        """What it was told to `remember` is refused whatever `refuse_writes` says."""
        self._rules = CERTAIN if refuse_writes else ()
        self._remembered: frozenset[str] = frozenset()
        self._folder: Path | None = None
        self._stored: tuple[int | None, frozenset[str]] = None, frozenset()
        """The folder's date when it was last read, and what it held."""

    def remember(self, secret: str) -> None:
        """Also catch this exact text. A key in hex looks like any hash, so no rule finds it."""
        if len(secret) >= SHORTEST_KNOWN_SECRET:
            self._remembered |= {secret.lower()}

    def watch(self, folder: Path) -> None:
        """Also catch each secret in this folder, from the moment that any process stores it."""
        self._folder = folder

    def known(self) -> frozenset[str]:
        """The exact texts that are now caught, in lower case."""
        stored = self._read_folder()
        return self._remembered | stored if stored else self._remembered

    def mask(self, text: str) -> str:
        """For logs, traces and lessons. Mask before cutting text short, or half a key remains."""
        parts = []
        done = 0
        for start, end, _ in sorted(self._find(text, CERTAIN + LIKELY)):
            if start >= done:
                parts += [text[done:start], MASK]
            done = max(done, end)
        return "".join(parts) + text[done:]

    def check(self, content: str | bytes, what: str, *, known_only: bool = False) -> None:
        """Refuse an agent's write or outgoing message that holds a secret. `what` names it."""
        if name := self.find(content, known_only=known_only):
            raise Unprocessable(
                f"The privacy filter refused {what}, because it holds {name}. "
                "Leave the secret out, and try again."
            )

    def find(self, content: str | bytes, *, known_only: bool = False) -> str | None:
        """What kind of secret the content holds, if any."""
        if isinstance(content, bytes) and len(content) >= _LONG_BYTES and self.clears(content):
            return None
        text = content if isinstance(content, str) else content.decode(errors="replace")
        for _, _, name in self._find(text, () if known_only else self._rules):
            return name
        # Without its NULs, a secret in UTF-16 reads as any other.
        return self.find(text.replace("\0", ""), known_only=True) if "\0" in text else None

    def clears(self, content: bytes) -> bool:
        """If so, `find` finds nothing. This is quick, and other threads run meanwhile."""
        hints = tuple(hint for rule in self._rules for hint in rule.hints)
        return searcher(hints, self.known())(content) is None

    def _read_folder(self) -> frozenset[str]:
        if self._folder is None:
            return frozenset()
        try:
            changed = self._folder.stat().st_mtime_ns
        except FileNotFoundError:
            return frozenset()
        read_at, stored = self._stored
        if changed != read_at:
            # A second change within one tick of the clock would leave the date as it is.
            is_settled = time.time_ns() - changed > _CLOCK_TICK_NS
            values = []
            for path in self._folder.glob("[A-Z_]*"):
                with suppress(FileNotFoundError, IsADirectoryError, PermissionError):
                    values.append(path.read_text("utf-8", "replace").strip().lower())
            stored = frozenset(one for one in values if len(one) >= SHORTEST_KNOWN_SECRET)
            self._stored = changed if is_settled else None, stored
        return stored

    def _find(self, text: str, rules: tuple[Rule, ...]) -> Iterator[tuple[int, int, str]]:
        lower = text.lower()
        for secret in self.known():
            if secret in lower:
                for found in re.finditer(re.escape(secret), text, re.IGNORECASE):
                    yield *found.span(), "one of this box's secrets"
        for name, hints, pattern in rules:
            for hint in hints:
                if hint in lower:
                    for found in re.finditer(pattern, text):
                        yield *found.span(found.lastindex or 0), name
                    break
