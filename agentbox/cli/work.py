"""Tasks: posting them, following them, and bringing the work home."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from agentbox.api import work as api
from agentbox.api import work_records as said
from agentbox.cli.terminal import AsJson, plain, report, say, table, text_or_input, warn
from agentbox.cli.work_acts import acts
from agentbox.cli.work_project import (
    Actor,
    Files,
    Space,
    TaskId,
    client,
    report_change,
    space_here,
)
from agentbox.errors import AgentboxError, Conflict, Invalid
from agentbox.times import seconds

commands = typer.Typer()
task = typer.Typer(no_args_is_help=True)
commands.add_typer(task, name="task", help="Post tasks, follow them, and bring the work home.")
task.add_typer(acts)

Several = list[str] | None
Folder = Annotated[Path, typer.Option(exists=True, file_okay=False, help="The repository.")]
Limit = Annotated[int, typer.Option(min=1, max=9999, help="Show at most so many.")]


@task.command()
def post(
    title: str,
    description: Annotated[str, typer.Option("--description", "-d", help="- reads input.")] = "",
    repo: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Snapshot its tracked files.")
    ] = None,
    file: Files = None,
    check: Annotated[Several, typer.Option(help="A verifier's check: NAME or NAME@PEER.")] = None,
    protect: Annotated[
        Several, typer.Option(help="A path that no patch may touch. Default: the tests.")
    ] = None,
    to: Annotated[Several, typer.Option(help="Offer it to this worker: NAME or PEER/NAME.")] = None,
    offer: Annotated[
        bool | None, typer.Option("--offer/--hold", help="Offer it to the space's workers, or not.")
    ] = None,
    space: Space = None,
    domain: Annotated[str | None, typer.Option(help="The kind of work, such as python.")] = None,
    needs: Annotated[Several, typer.Option(help="A capability that a worker must have.")] = None,
    risk: Annotated[said.Risk, typer.Option(case_sensitive=False)] = "low",
    priority: Annotated[int, typer.Option("--priority", "-p", min=0, max=9)] = 2,
    reward: Annotated[int, typer.Option(min=0, help="Sats, paid on acceptance.")] = 0,
    approval: Annotated[bool | None, typer.Option(help="Whether a human must approve.")] = None,
    attempts: Annotated[int | None, typer.Option(min=1, max=20)] = None,
    parent: Annotated[str | None, typer.Option(metavar="TASK")] = None,
    blocked_by: Annotated[Several, typer.Option(metavar="TASK")] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Post a task. With --repo, --check or --reward, it is offered to the space's workers."""
    box, artifacts = client(actor), []
    if repo or file:
        from agentbox.cli import work_files as files

        artifacts = [files.upload_file(box, path) for path in file or ()]
        if repo:
            artifacts.append(files.upload(box, files.snapshot(repo), "input.tar.gz", "snapshot"))
    order = api.PostTask(
        title=title,
        description=text_or_input(description),
        space=space_here(space),
        domain=domain,
        capabilities=tuple(needs or ()),
        risk=risk,
        priority=priority,
        artifacts=tuple(artifacts),
        checks=tuple(check or ()),
        protected=tuple(filter(None, protect)) if protect else None,
        reward_sats=reward,
        workers=tuple(to or ()),
        offer=offer,
        human_approval=approval,
        attempts=attempts,
        parent=parent,
        blocked_by=tuple(blocked_by or ()),
    )
    posted = box(order)
    report_change(posted, as_json)
    if (repo or check) and offer is not False and not posted.task.policy.workers:
        warn("No agent here has a runtime, so it waits to be taken. See `agentbox agent add`.")


@task.command()
def ready(
    space: Space = None, limit: Limit = 100, actor: Actor = None, as_json: AsJson = False
) -> None:
    """List the open tasks that nothing blocks, most urgent first."""
    found = client(actor)(api.ListReady(space_here(space), limit=limit + 1))
    _listing(found, limit, "No task is ready.", as_json)


@task.command("list")
def list_tasks(
    status: Annotated[said.Status | None, typer.Option(case_sensitive=False)] = None,
    space: Space = None,
    limit: Limit = 100,
    before: Annotated[str | None, typer.Option(metavar="TASK", help="Go on after it.")] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """List tasks, newest first."""
    found = client(actor)(api.ListTasks(space_here(space), status, limit + 1, before))
    _listing(found, limit, "No tasks: `agentbox task post TITLE`.", as_json)


@task.command()
def show(task_id: TaskId, actor: Actor = None, as_json: AsJson = False) -> None:
    """Show a task, and all that has happened to it."""
    found = client(actor)(api.GetTask(task_id))
    body, name = found.task, found.names.get
    rows = {
        "id": found.id,
        "status": found.standing,
        "space": f"{name(body.space)}; {body.domain}; priority {body.priority}; {body.risk} risk",
        "checks": ", ".join(f"{one.name} by {name(one.verifier)}" for one in body.policy.checks),
        "reward": f"{body.reward_sats} sats, {'paid' if found.paid else 'unpaid'}"
        * bool(body.reward_sats),
        "waiting for": "; ".join(found.waiting_for),
    }
    parts = [body.title, table(row for row in rows.items() if row[1]), body.description]
    report(found, "\n\n".join(filter(None, [*parts, steps_table(found.steps)])), as_json=as_json)


@task.command()
def apply(task_id: TaskId, repo: Folder = Path(), as_json: AsJson = False) -> None:
    """Apply a task's accepted patch to your files. It commits nothing."""
    from agentbox.cli.work_files import bring_home, download

    found = (box := client())(api.GetTask(task_id))
    if not (found.accepted and found.patch):
        raise Conflict(f"The task is {found.standing}, with no accepted patch to apply.")
    changed = bring_home(repo, download(box, found.patch.sha256))
    text = "Applied. `git status` shows what changed." if changed else "The files already have it."
    report({"applied": changed, "patch": found.patch}, text, as_json=as_json)


@task.command()
def get(
    digest: Annotated[str, typer.Argument(help="From `task show`.")], actor: Actor = None
) -> None:
    """Print an artifact: a patch, a check's log, or a snapshot."""
    from agentbox.cli.work_files import download

    data = download(client(actor), digest)
    if sys.stdout.isatty():
        print(plain(data.decode(errors="replace")), end="")
    else:
        sys.stdout.buffer.write(data)


@task.command()
def rank(
    task_id: TaskId,
    matcher: Annotated[said.Matcher, typer.Option(case_sensitive=False)] = "trust-first",
    as_json: AsJson = False,
) -> None:
    """Show how a matcher ranks a task's bids, and why."""
    found = client()(api.RankBids(task_id, matcher))
    rows = ((found.names[r.worker], f"{r.score:.2f}", "; ".join(r.reasons)) for r in found.ranking)
    report(found, table(rows) or "Nobody has bid.", as_json=as_json)


@task.command()
def retry(task_id: TaskId, as_json: AsJson = False) -> None:
    """Try again an inconclusive check, an expired approval or a refused payment."""
    report_change(client()(api.RetryTask(task_id)), as_json)


@task.command("check")
def set_check(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list the checks.")] = None,
    command: Annotated[str | None, typer.Option(help="Run in the patched tree.")] = None,
    env: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True, file_okay=False, help="A virtualenv, or another read-only folder."
        ),
    ] = None,
    timeout: Annotated[str | None, typer.Option(help="Such as 10m.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add or change a check that this box's verifier runs."""
    from msgspec.structs import asdict, replace

    from agentbox.api.work_spaces import ListChecks, SetCheck
    from agentbox.config.work import CheckSettings

    checks = (box := client())(ListChecks())
    if name is not None:
        if (old := checks.get(name.strip().lower())) is None and not command:
            raise Invalid("A new check needs --command.")
        old = old or CheckSettings()
        try:
            words = tuple(shlex.split(command or ""))
        except ValueError as error:
            raise Invalid(f"--command cannot be read: {error}.") from None
        settings = replace(
            old,
            command=words or old.command,
            environment=tuple(str(folder.resolve()) for folder in env or ()) or old.environment,
            timeout_s=seconds(timeout) if timeout else old.timeout_s,
        )
        checks = box(SetCheck(name, settings))
    rows = (
        (key, shlex.join(one.command), " ".join(one.environment)) for key, one in checks.items()
    )
    listed = [{"name": key, **asdict(one)} for key, one in checks.items()]
    report(listed, table(rows), as_json=as_json)


@task.command()
def cue(actor: Actor = None) -> None:
    """For a runtime's hook: print one line if work waits for an agent. It never fails."""
    from agentbox.api.work_view import CountMoves

    with suppress(AgentboxError):
        if (waiting := client(actor)(CountMoves())).moves or waiting.ready:
            say(
                f"agentbox: {waiting.moves} task(s) wait for your move, and {waiting.ready} are "
                "ready to take. The work_view tool shows them, if that suits the user's request."
            )


def steps_table(steps: list[api.Step]) -> str:
    return table(
        (one.id[:12], one.role, one.text + (f" (ignored: {one.ignored})" if one.ignored else ""))
        for one in steps
    )


def _listing(found: list[api.TaskSummary], limit: int, empty: str, as_json: bool) -> None:
    rows = ((one.id[:12], f"P{one.priority}", one.standing, one.title) for one in found[:limit])
    report(found[:limit], table(rows) or empty, as_json=as_json)
    if found[limit:]:
        warn(f"There are more than these {limit}. Raise --limit to see them.")
