"""Tasks: posting them, following them, and applying their patches."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from agentbox.api import work as api
from agentbox.api import work_records as wire
from agentbox.api.work_checks import GetBaselines
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import (
    normalized,
    paragraphs,
    plain,
    say,
    seconds_if_given,
    table,
    text_or_input,
)
from agentbox.cli.work import baselines, check_command, rewards
from agentbox.cli.work.actions import TASK, acts, task_line
from agentbox.cli.work.board import Limit, Several, Silence, board, next_steps, task_rows
from agentbox.cli.work.findings import findings
from agentbox.cli.work.project import Actor, Files, Space, TaskId, client, space_here
from agentbox.errors import AgentboxError, Conflict, Invalid
from agentbox.times import seconds

commands = Group(connect=client)
task = commands.group("task", "Post tasks, follow them, and apply their patches.")
task.add_typer(acts)
task.add_typer(board)

SPACE = Parameter("--space", parse=space_here, help="Default: this project's, or else `default`.")
Folder = Annotated[Path | None, typer.Option(exists=True, file_okay=False, help="The repository.")]


@task.reports("post")
def post(
    title: str,
    description: Annotated[str, typer.Option("--description", "-d", help="- reads input.")] = "",
    repo: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Snapshot its tracked files.")
    ] = None,
    leave_out: Annotated[
        Several, typer.Option(metavar="PATH", help="Keep it out of the snapshot. It may hold *.")
    ] = None,
    file: Files = None,
    check: Annotated[Several, typer.Option(help="A verifier's check: NAME or NAME@PEER.")] = None,
    protect: Annotated[
        Several, typer.Option(help="A path that no patch may touch. Default: the tests.")
    ] = None,
    to: Annotated[Several, typer.Option(help="Offer it to this worker: NAME or PEER/NAME.")] = None,
    offer: Annotated[
        bool | None, typer.Option("--offer/--hold", help="Offer it to the workers, or to nobody.")
    ] = None,
    space: Space = None,
    domain: Annotated[str | None, typer.Option(help="The kind of work, such as python.")] = None,
    needs: Annotated[Several, typer.Option(help="A capability that a worker must have.")] = None,
    risk: Annotated[wire.Risk, typer.Option(case_sensitive=False)] = "low",
    priority: Annotated[int, typer.Option("--priority", "-p", min=0, max=9)] = 2,
    reward: Annotated[int, typer.Option(min=0, help="Sats, paid on acceptance.")] = 0,
    approval: Annotated[bool | None, typer.Option(help="Whether a human must approve.")] = None,
    attempts: Annotated[int | None, typer.Option(min=1, max=20)] = None,
    silence: Silence = None,
    parent: Annotated[str | None, typer.Option(metavar="TASK")] = None,
    blocked_by: Annotated[Several, typer.Option(metavar="TASK")] = None,
    actor: Actor = None,
) -> Report:
    """Post a task. With --repo, --check or --reward, it is offered to the space's workers."""
    box = client(actor)
    artifacts = []
    warnings: list[str] = []
    if leave_out and not repo:
        raise Invalid("--leave-out needs --repo.")
    if repo or file:
        from agentbox.cli.work import files, snapshot

        artifacts = [files.upload_file(box, path) for path in file or ()]
        if repo:
            taken, warnings = snapshot.take(box, repo, leave_out or ())
            artifacts.append(taken)
    request = api.PostTask(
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
        silence_seconds=seconds_if_given(silence),
        parent=parent,
        blocked_by=tuple(blocked_by or ()),
    )
    posted = box(request)
    if (repo or check) and offer is not False and not posted.task.policy.workers:
        warnings.append(
            "No agent here has a runtime, so it waits to be taken. See `agentbox agent add`."
        )
    warnings += [*rewards.on_posting(box, posted), *baselines.on_posting(box, posted)]
    return Report(posted, task_line(posted), warnings)


@task.reports("ready")
def ready(space: Space = None, limit: Limit = 100, actor: Actor = None) -> Report:
    """List the open tasks that nothing blocks, most urgent first."""
    found = client(actor)(api.ListReady(space_here(space), limit=limit + 1))
    more = [f"There are more than these {limit}. Raise --limit to see them."] * (len(found) > limit)
    return Report(found[:limit], task_rows(found[:limit]) or "No task is ready.", more)


@task.calls("show", api.GetTask, TASK, as_agent=True)
def show(found: api.TaskDetail) -> str:
    """Show a task, all that has happened to it, and what you can do next."""
    body = found.task
    name = found.names.get
    reward = f"{body.reward_sats} sats, {'paid' if found.paid else 'unpaid'}"
    rows = {
        "id": found.id,
        "status": found.standing,
        "space": f"{name(body.space)}; {body.domain}; priority {body.priority}; {body.risk} risk",
        "checks": ", ".join(f"{one.name} by {name(one.verifier)}" for one in body.policy.checks),
        "reward": reward if body.reward_sats else "",
        "waiting for": "; ".join(found.waiting_for),
    }
    facts = table((label, value) for label, value in rows.items() if value)
    history = steps_table(found.steps)
    return paragraphs(body.title, facts, body.description, history, next_steps(found))


@task.reports("apply")
def apply(
    task_id: TaskId,
    repo: Folder = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Commit it to a new branch instead.")
    ] = None,
    blockers: Annotated[
        bool,
        typer.Option("--with-blockers/--without-blockers", help="The results it started from."),
    ] = True,
    allow_links: Annotated[
        bool, typer.Option("--allow-links", help="Also make links that lead out of the files.")
    ] = False,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Take its latest patch, though it is not accepted.")
    ] = False,
) -> Report:
    """Merge a task's accepted patch into your files. If it cannot finish, nothing changes."""
    from agentbox.cli.work import applying, snapshot

    box = client()
    found = box(api.GetTask(task_id))
    if not (found.patch and (found.accepted or anyway)):
        cure = " --anyway takes its latest patch." if found.patch else ""
        refusal = f"The task is {found.standing}, with no accepted patch to apply.{cure}"
        raise Conflict(paragraphs(refusal, next_steps(found)))
    repo = repo or snapshot.posted_from(found.task)
    with progress("Applying"):
        result = applying.Result.of(box, found)
        changes = applying.apply(
            repo, result, branch=branch, with_blockers=blockers, allow_links=allow_links
        )
    text = applying.summary(changes)
    if branch:
        text = f"The branch {branch} has it. `git merge {shlex.quote(branch)}` brings it in."
    listed = [change._asdict() for change in changes]
    facts = {"applied": bool(changes) and not branch, "patch": found.patch, "branch": branch}
    return Report(facts | {"changes": listed}, paragraphs(text, findings(found)))


@task.command()
def get(
    digest: Annotated[str, typer.Argument(help="From `task show`.")], actor: Actor = None
) -> None:
    """Print an artifact: a patch, a check's log, or a snapshot."""
    from agentbox.cli.work.files import download, stream

    if sys.stdout.isatty():
        print(plain(download(client(actor), digest).decode(errors="replace")), end="")
    else:
        with progress("Downloading") as meter:
            for chunk in stream(client(actor), digest):
                meter.add(sys.stdout.buffer.write(chunk))


@task.calls("rank", api.RankBids, TASK, Parameter("--matcher", case_sensitive=False))
def rank(found: api.Ranking) -> str:
    """Show how a matcher ranks a task's bids, and why."""
    rows = ((found.names[r.worker], f"{r.score:.2f}", "; ".join(r.reasons)) for r in found.ranking)
    return table(rows, ["WORKER", "SCORE", "REASONS"]) or "Nobody has bid."


task.calls("baseline", GetBaselines, TASK, says=baselines.in_full, as_agent=True)
task.calls("retry", api.RetryTask, TASK, says=task_line)


@task.reports("check")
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
    remove: Annotated[bool, typer.Option("--remove", help="Remove the check.")] = False,
) -> Report:
    """Add, change or remove a check that this box's verifier runs."""
    from msgspec.structs import asdict, replace

    from agentbox.api.work_spaces import ListChecks, RemoveCheck, SetCheck
    from agentbox.config.work import CheckSettings

    box = client()
    checks = box(ListChecks())
    if remove:
        if name is None or command or env or timeout:
            raise Invalid("--remove takes a check's name, and no other option.")
        checks = box(RemoveCheck(name))
    elif name is not None:
        old = checks.get(normalized(name))
        if old is None and not command:
            raise Invalid("A new check needs --command.")
        old = old or CheckSettings()
        settings = replace(
            old,
            command=check_command.words(command or "") or old.command,
            environment=tuple(str(folder.resolve()) for folder in env or ()) or old.environment,
            timeout_s=seconds(timeout) if timeout else old.timeout_s,
        )
        checks = box(SetCheck(name, settings))
    rows = (
        (key, shlex.join(one.command), " ".join(one.environment)) for key, one in checks.items()
    )
    listed = [{"name": key, **asdict(one)} for key, one in checks.items()]
    return Report(listed, table(rows, ["CHECK", "COMMAND", "ENVIRONMENT"]))


@task.command()
def cue(actor: Actor = None) -> None:
    """For a runtime's hook: print one line if work waits for an agent. It never fails."""
    from agentbox.api.work_view import CountMoves

    with suppress(AgentboxError):
        waiting = client(actor)(CountMoves())
        if waiting.moves or waiting.ready:
            say(
                f"agentbox: {waiting.moves} task(s) wait for your move, and {waiting.ready} are "
                "ready to take. The work_view tool shows them, if that suits the user's request."
            )


def steps_table(steps: list[api.Step]) -> str:
    rows = (
        (one.id[:12], one.role, one.text + (f" (ignored: {one.ignored})" if one.ignored else ""))
        for one in steps
    )
    return table(rows, ["RECORD", "ROLE", "WHAT HAPPENED"])


def step_line(step: api.Step) -> str:
    return steps_table([step])
