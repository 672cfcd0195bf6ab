"""API keys and the like. They go into the box, and no operation gives one back."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

MAX_SECRET_CHARACTERS = 1 << 20

SecretValue = Annotated[str, Meta(max_length=MAX_SECRET_CHARACTERS)]


class SecretName(Struct):
    name: str


class SetSecret(Operation[SecretName]):
    """Keep a secret under a name. An agent gets it only if its settings name it."""

    route = Route("PUT", "/v1/secrets", Right.OPERATE, signed_only=True)
    # Not in the path, where a key that is typed in its place would reach a proxy's log.
    name: str
    value: SecretValue


class ListSecrets(Operation[list[str]]):
    """The secrets' names."""

    route = Route("GET", "/v1/secrets", Right.OPERATE)


class RemoveSecret(Operation[SecretName]):
    """Delete a secret."""

    route = Route("DELETE", "/v1/secrets", Right.OPERATE, signed_only=True)
    name: str
