"""The kinds that several parts use, and what a kind and tags mean for keeping an event.

See NIP-01, 09, 40, 59 and 62. A kind that one module alone speaks is named in that module.
"""

from agentbox.nostr.event import Event

PROFILE, RELAY_LIST, INBOX_RELAYS = 0, 10002, 10050
SEAL, CHAT_MESSAGE, FILE_MESSAGE, GIFT_WRAP = 13, 14, 15, 1059
OLD_MESSAGE, REACTION = 4, 7
DELETION, VANISH, AUTHENTICATION = 5, 62, 22242
APP_DATA, SESSION_SUMMARY = 30078, 30840
ACSP = range(31400, 31406)
EPHEMERAL = range(20000, 30000)
ADDRESSABLE = range(30000, 40000)


def is_replaceable(kind: int) -> bool:
    return kind in (0, 3) or 10000 <= kind < 20000


def address(event: Event) -> str | None:
    """The `a` tag value shared by every version of an event, if it has versions."""
    if event.kind < 10000 and event.kind not in (0, 3):
        return None
    if event.kind in ADDRESSABLE:
        first = next((tag for tag in event.tags if tag[:1] == ["d"]), [])
        return f"{event.kind}:{event.pubkey}:{''.join(first[1:2])}"
    return f"{event.kind}:{event.pubkey}:" if is_replaceable(event.kind) else None


def expiry(event: Event) -> int | None:
    """A value that is not a time, such as the empty one on some mandates, means never."""
    for tag in event.tags:
        if len(tag) > 1 and tag[0] == "expiration":
            return int(tag[1]) if tag[1].isdecimal() and len(tag[1]) < 19 else None
    return None


def deleters(event: Event) -> list[str]:
    """The keys that may delete an event by id. A wrap's author is thrown away (NIP-59)."""
    if event.kind in (DELETION, VANISH):
        return []
    return [event.pubkey, *event.values("p")] if event.kind == GIFT_WRAP else [event.pubkey]
