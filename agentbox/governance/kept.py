"""What the approval gate and notices keep."""

from agentbox.core.core import Core
from agentbox.core.kept import Kept, Pruning, working_days


def kept(core: Core) -> list[Kept]:
    return [
        Kept(
            name="approvals",
            worth="working",
            holds="Requests for approval",
            tables=("approvals",),
            free=_free_approvals,
            days=working_days(core),
        ),
        Kept(
            name="notices",
            worth="working",
            holds="What the box told you",
            tables=("notices", "budget_notices"),
            free=_free_notices,
            days=working_days(core),
        ),
    ]


async def _free_approvals(pruning: Pruning) -> None:
    """The activity log still says who decided what."""
    await pruning.rows("approvals", "status != 'pending' AND expires_at < :before")


async def _free_notices(pruning: Pruning) -> None:
    """The newest stays, or its number would be given again."""
    await pruning.rows("notices", "sent AND at < :before AND id < (SELECT max(id) FROM notices)")
