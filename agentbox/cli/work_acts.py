"""The `task` commands with which a participant makes a move."""

from pathlib import Path
from typing import Annotated

import typer

from agentbox.api import work as api
from agentbox.api import work_records as said
from agentbox.cli.terminal import AsJson, text_or_input
from agentbox.cli.work_project import Actor, Files, TaskId, client, report_change
from agentbox.errors import Invalid
from agentbox.times import seconds

acts = typer.Typer()

Reason = Annotated[str, typer.Option(help="Kept with the decision.")]


@acts.command()
def close(
    task_id: TaskId, reason: Reason = "", actor: Actor = None, as_json: AsJson = False
) -> None:
    """End a task without evidence. It earns no stamp and no payment."""
    report_change(client(actor)(api.DecideTask(task_id, "close", reason)), as_json)


@acts.command()
def cancel(
    task_id: TaskId, reason: Reason = "", actor: Actor = None, as_json: AsJson = False
) -> None:
    """Call a task off, and stop the agent that works on it."""
    report_change(client(actor)(api.DecideTask(task_id, "cancel", reason)), as_json)


@acts.command()
def accept(
    task_id: TaskId, reason: Reason = "", actor: Actor = None, as_json: AsJson = False
) -> None:
    """Accept a result that no check decides. This pays the reward."""
    report_change(client(actor)(api.DecideTask(task_id, "accept", reason)), as_json)


@acts.command()
def rework(
    task_id: TaskId, reason: Reason = "", actor: Actor = None, as_json: AsJson = False
) -> None:
    """Send a result back, or relieve a worker that has given none."""
    report_change(client(actor)(api.DecideTask(task_id, "rework", reason)), as_json)


@acts.command()
def assign(
    task_id: TaskId,
    worker: Annotated[str | None, typer.Argument(help="Leave it out to take the task.")] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Give a task to a worker without waiting for bids."""
    report_change(client(actor)(api.AssignTask(task_id, worker)), as_json)


@acts.command()
def bid(
    task_id: TaskId,
    approach: Annotated[str, typer.Argument()] = "",
    estimate: Annotated[str | None, typer.Option(help="Such as 20m.")] = None,
    confidence: Annotated[float | None, typer.Option(min=0, max=1)] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Bid for a task."""
    order = api.PlaceBid(task_id, approach, seconds(estimate) if estimate else None, confidence)
    report_change(client(actor)(order), as_json)


@acts.command()
def note(task_id: TaskId, text: str, actor: Actor = None, as_json: AsJson = False) -> None:
    """Add a note to a task."""
    report_change(client(actor)(api.AddNote(task_id, text_or_input(text))), as_json)


@acts.command()
def submit(
    task_id: TaskId,
    text: Annotated[str, typer.Argument()] = "",
    patch: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="From `git diff --binary`.")
    ] = None,
    file: Files = None,
    outcome: Annotated[said.Outcome, typer.Option(case_sensitive=False)] = "completed",
    invoice: Annotated[str | None, typer.Option(help="A Lightning invoice for the reward.")] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Hand in the result of a task that you hold."""
    from agentbox.cli.work_files import upload_file

    box = client(actor)
    artifacts = [upload_file(box, path) for path in file or ()]
    artifacts += [upload_file(box, patch, "patch")] if patch else []
    report_change(
        box(api.SubmitResult(task_id, outcome, text_or_input(text), tuple(artifacts), invoice)),
        as_json,
    )


@acts.command()
def link(
    task_id: TaskId,
    blocked_by: Annotated[str | None, typer.Option(metavar="TASK")] = None,
    parent: Annotated[str | None, typer.Option(metavar="TASK")] = None,
    discovered_from: Annotated[str | None, typer.Option(metavar="TASK")] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Relate a task to another."""
    given: dict[said.Relation, str | None] = {"blocks": blocked_by, "parent": parent}
    given["discovered-from"] = discovered_from
    orders = [api.LinkTask(task_id, other, relation) for relation, other in given.items() if other]
    if len(orders) != 1:
        raise Invalid("Give one of --blocked-by, --parent and --discovered-from.")
    report_change(client(actor)(orders[0]), as_json)
