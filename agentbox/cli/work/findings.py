"""How a task's latest attempt went, in the words of its records."""

from agentbox.api.work import TaskDetail


def findings(task: TaskDetail) -> str:
    """What its checks found, or the worker's last words if none has run."""
    lines: dict[str, str] = {}
    for step in (step for step in task.steps if not step.ignored):
        if step.kind == "assignment":
            lines = {}
        elif step.kind == "result":
            lines = {"result": step.text}
        elif step.kind == "verification":
            lines.pop("result", None)
            # A check that was run again has a log of the same name.
            lines[step.signer + "".join(log.name for log in step.artifacts)] = step.text
    return "\n".join(lines.values())
