"""The Agent Control Surface Protocol: kinds 31400 to 31405, with no I/O."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from agentbox.api.governance import Panel, Priority
from agentbox.core.nesting import check_nesting
from agentbox.errors import Invalid
from agentbox.identity.did import did
from agentbox.nostr import kinds
from agentbox.nostr.event import Event, Rumor

KINDS = DEFINITION, STATE, REQUEST, RESPONSE, UPDATE, RETIRED = kinds.ACSP


class Field(Struct):
    name: str
    field_type: Literal["string", "int", "float", "bool", "json", "enum", "timestamp"]
    label: str


class Button(Struct):
    id: str
    label: str
    style: Literal["primary", "secondary", "destructive"]


class Definition(Struct):
    title: str
    description: str
    schema: Literal["action-inbox", "dashboard", "config-form", "status-board", "chat-bridge"]
    layout: Literal["inbox-table", "kanban", "card-grid", "split-detail"]
    fields: list[Field]
    actions: list[Button]
    capabilities: tuple[Literal["bulk-action", "filter", "search", "sort", "export"], ...] = ()
    version: str = "1.0.0"
    refresh_secs: int = 30


class Request(Struct, omit_defaults=True):
    fields: Any
    reasoning: str | None = None
    context_url: str | None = None
    risk_tier: Priority | None = None
    confidence: Annotated[float, Meta(ge=0, le=1)] | None = None


class Response(Struct):
    """The forum says `action` and the original agentbox `outcome`: write both, read either."""

    action: str | None = None
    outcome: str | None = None
    reasoning: str | None = None

    def __post_init__(self) -> None:
        if not (self.action or self.outcome):
            raise ValueError("a response needs an `action`")

    @property
    def verdict(self) -> bool | None:
        """Yes only if all that it says is yes; `None` if it neither approves nor rejects."""
        words = {word for word in (self.action, self.outcome) if word}
        if words <= {"approve", "approved", "allow"}:
            return True
        return False if words & {"reject", "rejected", "deny", "denied"} else None


_SHAPES: dict[int, Any] = {
    DEFINITION: Definition,
    STATE: dict[str, Any],
    REQUEST: Request,
    RESPONSE: Response,
    UPDATE: dict[str, Any],
}


def content(event: Rumor) -> Any:
    """An event's content in its kind's shape, or `Invalid` with what is wrong."""
    if event.kind not in KINDS:
        raise Invalid(f"kind {event.kind} is not ACSP, which has the kinds 31400 to 31405")
    if not event.value("d"):
        raise Invalid("an ACSP event needs a d tag that names its panel or case")
    if event.kind == RESPONSE and not event.value("e"):
        raise Invalid("a kind 31403 needs an e tag with the id of what it answers")
    if event.kind == REQUEST and event.value("priority") not in (None, *get_args(Priority)):
        raise Invalid(f"a request's priority is one of {', '.join(get_args(Priority))}")
    if event.kind == RETIRED:
        if event.content:
            raise Invalid("a kind 31405 has no content")
        return None
    try:
        check_nesting(msgspec.json.decode(event.content), "it")
        return msgspec.json.decode(event.content, type=_SHAPES[event.kind])
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the content of this kind {event.kind} is malformed: {error}") from None


def panels(events: Iterable[Event]) -> list[Panel]:
    """Fold events into the panels that are not retired."""
    found = []
    for (author, name), of_kind in sorted(_newest(events).items()):
        if DEFINITION in of_kind and not _follows(of_kind, RETIRED, DEFINITION):
            state = content(of_kind[STATE]) if STATE in of_kind else {}
            definition = msgspec.to_builtins(content(of_kind[DEFINITION]))
            state |= unapplied_update(of_kind.values())
            found.append(Panel(name, did(author), definition, state))
    return found


def unapplied_update(events: Iterable[Event]) -> dict[str, Any]:
    """Among one panel's events, the update that came after its last whole state."""
    of_kind = next(iter(_newest(events).values()), {})
    return content(of_kind[UPDATE]) if _follows(of_kind, UPDATE, STATE) else {}


def _newest(events: Iterable[Event]) -> dict[tuple[str, str], dict[int, Event]]:
    """By author and panel, then by kind. Malformed events count for nothing."""
    newest: defaultdict[tuple[str, str], dict[int, Event]] = defaultdict(dict)
    for event in sorted(events, key=lambda event: (-event.created_at, event.id)):
        with suppress(Invalid):
            content(event)
            newest[event.pubkey, event.value("d") or ""].setdefault(event.kind, event)
    return newest


def _follows(of_kind: dict[int, Event], later: int, earlier: int) -> bool:
    since = of_kind[earlier].created_at if earlier in of_kind else 0
    return later in of_kind and of_kind[later].created_at >= since
