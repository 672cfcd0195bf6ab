"""Adding Agent Skills."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from agentbox.agents.skills.finding import files_of, skills_in
from agentbox.api import agent_skills as api
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.terminal import table
from agentbox.client import Client
from agentbox.clip import shortened
from agentbox.errors import Invalid, TooLarge, Unprocessable

commands = Group()
skill = commands.group("skill", "Give the agents Agent Skills: folders with a SKILL.md.")


@skill.reports("add")
def add(
    folders: Annotated[
        list[Path],
        typer.Argument(
            exists=True, help="A skill's folder, one that holds several, or a zip file."
        ),
    ],
    agent: Annotated[list[str] | None, typer.Option(help="Give it only to this agent.")] = None,
    everyone: Annotated[bool, typer.Option("--everyone", help="Undo an earlier --agent.")] = False,
) -> Report:
    """Copy skills into the box, for every agent. Add one again to update it."""
    agents = tuple(agent) if agent else () if everyone else None
    added: dict[str, api.AddedSkill] = {}
    warnings: list[str] = []
    failures = []
    with ExitStack() as stack:
        box = stack.enter_context(Client.local())
        for shown, folder in [one for given in folders for one in skills_in(given, stack)]:
            try:
                one = box(api.AddAgentSkill(list(files_of(folder, warnings)), folder.name, agents))
            except (Invalid, TooLarge, Unprocessable, OSError) as error:
                failures.append(f"error: {shown} was not added: {error}")
                continue
            if one.skill.name in added:
                warnings.append(f"warning: {shown} replaced another skill named {one.skill.name}.")
            added[one.skill.name] = one
    rows = [("Updated" if one.replaced else "Added", *_cells(one.skill)) for one in added.values()]
    skills = [one.skill for one in added.values()]
    return Report(
        skills,
        table(rows, ["CHANGE", "SKILL", "FOR", "PURPOSE"]),
        warnings + failures,
        failed=bool(failures),
    )


@skill.calls("list", api.ListAgentSkills, "--query --limit --offset")
def list_skills(skills: list[api.AgentSkill]) -> str:
    """List the skills that were added."""
    text = table(map(_cells, skills), ["SKILL", "FOR", "PURPOSE"])
    return text or "No skills: `agentbox skill add FOLDER`."


@skill.calls("show", api.ReadAgentSkill, "name --file --part")
def show(page: api.SkillText) -> str:
    """Show a skill as an agent reads it."""
    return page.text


@skill.calls("remove", api.RemoveAgentSkill, "name")
def remove(removed: api.AgentSkill) -> str:
    return f"{removed.name} is removed."


def _cells(one: api.AgentSkill) -> tuple[str, ...]:
    return one.name, ", ".join(one.agents) or "every agent", shortened(one.description, 60)
