"""When checked work waits for a person, though its task asks for no approval."""

from apsw import Connection

from agentbox.work.model.state import TaskState
from agentbox.work.signers import OwnKeys
from agentbox.work.trust import score


def why_a_person_decides(db: Connection, keys: OwnKeys, state: TaskState) -> str | None:
    """Patched code shares the tests' process, so a worker who means to can forge their report."""
    task = state.task.body
    if not (attempt := state.live) or not task.policy.checks:
        return None
    if state.is_unproven:
        return "Nothing got worse, but the checks do not show that the work is done."
    if not task.reward_sats or keys.holds(attempt.worker) or task.policy.pays_unseen:
        return None
    labels = score.labels_of(db, attempt.worker, task.domain, [keys.service("labeler")])
    # One that a task led to could have been earned by the same forgery.
    if any(label.task is None for label in labels):
        return None
    return "The reward goes to another box's worker, whom you have not labelled as trusted."
