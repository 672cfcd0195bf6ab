"""Starting a box, and asking how it is."""

from typing import Annotated

import typer

from agentbox.api.system import GetStatus, Status
from agentbox.cli.shared.terminal import AsJson, report, table
from agentbox.client import Client
from agentbox.home import Home
from agentbox.identity.did import pubkey_of
from agentbox.nostr.nip19 import npub

commands = typer.Typer()

NEXT_STEPS = """\
Try, in another terminal:
  agentbox chat "/note buy milk"
  agentbox pod ls /notes/
  agentbox pair NPUB    # then message the assistant from that key's Nostr app

Ctrl-C stops the box."""


@commands.command()
def up(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Instead of server.port; 0 takes any.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the box in the foreground. A first run makes its keys, config, pods and assistant."""
    from agentbox.cli.lifecycle import foreground

    home = Home.default()

    def greet(status: Status) -> None:
        report(
            status, f"agentbox is up.\n\n{_describe(status, home)}\n\n{NEXT_STEPS}", as_json=as_json
        )

    foreground.serve(home, port, greet)


@commands.command()
def init(as_json: AsJson = False) -> None:
    """Make the home without serving. What is already there is kept."""
    from agentbox.cli.lifecycle import foreground

    status = foreground.prepare(home := Home.default(), GetStatus())
    report(status, f"{_describe(status, home)}\n\nStart it with `agentbox up`.", as_json=as_json)


@commands.command()
def status(as_json: AsJson = False) -> None:
    """Show the running box's identities and addresses."""
    found = Client.local(home := Home.default())(GetStatus())
    report(found, _describe(found, home), as_json=as_json)


def _describe(status: Status, home: Home) -> str:
    agents = [(f"agent {name}", npub(pubkey_of(did))) for name, did in status.agents.items()]
    return table(
        [
            ("operator", npub(pubkey_of(status.operator))),
            *agents,
            ("relay", status.relay),
            ("pod", status.pod),
            ("api", f"{status.api}openapi.json"),
            *([("sandbox", status.sandbox)] if status.sandbox != "starting" else []),
            *(
                [("on hold", "restored from a backup; `agentbox resume` ends that")]
                * status.on_hold
            ),
            ("home", str(home.path)),
        ]
    )
