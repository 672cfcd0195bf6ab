"""Mail between boxes."""

import sys
from typing import Annotated, Any

import msgspec
import typer

from agentbox.api import mesh as api
from agentbox.cli.peers import Address
from agentbox.cli.terminal import (
    AsJson,
    read_input,
    report,
    table,
    warn,
)
from agentbox.client import Client
from agentbox.errors import AgentboxError, Invalid
from agentbox.nostr.nip19 import npub
from agentbox.times import seconds, utc

commands = typer.Typer()

Limit = Annotated[int, typer.Option(min=1, max=1000)]
_STATES = {
    "queued": "queued: no relay has it yet, and the box keeps trying",
    "accepted": "accepted by a relay, and not yet by the peer; the box keeps trying",
    "admitted": "admitted by the recipient's box",
}


@commands.command()
def send(
    address: Address,
    words: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]")] = None,
    kind: Annotated[api.EnvelopeKind, typer.Option(help="Other than chat, TEXT is JSON.")] = "chat",
    thread: Annotated[str | None, typer.Option(help="The id of the message answered.")] = None,
    ttl: Annotated[str, typer.Option(help="How long to keep trying.")] = "7d",
    reply: Annotated[bool, typer.Option("--reply", help="Wait for the answer.")] = False,
    wait: Annotated[
        float | None, typer.Option(min=0, max=3600, help="Seconds: 5, or 120 with --reply.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send TEXT, or standard input, to a peer's operator or agent, and show how far it got."""
    text = " ".join(words) if words else "" if sys.stdin.isatty() else read_input().strip()
    body: str | dict[str, Any] = text
    if kind != "chat":
        try:
            body = msgspec.json.decode(text or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            raise Invalid(f"The body of a {kind} is a JSON object: {error}.") from None
    wait, thread = (
        (120 if reply else 5) if wait is None else wait,
        thread and thread.strip().lower(),
    )
    if reply and sys.stderr.isatty():
        warn(f"Waiting up to {wait:g} s. An agent answers only after `peer allow` on its own box.")
    sent = Client.local()(api.Send(address, body, kind, thread, seconds(ttl), wait, reply))
    _show(sent, wants_reply=reply, as_json=as_json)


@commands.command()
def outbox(
    message_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Show what became of the latest messages that were sent, or of one."""
    if message_id:
        _show(Client.local()(api.GetSent(message_id)), wants_reply=False, as_json=as_json)
        return
    messages = Client.local()(api.ListSent(limit))
    rows = [
        (
            utc(m.sent_at),
            m.id,
            m.recipient_name or npub(m.recipient),
            m.kind,
            m.state,
            m.reason or "",
        )
        for m in messages
    ]
    report(messages, table(rows) or "Nothing was sent yet.", as_json=as_json)


@commands.command()
def inbox(
    limit: Limit = 50,
    after: Annotated[int | None, typer.Option(min=0, help="Go on from this `seq`.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the latest mail for the operator and the agents."""
    messages = Client.local()(api.ListInbox(limit, after))
    report(messages, "\n".join(map(_letter, messages)) or "No mail yet.", as_json=as_json)


def _show(sent: api.Sent, *, wants_reply: bool, as_json: bool) -> None:
    state = f"{sent.id} {_STATES.get(sent.state, f'{sent.state}: {sent.reason}')}"
    failure = None
    if sent.state not in _STATES:
        failure = state
    elif wants_reply and not sent.reply:
        failure = f"{state}. No reply came in time; `agentbox inbox` will show a later one."
    if as_json or not failure:
        report(sent, f"{state}\n{_letter(sent.reply)}" if sent.reply else state, as_json=as_json)
    if failure:
        raise AgentboxError(failure)


def _letter(mail: api.Received) -> str:
    """The text is indented, so that no message can pose as another's heading."""
    sender, to = mail.sender_name or npub(mail.sender), mail.recipient_name or npub(mail.recipient)
    heading = f"{utc(mail.arrived_at)}  {sender} -> {to}  {mail.kind}  {mail.id}"
    return "\n    ".join([heading, *mail.text.splitlines()])
