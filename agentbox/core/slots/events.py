from typing import Any, Protocol

from agentbox.api.slots import Dispatched


class Events(Protocol):
    """Events join the activity log, where subscribers follow them."""

    async def dispatch(
        self,
        caller: str,
        kind: str,
        payload: dict[str, Any],
        session_id: str | None = None,
        execution_id: str | None = None,
    ) -> Dispatched | None:
        """Return once the event is synced, or with `None` if the slot is off."""
