"""Checking a box, with the cure for each fault."""

from typing import Literal

from msgspec import Struct

from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import table
from agentbox.errors import AgentboxError
from agentbox.home import Home

commands = Group()


class Finding(Struct):
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    message: str


@commands.reports("doctor")
def doctor() -> Report:
    """Check the box, and say how to cure what is wrong. Exits with 1 if a check fails."""
    from agentbox.cli.doctor.checks import CHECKS, Advice, Skipped

    findings = []
    for check in CHECKS:
        name = check.__name__
        try:
            with progress(f"Checking {name}"):
                findings.append(Finding(name, "ok", check(Home.default())))
        except Advice as advice:
            findings.append(Finding(name, "warning", str(advice)))
        except Skipped as reason:
            findings.append(Finding(name, "skipped", str(reason)))
        except (AgentboxError, OSError) as error:
            findings.append(Finding(name, "failed", str(error)))
    text = table(
        [(each.status, each.check, each.message) for each in findings],
        ["RESULT", "CHECK", "DETAILS"],
    )
    return Report(findings, text, failed=any(each.status == "failed" for each in findings))
