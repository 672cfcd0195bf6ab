"""What triggers keep. A run leaves only its answer, which is part of a conversation."""

from agentbox.core.kept import Kept, Pruning
from agentbox.jobs.job import DAY_SECONDS
from agentbox.triggers.store import REMEMBER_INPUTS_SECONDS


def kept() -> list[Kept]:
    inputs = Kept(
        name="trigger-inputs",
        worth="working",
        holds="Webhooks' calls, so that a repeat is known",
        tables=("trigger_inputs",),
        free=_free_inputs,
        days=REMEMBER_INPUTS_SECONDS // DAY_SECONDS,
        takes_an_age=False,
    )
    keys = Kept(
        name="request-keys",
        worth="working",
        holds="Requests' keys, so that a repeat is known",
        tables=("keyed_requests",),  # Those of tasks and messages too.
        free=lambda pruning: pruning.rows("keyed_requests", "at < :before"),
        days=30,
        takes_an_age=False,
    )
    return [inputs, keys]


async def _free_inputs(pruning: Pruning) -> None:
    await pruning.rows("trigger_inputs", "state IN ('done', 'failed') AND at < :before")
