"""Checking a box, with the cure for each fault."""

from typing import Literal

import typer
from msgspec import Struct

from agentbox.cli.shared.terminal import AsJson, progress, report, table
from agentbox.errors import AgentboxError
from agentbox.home import Home

commands = typer.Typer()


class Finding(Struct):
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    message: str


@commands.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the box, and say how to cure what is wrong. Exits with 1 if a check fails."""
    from agentbox.cli.doctor.checks import CHECKS, Advice, Skipped

    findings = []
    for name, check in CHECKS.items():
        progress(f"checking {name}")
        try:
            findings.append(Finding(name, "ok", check(Home.default())))
        except Advice as advice:
            findings.append(Finding(name, "warning", str(advice)))
        except Skipped as reason:
            findings.append(Finding(name, "skipped", str(reason)))
        except (AgentboxError, OSError) as error:
            findings.append(Finding(name, "failed", str(error)))
    progress("")
    report(findings, table((f.status, f.check, f.message) for f in findings), as_json=as_json)
    raise typer.Exit(any(finding.status == "failed" for finding in findings))
