"""Warning of a reward that the spend policy would refuse, before anyone works for it."""

from agentbox.api.payments import GetBudget
from agentbox.api.work import TaskDetail
from agentbox.client import Client


def on_posting(box: Client, task: TaskDetail) -> list[str]:
    if not (sats := task.task.reward_sats):
        return []
    budget = box(GetBudget())
    needed = {
        "enabled true": not budget.enabled,
        f"max_sats_per_call {sats}": sats > budget.max_sats_per_call,
        f"daily_budget_sats {sats}": sats > budget.daily_budget_sats,
    }
    cures = [
        f"`agentbox config set payments.consumer.{k}`" for k, is_due in needed.items() if is_due
    ]
    if not cures:
        return []
    return [f"The box may not pay this reward. Run {' and '.join(cures)}."]
