"""The `task` commands with which a participant acts on a task."""

from pathlib import Path
from typing import Annotated

import typer

from agentbox.api import work as api
from agentbox.api import work_records as wire
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.terminal import seconds_if_given, text_or_input
from agentbox.cli.work.project import Actor, Files, TaskId, client
from agentbox.errors import Invalid

acts = Group(connect=client)

TASK = Parameter("task_id:id", metavar="TASK", help="Its id, or the first digits.")
REASON = Parameter("--reason", help="Kept with the decision.")
WORKER = Parameter("worker", help="Leave it out to take the task.")
ESTIMATE = Parameter("--estimate:estimate_seconds", parse=seconds_if_given, help="Such as 20m.")
CONFIDENCE = Parameter("--confidence", min=0, max=1)


def task_line(task: api.TaskDetail) -> str:
    waiting = f"\nWaiting for {'; '.join(task.waiting_for)}." if task.waiting_for else ""
    stalled = f"\n{task.stalled} Next: {task.next[0].command}" if task.stalled and task.next else ""
    return f"{task.id[:12]}  {task.standing}  {task.title}{waiting}{stalled}"


@acts.calls("close", api.DecideTask, TASK, REASON, as_agent=True, ruling="close")
def close(task: api.TaskDetail) -> str:
    """End a task without evidence. It earns no stamp and no payment."""
    return task_line(task)


@acts.calls("cancel", api.DecideTask, TASK, REASON, as_agent=True, ruling="cancel")
def cancel(task: api.TaskDetail) -> str:
    """Call a task off, and stop the agent that works on it."""
    return task_line(task)


@acts.calls("accept", api.DecideTask, TASK, REASON, as_agent=True, ruling="accept")
def accept(task: api.TaskDetail) -> str:
    """Accept a result that no check decides. This pays the reward."""
    return task_line(task)


@acts.calls("rework", api.DecideTask, TASK, REASON, as_agent=True, ruling="rework")
def rework(task: api.TaskDetail) -> str:
    """Send a result back, or relieve a worker. A task with no attempts left is posted again."""
    return task_line(task)


acts.calls("assign", api.AssignTask, TASK, WORKER, as_agent=True, says=task_line)
acts.calls(
    "bid", api.PlaceBid, TASK, "approach", ESTIMATE, CONFIDENCE, as_agent=True, says=task_line
)


@acts.calls("note", api.AddNote, TASK, Parameter("text", parse=text_or_input), as_agent=True)
def note(task: api.TaskDetail) -> str:
    """Add a note to a task."""
    return task_line(task)


@acts.reports("submit")
def submit(
    task_id: TaskId,
    text: Annotated[str, typer.Argument()] = "",
    patch: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="From `git diff --binary`.")
    ] = None,
    file: Files = None,
    outcome: Annotated[wire.Outcome, typer.Option(case_sensitive=False)] = "completed",
    invoice: Annotated[str | None, typer.Option(help="A Lightning invoice for the reward.")] = None,
    actor: Actor = None,
) -> Report:
    """Hand in the result of a task that you hold."""
    from agentbox.cli.work.files import upload_file

    box = client(actor)
    artifacts = [upload_file(box, path) for path in file or ()]
    if patch:
        artifacts.append(upload_file(box, patch, "patch"))
    task = box(api.SubmitResult(task_id, outcome, text_or_input(text), tuple(artifacts), invoice))
    return Report(task, task_line(task))


@acts.reports("link")
def link(
    task_id: TaskId,
    blocked_by: Annotated[str | None, typer.Option(metavar="TASK")] = None,
    parent: Annotated[str | None, typer.Option(metavar="TASK")] = None,
    discovered_from: Annotated[str | None, typer.Option(metavar="TASK")] = None,
    actor: Actor = None,
) -> Report:
    """Relate a task to another."""
    others: dict[wire.Relation, str | None] = {
        "blocks": blocked_by,
        "parent": parent,
        "discovered-from": discovered_from,
    }
    links = [api.LinkTask(task_id, other, relation) for relation, other in others.items() if other]
    if len(links) != 1:
        raise Invalid("Give one of --blocked-by, --parent and --discovered-from.")
    task = client(actor)(links[0])
    return Report(task, task_line(task))
