"""Opening the web console."""

from html import escape
from typing import Annotated

import typer

from agentbox.api.console import CreateSignInLink
from agentbox.cli.shared.group import Group, call
from agentbox.cli.shared.terminal import AsJson, report
from agentbox.home import Home, write_private

commands = Group()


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


def open_in_browser(home: Home, url: str) -> None:
    """Other programs can read a browser's arguments, so the link goes by way of a private file."""
    import webbrowser

    page = home.path / "open.html"
    write_private(page, f'<meta http-equiv="refresh" content="0;url={escape(url)}">')
    webbrowser.open(page.as_uri())
