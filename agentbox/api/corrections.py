"""Reading and correcting one thing that an agent remembers."""

from typing import Annotated, Any

from msgspec import Meta

from agentbox.api.memory import AgentName, Namespace, Remembered
from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

ListedKey = Annotated[
    str, Meta(min_length=1, max_length=5000, description="A memory's key, or a note's path.")
]
ItsNamespace = Annotated[Namespace, Meta(description="A memory's, if not default.")]


class ReadRemembered(Operation[Remembered]):
    """A memory or a note in full, by the key that a list gives."""

    route = Route("GET", "/v1/remembered/whole", Right.OPERATE)
    key: ListedKey
    agent: AgentName | None = None
    namespace: ItsNamespace | None = None


class CorrectRemembered(Operation[Remembered]):
    """Replace a memory's value or a note's text."""

    route = Route("PUT", "/v1/remembered", Right.OPERATE)
    key: ListedKey
    value: Any
    agent: AgentName | None = None
    namespace: ItsNamespace | None = None
