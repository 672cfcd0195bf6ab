"""Mail between boxes."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from agentbox.api import mesh as api
from agentbox.cli.peers import Address
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import json_object, normalized, read_input, table, warn
from agentbox.client import Client
from agentbox.client.blossom import attachment
from agentbox.errors import Invalid
from agentbox.mesh.protocol import attachments
from agentbox.nostr.nip19 import npub
from agentbox.times import seconds, utc

commands = Group()

LIMIT = Parameter("--limit", min=1, max=1000)
AFTER = Parameter("--after", min=0, help="Go on from this `seq`.")
_STATES = {
    "queued": "queued: no relay has it yet, and the box keeps trying",
    "accepted": "accepted by a relay, and not yet by the peer; the box keeps trying",
    "admitted": "admitted by the recipient's box",
}


@commands.reports("send")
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
    attach: Annotated[
        list[Path] | None, typer.Option(exists=True, dir_okay=False, help="A file to send along.")
    ] = None,
) -> Report:
    """Send TEXT, or standard input, to a peer's operator or agent, and show how far it got."""
    text = " ".join(words or ())
    if not words and not sys.stdin.isatty():
        text = read_input().strip()
    body: str | dict[str, Any] = text
    if kind != "chat":
        body = json_object(text or "{}", f"The body of a {kind} is a JSON object: {{error}}.")
    if attach:
        if kind != "chat":
            raise Invalid("Only a chat message can have files. Leave out --kind or --attach.")
        with progress("Uploading"):
            files = [attachment(Client.local(), path) for path in attach]
        body = {"text": text, "attachments": files}
    if wait is None:
        wait = 120 if reply else 5
    if reply and sys.stderr.isatty():
        warn(f"Waiting up to {wait:g} s. An agent answers only after `peer allow` on its own box.")
    thread = thread and normalized(thread)
    sent = call(api.Send(address, body, kind, thread, seconds(ttl), wait, reply))
    return _delivery(sent, wants_reply=reply)


@commands.reports("outbox")
def outbox(
    message_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 50,
) -> Report:
    """Show what became of the latest messages that were sent, or of one."""
    if message_id:
        return _delivery(call(api.GetSent(message_id)), wants_reply=False)
    messages = call(api.ListSent(limit))
    text = table(map(_row, messages), ["SENT", "ID", "TO", "KIND", "STATE", "REASON"])
    return Report(messages, text or "Nothing was sent yet.")


@commands.calls("inbox", api.ListInbox, LIMIT, AFTER)
def inbox(messages: list[api.Received]) -> str:
    """Show the latest mail for the operator and the agents."""
    return "\n".join(map(_message, messages)) or "No mail yet."


def _row(sent: api.Sent) -> tuple[str, ...]:
    recipient = sent.recipient_name or npub(sent.recipient)
    return utc(sent.sent_at), sent.id, recipient, sent.kind, sent.state, sent.reason or ""


def _delivery(sent: api.Sent, *, wants_reply: bool) -> Report:
    if sent.state not in _STATES:
        return Report(sent, "", [f"error: {sent.id} {sent.state}: {sent.reason}"], failed=True)
    state = f"{sent.id} {_STATES[sent.state]}"
    if sent.reply:
        return Report(sent, f"{state}\n{_message(sent.reply)}")
    if wants_reply:
        error = f"error: {state}. No reply came in time; `agentbox inbox` will show a later one."
        return Report(sent, "", [error], failed=True)
    return Report(sent, state)


def _message(mail: api.Received) -> str:
    """The text is indented, so that no message can pose as another's heading."""
    sender = mail.sender_name or npub(mail.sender)
    recipient = mail.recipient_name or npub(mail.recipient)
    heading = f"{utc(mail.arrived_at)}  {sender} -> {recipient}  {mail.kind}  {mail.id}"
    files = attachments.of_envelope(mail.body) if mail.kind == "chat" else ()
    text = "\n".join([mail.text, *(f"Attached: {f.name} {f.source['url']}" for f in files)])
    return "\n    ".join([heading, *text.splitlines()])
