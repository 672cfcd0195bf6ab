import re
from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.section import Section, base_url

FIRST_AGENT = "assistant"
AGENT_NAME = re.compile(r"[a-z][a-z0-9_-]{0,31}")
AGENT_NAME_RULE = "up to 32 lowercase letters, digits, - and _, starting with a letter"


class AgentSettings(Section, frozen=True):
    """One table for each agent. A new name gets its key, pod and mandates at the next start."""

    endpoint: Annotated[
        str | None,
        Meta(
            description="The base URL of an OpenAI-compatible API, whose model then answers.",
            examples=["http://127.0.0.1:11434/v1"],
        ),
    ] = None
    model: Annotated[
        str | None, Meta(description="The model's name at that endpoint.", examples=["llama3.2"])
    ] = None

    def __post_init__(self) -> None:
        if self.endpoint is not None:
            url = base_url("endpoint", self.endpoint).removesuffix("/chat/completions")
            force_setattr(self, "endpoint", url)
