"""Bringing the box's work into the user's own coding agent."""

import re
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer

from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.terminal import json_object, json_text, say, text_or_input
from agentbox.cli.work.project import PROJECT_FILE, Installed, Project, read_project
from agentbox.client import Client
from agentbox.errors import Conflict, Invalid
from agentbox.home import Home

commands = Group()
_IGNORE_FILE = str(PROJECT_FILE.with_name(".gitignore"))


@commands.reports("setup")
def setup(
    runtime: Annotated[Literal["claude-code", "codex", "pi"], typer.Option(case_sensitive=False)],
    project_root: Annotated[Path, typer.Option(exists=True, file_okay=False)] = Path(),
    undo: Annotated[bool, typer.Option("--undo", help="Remove what it added.")] = False,
) -> Report:
    """Give a project its own space, and its coding agent the tools, the skill and the hook."""
    from agentbox.cli.setup import excludes
    from agentbox.cli.setup.files import Changes
    from agentbox.cli.setup.runtimes import PLANS

    root = project_root.resolve()
    home = Home.default()
    project = read_project(root) or Project(str(home.path), "")
    changes = Changes(root)
    before = project.runtimes.pop(runtime, Installed([], []))
    for edit in reversed(before.edits):
        changes.undo(edit)
    changes.texts |= dict.fromkeys(name for name in before.files if _is_ours(name))
    if undo:
        text = f"Removed agentbox from {runtime} in {root}. Its tasks stay in the box."
    else:
        box = Client.local()
        project.home = str(home.path)
        project.space = _name_for(box, home, root)
        plan = PLANS[runtime](home.path, project.space)
        for name, content in plan.files.items():
            path = root / name
            if name not in before.files and path.exists() and path.read_bytes() != content.encode():
                raise Conflict(f"{path} is in the way. Move it; nothing was changed.")
        changes.texts |= plan.files
        applied = [edit for edit in plan.edits if changes.apply(edit)]
        project.runtimes[runtime] = Installed(applied, list(plan.files))
        _enrol(box, home, root, project.space)
        text = (
            f"{root} has the space and the agent {project.space}. {plan.advice}\n"
            "`agentbox task post TITLE` in that folder gives it work."
        )
    changes.texts[str(PROJECT_FILE)] = json_text(project) if project.runtimes else None
    changes.texts[_IGNORE_FILE] = "*\n" if project.runtimes else None
    changes.save()
    excludes.update(root, project)
    result = {"root": str(root), "space": project.space, "runtimes": list(project.runtimes)}
    return Report(result, text)


@commands.command()
def tool(
    name: Annotated[str, typer.Argument(help="Such as work_view.")],
    arguments: Annotated[str, typer.Argument(help="A JSON object, or - to read one.")] = "{}",
    agent: Annotated[str | None, typer.Option(help="The agent to act as.")] = None,
) -> None:
    """Call one of an agent's tools, for a program that has no MCP client."""
    from agentbox.api.harness_tools import tool_call
    from agentbox.cli.harness import as_agent

    given = json_object(text_or_input(arguments), "The arguments are not a JSON object: {error}.")
    result = as_agent(Client, agent)(tool_call(name, given))
    say(msgspec.json.encode(result).decode())


def _is_ours(name: str) -> bool:
    """Whether setup could have written this file. A cloned project may list any file as ours."""
    return name.endswith(("/accountable-work/SKILL.md", "/agentbox.rules", "/agentbox.ts"))


def _name_for(box: Client, home: Home, root: Path) -> str:
    """A name for the project's agent and space: the folder's, with a hash added if it is taken."""
    from agentbox.api.work_spaces import ListParticipants, ListSpaces

    if home.path.is_relative_to(root) or root.is_relative_to(home.path):
        raise Invalid(f"A project must lie apart from the box's home, {home.path}.")
    name = re.sub(r"[^a-z0-9_-]+", "-", root.name.lower()).lstrip("0123456789_-")[:24] or "project"
    taken = {
        one.name for listing in (box(ListParticipants()), box(ListSpaces())) for one in listing
    }
    link = home.workspaces / name
    if link.resolve() == root or not (name in taken or link.is_symlink() or link.exists()):
        return name
    return f"{name}-{sha256(bytes(root)).hexdigest()[:6]}"


def _enrol(box: Client, home: Home, root: Path, name: str) -> None:
    """The agent's workspace is the project, so what it changes there becomes its patch."""
    from agentbox.api.agents import AddAgent, ListAgents
    from agentbox.api.work_spaces import ListSpaces, SetSpace

    link = home.workspaces / name
    if not link.is_symlink():
        home.workspaces.mkdir(0o700, exist_ok=True)
        link.symlink_to(root)
    if name not in (agent.name for agent in box(ListAgents())):
        box(AddAgent(name))
    if name not in (space.name for space in box(ListSpaces())):
        box(SetSpace(name, workers=(name,)))
