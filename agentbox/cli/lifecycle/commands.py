"""Starting a box, and asking how it is."""

from typing import Annotated

import typer

from agentbox.api.system import GetStatus, Status
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.terminal import AsJson, paragraphs, report, table
from agentbox.home import Home
from agentbox.identity.did import pubkey_of
from agentbox.nostr.nip19 import npub

commands = Group()

NEXT_STEPS = """\
Or try, in another terminal:
  agentbox chat "/note buy milk"
  agentbox pod ls /notes/
  agentbox help

Ctrl-C stops the box."""
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, help="Instead of server.port; 0 takes any.")
]


@commands.command()
def up(port: Port = None, as_json: AsJson = False) -> None:
    """Run the box in the foreground. A first run makes its keys, config, pods and assistant."""
    from agentbox.cli.lifecycle import foreground

    def greet(status: Status, way_in: str) -> None:
        text = paragraphs("agentbox is up.", _describe(status), way_in, NEXT_STEPS)
        report(status, text, as_json=as_json)

    foreground.serve(Home.default(), port, greet)


@commands.reports("init")
def init() -> Report:
    """Make the home without serving. What is already there is kept."""
    from agentbox.cli.lifecycle import foreground

    status = foreground.prepare(Home.default(), GetStatus())
    return Report(status, f"{_describe(status)}\n\nStart it with `agentbox up`.")


@commands.calls("status", GetStatus)
def status(found: Status) -> str:
    """Show the running box's identities and addresses."""
    return _describe(found)


def _describe(status: Status) -> str:
    rows = [("operator", npub(pubkey_of(status.operator)))]
    rows += [(f"agent {name}", npub(pubkey_of(did))) for name, did in status.agents.items()]
    rows += [("relay", status.relay), ("pod", status.pod), ("api", f"{status.api}openapi.json")]
    if status.sandbox != "starting":
        rows.append(("sandbox", status.sandbox))
    if status.on_hold:
        rows.append(("on hold", "restored from a backup; `agentbox resume` ends that"))
    return table([*rows, ("home", str(Home.default().path))])
