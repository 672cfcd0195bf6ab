"""What the agents' models have used, and what it cost."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right


class UsageRow(Struct):
    agent: str
    day: Annotated[str, Meta(description="In UTC.")]
    model: str
    turn: Annotated[str | None, Meta(description="The run's id, in a list by turn.")]
    input_tokens: int
    cached_tokens: Annotated[int, Meta(description="The part of the input read from a cache.")]
    output_tokens: int
    cost_usd: Annotated[float | None, Meta(description="Null where no price is known.")]


class ListUsage(Operation[list[UsageRow]]):
    """Tokens and cost by agent, day and model, oldest first."""

    route = Route("GET", "/v1/usage", Right.COMMAND)
    agent: Annotated[str | None, Meta(description="Only this agent's.")] = None
    days: Annotated[int, Meta(ge=1, le=3660, description="How many days, with today.")] = 30
    by_turn: Annotated[bool, Meta(description="Give each turn its own rows.")] = False
