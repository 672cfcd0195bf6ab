"""The `task` commands that find tasks, change one, and wait for one."""

import time
from math import inf
from pathlib import Path
from typing import Annotated

import typer

from agentbox.api import work_board as api
from agentbox.api import work_records as wire
from agentbox.api.work import GetTask, TaskDetail, TaskSummary
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.terminal import paragraphs, seconds_if_given, table, text_or_input
from agentbox.cli.work import baselines, rewards
from agentbox.cli.work.actions import task_line
from agentbox.cli.work.findings import findings
from agentbox.cli.work.project import Actor, Space, TaskId, client, space_here
from agentbox.errors import Invalid

board = Group(connect=client)

Several = list[str] | None
Limit = Annotated[int, typer.Option(min=1, max=9999, help="Show at most so many.")]
Before = Annotated[str | None, typer.Option(metavar="TASK", help="Go on after it.")]
Statuses = Annotated[Several, typer.Option(help="Such as open or accepted. Repeat it for several.")]
Silence = Annotated[
    str | None, typer.Option(help="Relieve a worker that gives no sign for so long. Default: 1d.")
]
_WAIT_SECONDS = 20


@board.reports("list")
def list_tasks(
    status: Statuses = None,
    space: Space = None,
    limit: Limit = 100,
    before: Before = None,
    actor: Actor = None,
) -> Report:
    """List tasks, newest first."""
    wanted = api.SearchTasks("", space_here(space), ",".join(status or ()), limit, before)
    return _listing(client(actor)(wanted), "No tasks: `agentbox task post TITLE`.")


@board.reports("search")
def search(
    words: Annotated[list[str], typer.Argument(help="Of the title or description, or an id.")],
    status: Statuses = None,
    space: Space = None,
    limit: Limit = 100,
    before: Before = None,
    actor: Actor = None,
) -> Report:
    """List the tasks that hold all of these words, newest first."""
    statuses = ",".join(status or ())
    wanted = api.SearchTasks(" ".join(words), space_here(space), statuses, limit, before)
    return _listing(client(actor)(wanted), "No task has all of those words.")


@board.calls("stalled", api.ListStalled, "--limit --after")
def stalled(found: list[api.StalledTask], wanted: api.ListStalled) -> Report:
    """List the tasks that wait with nobody to take them further, each with its next step."""
    texts = (f"{one.id[:12]}  {one.title}\n{one.why}\nNext: {one.next[0].command}" for one in found)
    is_full = len(found) == wanted.limit
    more = [f"There may be more. Add --after {found[-1].id[:12]}."] if is_full else []
    return Report(found, paragraphs(*texts) or "No task is stalled.", more)


@board.reports("wait")
def wait(
    task_id: TaskId,
    timeout: Annotated[str | None, typer.Option(help="Then exit with 1. Such as 10m.")] = None,
) -> Report:
    """Wait until a task has ended or needs you, and show what you can do next."""
    box = client()
    deadline = time.monotonic() + (seconds_if_given(timeout) or inf)
    while True:
        left = deadline - time.monotonic()
        found = box(api.WaitForTask(task_id, round(max(0, min(_WAIT_SECONDS, left)))))
        if not found.goes_on or left < _WAIT_SECONDS:
            line = f"{found.id[:12]}  {found.standing}  {found.title}"
            text = paragraphs(line, findings(found), next_steps(found))
            return Report(found, text, failed=found.goes_on)


@board.reports("edit")
def edit(
    task_id: TaskId,
    title: str | None = None,
    description: Annotated[
        str | None, typer.Option("--description", "-d", help="- reads input.")
    ] = None,
    priority: Annotated[int | None, typer.Option("--priority", "-p", min=0, max=9)] = None,
    repo: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Take a new snapshot.")
    ] = None,
    leave_out: Annotated[
        Several, typer.Option(metavar="PATH", help="Keep it out of the snapshot. It may hold *.")
    ] = None,
    check: Annotated[Several, typer.Option(help="NAME or NAME@PEER. '' means none.")] = None,
    protect: Annotated[Several, typer.Option(help="A path that no patch may touch.")] = None,
    to: Annotated[Several, typer.Option(help="Offer it to this worker: NAME or PEER/NAME.")] = None,
    offer: Annotated[
        bool | None, typer.Option("--offer/--hold", help="Offer it to the workers, or to nobody.")
    ] = None,
    domain: Annotated[str | None, typer.Option(help="The kind of work, such as python.")] = None,
    needs: Annotated[Several, typer.Option(help="A worker's capability. '' means none.")] = None,
    risk: Annotated[wire.Risk | None, typer.Option(case_sensitive=False)] = None,
    reward: Annotated[int | None, typer.Option(min=0, help="Sats, paid on acceptance.")] = None,
    approval: Annotated[bool | None, typer.Option(help="Whether a human must approve.")] = None,
    attempts: Annotated[int | None, typer.Option(min=1, max=20)] = None,
    silence: Silence = None,
    unblock: Annotated[bool, typer.Option("--unblock", help="Drop its blockers.")] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Give up the attempt that is under way.")
    ] = False,
) -> Report:
    """Change a task. Any change but of title, description or priority gives it a new id."""
    box = client()
    old = box(GetTask(task_id))
    taken = None
    warnings: list[str] = []
    if leave_out and not repo:
        raise Invalid("--leave-out needs --repo.")
    if repo:
        from agentbox.cli.work import snapshot

        taken, warnings = snapshot.take(box, repo, leave_out or ())
    request = api.EditTask(
        id=old.id,
        title=title,
        description=description and text_or_input(description),
        priority=priority,
        snapshot=taken,
        checks=_if_given(check),
        protected=_if_given(protect),
        workers=_if_given(to),
        offer=offer,
        domain=domain,
        capabilities=_if_given(needs),
        risk=risk,
        reward_sats=reward,
        human_approval=approval,
        attempts=attempts,
        silence_seconds=seconds_if_given(silence),
        blocked_by=() if unblock else None,
        restart=restart,
    )
    new = box(request)
    if new.id != old.id:
        warnings += [f"It takes the place of {old.id[:12]}.", *baselines.on_posting(box, new)]
        warnings += rewards.on_posting(box, new)
    elif new.status == "assigned" and (title or description is not None):
        warnings.append("Its worker has begun with the old words. --restart would start it afresh.")
    return Report(new, task_line(new), warnings)


def next_steps(task: TaskDetail) -> str:
    steps = table((f"  {step.command}", step.does) for step in task.next)
    return "\n".join(filter(None, [task.stalled, steps and "Next:", steps]))


def task_rows(tasks: list[TaskSummary]) -> str:
    rows = ((one.id[:12], f"P{one.priority}", one.standing, one.title) for one in tasks)
    return table(rows, ["ID", "PRIORITY", "STATE", "TITLE"])


def _if_given(typed: Several) -> tuple[str, ...] | None:
    return tuple(filter(None, typed)) if typed else None


def _listing(page: api.TaskPage, empty: str) -> Report:
    counts = ", ".join(f"{count:,} {status}" for status, count in page.counts.items() if count)
    notes = []
    if page.next:
        shown = f"These are {len(page.tasks):,} of {page.total:,}."
        notes = [f"{shown} Add --before {page.next[:12]} for more. In all: {counts}."]
    if counts:
        empty = f"There is none of those. In all: {counts}."
    return Report(page.tasks, task_rows(page.tasks) or empty, notes)
