"""Where the payment of an accepted task's reward stands."""

from apsw import Connection

from agentbox.payments.buying import store
from agentbox.work.model.state import TaskState


def _payment(db: Connection, state: TaskState) -> store.Payment | None:
    if state.final is None or not state.task.body.reward_sats:
        return None
    return store.latest(db, state.task.signer, state.final.id)


def awaited_approval(db: Connection, state: TaskState) -> str | None:
    """The code of the request, for a reward that is over the approval threshold."""
    payment = _payment(db, state)
    return payment.approval if payment and payment.outcome == "pending-approval" else None


def is_denied(db: Connection, state: TaskState) -> bool:
    """Whether the operator said no. They are not asked again."""
    payment = _payment(db, state)
    return bool(payment and payment.reason == "approval-rejected")
