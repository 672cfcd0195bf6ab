"""What the box and its agents tell the operator unasked."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

MAX_NOTICE_CHARACTERS = 20_000


class Notice(Struct):
    id: int
    at: int
    agent: Annotated[str, Meta(description="The name of the agent in whose chat it appears.")]
    reason: Annotated[str, Meta(description="Its kind, which is all that `alert_url` is told.")]
    text: str
    sent: Annotated[bool, Meta(description="False while it waits to be merged with others.")]


class Notified(Struct):
    id: int
    sent: Annotated[bool, Meta(description="False if it waits to be merged with others.")]
    devices: Annotated[int, Meta(description="How many are paired.")]


class Notify(Operation[Notified]):
    """Tell the operator something now, on their phone."""

    route = Route("POST", "/v1/notices", Right.ACT)
    text: Annotated[str, Meta(max_length=MAX_NOTICE_CHARACTERS)]


class ListNotices(Operation[list[Notice]]):
    """What the operator was told, latest first."""

    route = Route("GET", "/v1/notices", Right.COMMAND)
    before: Annotated[int, Meta(ge=0, le=2**53, description="Start below this id.")] | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20
