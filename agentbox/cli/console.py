"""Opening the web console, and the devices that reach the box."""

import os
import sys
from collections.abc import Awaitable, Callable
from html import escape
from typing import Annotated

import typer

from agentbox.api import devices as api
from agentbox.api.console import CreateSignInLink, SignInLink
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.reachability import CURE
from agentbox.cli.shared.terminal import AsJson, report, table, warn
from agentbox.home import Home, write_private
from agentbox.times import utc

GREETING_LINK_MINUTES = 15

commands = Group()
device = commands.group("device", "See, name and pair the phones and browsers that reach the box.")


@commands.command("open")
def open_console(
    browser: Annotated[bool, typer.Option(help="Start the browser too.")] = True,
    public: Annotated[bool, typer.Option("--public", help="A link for another device.")] = False,
    as_json: AsJson = False,
) -> None:
    """Sign in to the web console, by a link that works once."""
    link = call(CreateSignInLink(public))
    text = f"This link signs one browser in, within two minutes:\n{link.url}"
    report(link, text, as_json=as_json)
    if browser and not public and not as_json:
        open_in_browser(Home.default(), link.url)


@device.calls("list", api.ListDevices, "--query --after --limit")
def list_devices(page: api.DevicePage) -> Report:
    rows = [
        (one.name, one.kind, utc(one.used_at) if one.used_at else "never", one.npub or one.id)
        for one in page.devices
    ]
    text = table([("NAME", "KIND", "LAST USED", "ID"), *rows]) if rows else "There are none."
    more = [f"There are {page.total}. For more, add --after {page.next}."] if page.next else []
    return Report(page.devices, text, more)


@device.calls("rename", api.RenameDevice, "id name")
def rename(renamed: api.Device) -> str:
    return f"It is now named {renamed.name}."


@device.command("pair")
def pair_browser(as_json: AsJson = False) -> None:
    """Pair a phone's browser by a QR code. For a Nostr app, use `agentbox pair`."""
    invitation = call(api.InviteBrowser())
    if not as_json:
        import segno

        segno.make(invitation.url, error="L").terminal(compact=True)
    text = f"Scan this, or open the link, by {utc(invitation.expires_at)}:\n{invitation.url}"
    report(invitation, text, as_json=as_json)
    if not invitation.url.startswith("https:"):
        warn(f"warning: A phone cannot use that address. {CURE}")


async def way_into_the_console(
    ask: Callable[[CreateSignInLink], Awaitable[SignInLink]], base: str
) -> str:
    """A link that signs in is only for a person's terminal, and never for a log."""
    is_a_containers_log = os.getpid() == 1
    if is_a_containers_log or not (os.isatty(0) and sys.stdout and sys.stdout.isatty()):
        return f"The console is at {base}/console/. `agentbox open` signs you in."
    link = await ask(CreateSignInLink(seconds=GREETING_LINK_MINUTES * 60))
    return (
        f"Open the console. This link signs you in once, within {GREETING_LINK_MINUTES} minutes:\n"
        f"  {link.url}"
    )


def open_in_browser(home: Home, url: str) -> None:
    """Other programs can read a browser's arguments, so the link goes by way of a private file."""
    import webbrowser

    page = home.path / "open.html"
    write_private(page, f'<meta http-equiv="refresh" content="0;url={escape(url)}">')
    webbrowser.open(page.as_uri())
