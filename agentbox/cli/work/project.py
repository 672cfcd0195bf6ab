"""What the work commands share: the client, the project that `setup` marked, and common options."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from msgspec import Struct

from agentbox.client import Client
from agentbox.errors import Invalid
from agentbox.home import Home

PROJECT_FILE = Path(".agentbox/project.json")

TaskId = Annotated[str, typer.Argument(metavar="TASK", help="Its id, or the first digits.")]
Space = Annotated[str | None, typer.Option(help="Default: this project's, or else `default`.")]
Files = Annotated[list[Path] | None, typer.Option(exists=True, dir_okay=False, help="Attach one.")]
Actor = Annotated[str | None, typer.Option("--as", help="Act as this agent, not as the operator.")]


class Edit(Struct, omit_defaults=True):
    """A value that `setup` puts in a settings file: under a key, or at the end of a list."""

    file: str
    keys: tuple[str, ...]
    value: Any
    append: bool = False
    replaced: Any = None


class Installed(Struct):
    edits: list[Edit]
    files: list[str]


class Project(Struct):
    home: str
    space: str
    """Also the name of the project's agent."""
    runtimes: dict[str, Installed] = {}


def read_project(root: Path) -> Project | None:
    try:
        return msgspec.json.decode((root / PROJECT_FILE).read_text("utf-8-sig"), type=Project)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    except ValueError as error:
        raise Invalid(
            f"{root / PROJECT_FILE} is damaged: {error}. Remove it, and run `agentbox setup` again."
        ) from None


def space_here(typed: str | None) -> str | None:
    if typed is None:
        for folder in (Path.cwd(), *Path.cwd().parents):
            if project := read_project(folder):
                return project.space if Path(project.home) == Home.default().path else None
    return typed


def client(agent: str | None = None) -> Client:
    if agent:
        from agentbox.cli.harness import as_agent

        return as_agent(Client, agent)
    return Client.from_environment() or Client.local()
