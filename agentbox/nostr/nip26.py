"""NIP-26: one key lets another speak for it, for some kinds and for some time."""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Self

from msgspec import Struct

from agentbox.errors import Invalid
from agentbox.nostr.keys import Signer, verify_signature

_CLAUSE = re.compile(r"(kind=|created_at>|created_at<)([0-9]{1,16})")


class Conditions(Struct, frozen=True):
    """Any listed kind passes, or every kind if none is listed. Both bounds are strict."""

    kinds: frozenset[int]
    after: int | None
    before: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        found: dict[str, list[int]] = {"kind=": [], "created_at>": [], "created_at<": []}
        for clause in text.split("&"):
            if not (match := _CLAUSE.fullmatch(clause)):
                raise Invalid(
                    f"the condition {clause!r:.60} is none of kind=N, created_at>T, created_at<T"
                )
            found[match[1]].append(int(match[2]))
        kinds, after, before = found.values()
        return cls(frozenset(kinds), max(after, default=None), min(before, default=None))

    def check(self, kind: int, at: int) -> None:
        if self.kinds and kind not in self.kinds:
            raise Invalid(f"the delegation does not cover kind {kind}")
        if self.after is not None and at <= self.after:
            raise Invalid("the delegation has not begun")
        if self.before is not None and at >= self.before:
            raise Invalid("the delegation has expired")


class Delegation(Struct, frozen=True):
    delegator: str
    conditions: str
    sig: str

    @classmethod
    def issue(
        cls, key: Signer, delegatee: str, kinds: Iterable[int], after: int, before: int
    ) -> Self:
        clauses = [*(f"kind={k}" for k in kinds), f"created_at>{after}", f"created_at<{before}"]
        conditions = "&".join(clauses)
        return cls(key.pubkey, conditions, key.sign(token_digest(delegatee, conditions)))

    @classmethod
    def from_tags(cls, tags: list[list[str]]) -> Self | None:
        for tag in tags:
            if tag[:1] == ["delegation"]:
                if len(tag) != 4:
                    raise Invalid("a delegation tag holds a delegator, conditions and a signature")
                return cls(*tag[1:])
        return None

    def tag(self) -> list[str]:
        return ["delegation", self.delegator, self.conditions, self.sig]

    def verify(self, delegatee: str) -> Conditions:
        """The conditions under which the delegator really let this key speak."""
        conditions = Conditions.parse(self.conditions)
        if not verify_signature(token_digest(delegatee, self.conditions), self.delegator, self.sig):
            raise Invalid("the delegation is not signed by its delegator for this key")
        return conditions


def token_digest(delegatee: str, conditions: str) -> bytes:
    return sha256(f"nostr:delegation:{delegatee}:{conditions}".encode()).digest()
