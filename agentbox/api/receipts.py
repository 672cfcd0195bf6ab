"""Looking through all the receipts."""

from typing import Annotated

from msgspec import Meta

from agentbox.api.cells import Before, Counted, Words
from agentbox.api.operation import Operation, Route
from agentbox.api.payments import Outcome, Receipt
from agentbox.identity.rights import Right


class ReceiptPage(Counted):
    receipts: list[Receipt]


class SearchReceipts(Operation[ReceiptPage]):
    """The attempts to pay, newest first, and how many there are."""

    route = Route("GET", "/v1/pay/history", Right.COMMAND)
    query: Words = ""
    agent: Annotated[str | None, Meta(description="Only this agent's, or `operator`.")] = None
    key: Annotated[str | None, Meta(description="Only the attempts under this key.")] = None
    outcome: Outcome | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 50
    before: Before | None = None
