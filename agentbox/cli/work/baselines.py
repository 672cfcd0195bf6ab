"""How a task's checks go with no patch, in words."""

from collections.abc import Iterator

from agentbox.api.work import TaskDetail
from agentbox.api.work_checks import Baseline, GetBaselines
from agentbox.cli.shared.terminal import paragraphs, warn
from agentbox.client import Client


def on_posting(box: Client, task: TaskDetail) -> Iterator[str]:
    """What the requester should know while the task can still be cancelled cheaply."""
    if not task.task.policy.checks or task.blocked_by:
        return
    more = f"See `agentbox task baseline {task.id[:12]}`."
    baselines = box(GetBaselines(task.id, wait_seconds=2))
    if any(found.status == "running" for found in baselines):
        warn(f"Posted {task.id[:12]}. Waiting up to 15 s to see whether its tests can run.")
        baselines = box(GetBaselines(task.id, wait_seconds=15))
    for found in baselines:
        if found.status in ("running", "waiting", "cannot-run"):
            yield f"{_summary(found)} {more}"
        elif found.status == "passes" and not found.has_report:
            yield f"{_summary(found)} It can show no fix, so you will decide on the result."


def in_full(baselines: list[Baseline]) -> str:
    parts = []
    for found in baselines:
        names = [f"  {name}" for name in found.failing]
        if left_out := found.failed - len(names):
            names.append(f"  and {left_out} more; raise --limit to see them")
        parts.append("\n".join([_summary(found), *names]))
        parts.append("" if found.status == "passes" else found.output.strip())
    return paragraphs(*parts) or "This box verifies none of its checks."


def _summary(found: Baseline) -> str:
    if found.status == "running":
        return f"{found.check} is still running on these files, with no patch."
    if found.status == "waiting":
        return f"{found.check} has to wait. {found.cause}"
    if found.status == "cannot-run":
        return f"{found.check} cannot run on these files. {found.cause}"
    if found.has_report:
        return f"{found.check} with no patch: {found.passed} passed, {found.failed} failed."
    return f"{found.check} {found.status} with no patch, and gives no report of its tests."
