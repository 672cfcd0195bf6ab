from typing import Annotated

from msgspec import Meta

from agentbox.config.section import Section


class DiskSettings(Section, frozen=True):
    """What the box removes by itself. `agentbox disk` shows what takes the space."""

    keep_days: Annotated[
        int,
        Meta(
            ge=0,
            le=36500,
            description="How long working state is kept, such as cells' traces, ended runs and "
            "settled approvals. 0 keeps it.",
        ),
    ] = 90
