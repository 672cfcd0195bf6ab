"""Spaces: who takes which role, and which peers' work this box takes."""

from typing import Annotated, Literal

import typer

from agentbox.api import work_spaces as api
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.terminal import normalized, paragraphs, seconds_if_given, table
from agentbox.cli.work.project import client, space_here
from agentbox.cli.work.tasks import SPACE, step_line, steps_table
from agentbox.errors import NotFound
from agentbox.times import seconds

commands = Group(connect=client)
space = commands.group("space", "Set who works, checks and decides.")

PEER_SPACE = Parameter("name:id", metavar="PEER/NAME")
DELEGATION = Parameter("delegation:id", metavar="ID", help="From `agentbox space show`.")
BID_WINDOW = Parameter(
    "--bid-window:bid_seconds", parse=seconds_if_given, help="How long to wait for a bid."
)


def _without_blanks(typed: list[str] | None) -> list[str] | None:
    return [who for who in typed if who] if typed else None


def _role_of_many(role: str) -> Parameter:
    help = "Repeat it. '' means nobody."
    return Parameter(f"--{role}:{role}s", parse=_without_blanks, metavar="WHO", help=help)


def _role_of_one(role: str) -> Parameter:
    return Parameter(f"--{role}", metavar="WHO", help="NAME, PEER, PEER/NAME or a key.")


def _domains(typed: list[str]) -> dict[str, list[str]]:
    domains = {}
    for entry in filter(None, typed):
        domain, _, capabilities = entry.partition(":")
        domains[domain] = [each for each in capabilities.split(",") if each]
    return domains


def _permissions(right: Literal["assign", "accept", "both"]) -> list[str]:
    return ["task.assign", "task.accept"] if right == "both" else [f"task.{right}"]


def _participants(found: list[api.ParticipantInfo]) -> str:
    rows = (
        (one.name, ", ".join(one.roles), one.key, " ".join(one.capabilities.get("worker", ())))
        for one in found
    )
    return table(rows, ["NAME", "ROLES", "KEY", "CAPABILITIES"])


@space.calls("list", api.ListSpaces)
def list_spaces(found: list[api.SpaceInfo]) -> str:
    """List this box's spaces, and those to which peers have invited it."""
    rows = ((one.name, one.space.domain, "" if one.joined else "invited") for one in found)
    return table(rows, ["SPACE", "DOMAIN", "STATE"])


@space.reports("show")
def show(name: Annotated[str | None, typer.Argument()] = None) -> Report:
    """Show a space's roles, defaults and delegations."""
    box = client()
    wanted = normalized(space_here(name) or api.DEFAULT_SPACE)
    for found in box(api.ListSpaces()):
        if wanted in (found.name, found.address):
            delegations = steps_table(box(api.ListDelegations(found.address)))
            return Report(found, paragraphs(_described(found), delegations))
    raise NotFound(f"No space is named {name!r:.80}. `agentbox space list` shows them.")


@space.calls(
    "set",
    api.SetSpace,
    "name",
    _role_of_many("worker"),
    _role_of_one("verifier"),
    _role_of_one("coordinator"),
    *map(_role_of_many, ["matcher", "attestor", "labeler", "auditor", "requester"]),
    Parameter("--domain", help="That of a task that names none."),
    Parameter("--approval/--no-approval:human_approval", help="Whether a human must approve."),
    "--self-verification/--no-self-verification",
    Parameter("--attempts", min=1, max=20),
    BID_WINDOW,
    Parameter("--silence:silence_seconds", parse=seconds_if_given, help="Then relieve a worker."),
    Parameter("--publish/--no-publish", help="Send all records to all members."),
)
def set_space(found: api.SpaceInfo) -> str:
    """Make a space, or change the defaults of its new tasks."""
    text = _described(found)
    if any("/" in who for who in found.names.values()):
        text += f"\n\nEach peer takes part with `agentbox space join YOUR-ALIAS/{found.name}`."
    return text


@space.calls(
    "join", api.JoinSpace, PEER_SPACE, Parameter("--as:keys", help="Only this agent or service.")
)
def join(found: api.SpaceInfo) -> str:
    """Let a peer's space wake the agents and run the checks of this box that it has asked for."""
    return _described(found)


space.calls("leave", api.LeaveSpace, PEER_SPACE, says=lambda found: f"Left {found.name}.")
space.calls("members", api.ListParticipants, says=_participants)
space.calls(
    "declare",
    api.DeclareWorker,
    Parameter("agent:id", help="An agent of this box."),
    Parameter("domains", parse=_domains, metavar="DOMAIN[:CAPABILITY,...]..."),
    says=lambda found: _participants([found]),
)
space.calls(
    "delegate",
    api.Delegate,
    Parameter("to", metavar="WHO"),
    Parameter("right:permissions", parse=_permissions),
    SPACE,
    Parameter("--domain:domains", help="Default: every domain."),
    Parameter("--risk", help="The highest that it covers."),
    Parameter("--for:seconds", parse=seconds, default="7d", help="Such as 12h or 30d."),
    says=step_line,
)
space.calls("revoke", api.RevokeDelegation, DELEGATION, says=step_line)


def _described(found: api.SpaceInfo) -> str:
    def named(*keys: str) -> str:
        return ", ".join(found.names[key] for key in keys)

    terms = found.space
    policy = terms.policy
    rows = {
        "space": found.name + ("" if found.joined else " (not joined)"),
        "domain": terms.domain,
        "workers": named(*policy.workers) or "the owner's agents that have a runtime",
        "verifier": named(terms.verifier),
        "coordinator": named(policy.coordinator),
        "matchers": named(*policy.matchers),
        "attestors": named(*policy.attestors),
        "labelers": named(*policy.labelers),
        "auditors": named(*policy.auditors),
        "requesters": named(*terms.requesters),
        "may use here": named(*found.admitted),
        "asks to use": named(*found.invited),
        "attempts": str(policy.attempts),
        "approval": "by a human" if policy.human_approval else "",
    }
    return table((label, value) for label, value in rows.items() if value)
