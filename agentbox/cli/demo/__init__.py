"""A tour of the whole product, on real boxes in a temporary folder."""

import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from agentbox.api.console import CreateSignInLink
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.terminal import say

commands = Group()


@commands.command()
def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Stay up, to explore the console.")] = False,
) -> None:
    """See it all in under a minute, with no model and no network. Your own box is not touched."""
    from agentbox.cli.console import open_in_browser
    from agentbox.cli.demo import script
    from agentbox.cli.demo.boxes import boxes

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0 if keep else 1))
    say("Starting two real boxes, Alice's and Bob's. Only what is marked (scripted) is staged.")
    with boxes("alice", "bob") as (alice, bob):
        script.run(alice, bob)
        if not keep:
            say("\nThat is all. `agentbox demo --keep` leaves the console open to explore.")
            return
        link = alice(CreateSignInLink())
        say(f"\nAlice's console: {link.url}")
        say(f"For a new link: AGENTBOX_HOME={alice.home.path} agentbox open")
        say("Ctrl-C stops both boxes and deletes them.")
        open_in_browser(alice.home, link.url)
        with suppress(KeyboardInterrupt):
            signal.pause()
