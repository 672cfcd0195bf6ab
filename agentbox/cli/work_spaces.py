"""Spaces: who takes which role, and which peers' work this box takes."""

from typing import Annotated, Literal

import typer

from agentbox.api import work_records as said
from agentbox.api import work_spaces as api
from agentbox.cli.terminal import AsJson, report, table
from agentbox.cli.work import steps_table
from agentbox.cli.work_project import client, space_here
from agentbox.errors import NotFound
from agentbox.times import seconds

commands = typer.Typer()
space = typer.Typer(no_args_is_help=True)
commands.add_typer(space, name="space", help="Set who works, checks and decides.")

Keys = Annotated[list[str] | None, typer.Option(metavar="WHO", help="Repeat it. '' means nobody.")]
Key = Annotated[str | None, typer.Option(metavar="WHO", help="NAME, PEER, PEER/NAME or a key.")]
Shared = Annotated[str, typer.Argument(metavar="PEER/NAME")]


@space.command("list")
def list_spaces(as_json: AsJson = False) -> None:
    """List this box's spaces, and those to which peers have invited it."""
    found = client()(api.ListSpaces())
    rows = ((one.name, one.space.domain, "" if one.joined else "invited") for one in found)
    report(found, table(rows), as_json=as_json)


@space.command()
def show(name: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False) -> None:
    """Show a space's roles, defaults and delegations."""
    box, wanted = client(), (space_here(name) or api.DEFAULT_SPACE).strip().lower()
    found = next((one for one in box(api.ListSpaces()) if wanted in (one.name, one.address)), None)
    if found is None:
        raise NotFound(f"No space is named {name!r:.80}. `agentbox space list` shows them.")
    delegations = steps_table(box(api.ListDelegations(found.address)))
    report(found, f"{_described(found)}\n\n{delegations}".strip(), as_json=as_json)


@space.command("set")
def set_space(
    name: str,
    worker: Keys = None,
    verifier: Key = None,
    coordinator: Key = None,
    matcher: Keys = None,
    attestor: Keys = None,
    labeler: Keys = None,
    auditor: Keys = None,
    requester: Keys = None,
    domain: Annotated[str | None, typer.Option(help="That of a task that names none.")] = None,
    approval: Annotated[bool | None, typer.Option(help="Whether a human must approve.")] = None,
    self_verification: bool | None = None,
    attempts: Annotated[int | None, typer.Option(min=1, max=20)] = None,
    bid_window: Annotated[str | None, typer.Option(help="How long to wait for a bid.")] = None,
    publish: Annotated[bool | None, typer.Option(help="Send all records to all members.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a space, or change the defaults of its new tasks."""

    def keys(typed: list[str] | None) -> tuple[str, ...] | None:
        return tuple(filter(None, typed)) if typed else None

    order = api.SetSpace(
        name=name,
        workers=keys(worker),
        requesters=keys(requester),
        coordinator=coordinator,
        matchers=keys(matcher),
        verifier=verifier,
        attestors=keys(attestor),
        labelers=keys(labeler),
        auditors=keys(auditor),
        domain=domain,
        human_approval=approval,
        self_verification=self_verification,
        attempts=attempts,
        bid_seconds=seconds(bid_window) if bid_window else None,
        publish=publish,
    )
    found = client()(order)
    text = _described(found)
    if any("/" in who for who in found.names.values()):
        text += f"\n\nEach peer takes part with `agentbox space join YOUR-ALIAS/{found.name}`."
    report(found, text, as_json=as_json)


@space.command()
def join(
    name: Shared,
    keys: Annotated[
        list[str] | None, typer.Option("--as", help="Only this agent or service.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Let a peer's space wake the agents and run the checks of this box that it now names."""
    found = client()(api.JoinSpace(name, tuple(keys) if keys else None))
    report(found, _described(found), as_json=as_json)


@space.command()
def leave(name: Shared, as_json: AsJson = False) -> None:
    """Take no more work from a peer's space."""
    found = client()(api.LeaveSpace(name))
    report(found, f"Left {found.name}.", as_json=as_json)


@space.command()
def members(as_json: AsJson = False) -> None:
    """List every key that this box knows in a role."""
    found = client()(api.ListParticipants())
    report(found, table(map(_participant, found)), as_json=as_json)


@space.command()
def declare(
    agent: str,
    domains: Annotated[list[str], typer.Argument(metavar="DOMAIN[:CAPABILITY,...]...")],
    as_json: AsJson = False,
) -> None:
    """State the domains in which an agent works, and what it can do in each."""
    parts = (typed.partition(":") for typed in domains if typed)
    declared = {domain: tuple(filter(None, able.split(","))) for domain, _, able in parts}
    found = client()(api.DeclareWorker(agent, declared))
    report(found, table([_participant(found)]), as_json=as_json)


@space.command()
def delegate(
    to: Annotated[str, typer.Argument(metavar="WHO")],
    right: Literal["assign", "accept", "both"],
    in_space: Annotated[str | None, typer.Option("--space")] = None,
    domain: Annotated[list[str] | None, typer.Option(help="Default: every domain.")] = None,
    risk: Annotated[said.Risk, typer.Option(help="The highest that it covers.")] = "low",
    duration: Annotated[str, typer.Option("--for", help="Such as 12h or 30d.")] = "7d",
    as_json: AsJson = False,
) -> None:
    """Let another key assign or accept your tasks."""
    every: tuple[said.Permission, ...] = ("task.assign", "task.accept")
    rights = tuple(one for one in every if right == "both" or one.endswith(right))
    order = api.Delegate(
        to, rights, space_here(in_space), tuple(domain or ()), risk, seconds(duration)
    )
    step = client()(order)
    report(step, steps_table([step]), as_json=as_json)


@space.command()
def revoke(
    delegation: Annotated[str, typer.Argument(metavar="ID", help="From `agentbox space show`.")],
    as_json: AsJson = False,
) -> None:
    """End a delegation at once."""
    step = client()(api.RevokeDelegation(delegation))
    report(step, steps_table([step]), as_json=as_json)


def _participant(one: api.ParticipantInfo) -> tuple[str, ...]:
    return one.name, ", ".join(one.roles), one.key, " ".join(one.capabilities.get("worker", ()))


def _described(found: api.SpaceInfo) -> str:
    def named(*keys: str) -> str:
        return ", ".join(found.names[key] for key in keys)

    terms, policy = found.space, found.space.policy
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
        "attempts": str(policy.attempts),
        "approval": "by a human" if policy.human_approval else "",
    }
    return table(row for row in rows.items() if row[1])
