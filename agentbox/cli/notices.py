"""Telling the operator, and what they were told."""

import sys
from typing import Annotated

import typer

from agentbox.api import notices as api
from agentbox.cli.history import local_time
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.terminal import read_input
from agentbox.errors import TooLarge

commands = Group()


@commands.reports("notify")
def notify(words: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]")] = None) -> Report:
    """Send TEXT, or standard input, to your paired devices and the console."""
    text = " ".join(words or ())
    if not words and not sys.stdin.isatty():
        text = read_input()
    if len(text) > api.MAX_NOTICE_CHARACTERS:
        raise TooLarge(
            f"A notice holds {api.MAX_NOTICE_CHARACTERS:,} characters, and this has {len(text):,}. "
            "Send its end with `tail`, or store it with `agentbox pod put`."
        )
    told = call(api.Notify(text))
    if not told.devices:
        return Report(told, "No device is paired; it is in the console and `agentbox notices`.")
    return Report(told, "Sent." if told.sent else "It follows in a minute, with others.")


@commands.calls("notices", api.ListNotices, "--before --limit")
def list_notices(notices: list[api.Notice], request: api.ListNotices) -> Report:
    text = "\n".join(map(_notice, notices)) or "There are none."
    is_cut = len(notices) == request.limit
    more = [f"More may follow: add --before {notices[-1].id}."] if is_cut else []
    return Report(notices, text, more)


def _notice(notice: api.Notice) -> str:
    """The text is indented, so that no notice can pose as another's heading."""
    heading = f"{local_time(notice.at)}  {notice.agent}  {notice.reason}"
    return "\n    ".join([heading, *notice.text.splitlines()])
