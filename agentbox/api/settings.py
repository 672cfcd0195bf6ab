"""Bringing a running box into line with its agentbox.toml."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right


class AppliedSettings(Struct):
    need_restart: Annotated[
        list[str], Meta(description="The changed settings that apply only at the next start.")
    ]


class ApplySettings(Operation[AppliedSettings]):
    """Read agentbox.toml again, and apply what can apply at once. A bad file changes nothing."""

    route = Route("POST", "/v1/settings/apply", Right.OPERATE)
