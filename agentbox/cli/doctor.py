"""Checking a box, with the cure for each fault."""

from collections.abc import Callable
from http.client import HTTPException
from typing import Literal

import msgspec
import typer
from msgspec import Struct

from agentbox.api.system import GetStatus
from agentbox.cli.reachability import phone_problem
from agentbox.cli.terminal import AsJson, report, table
from agentbox.client import Client
from agentbox.config.file import load
from agentbox.errors import AgentboxError, Unavailable
from agentbox.home import Home
from agentbox.identity.did import pubkey_of

commands = typer.Typer()
ANSWER_SECONDS = 10


class Finding(Struct):
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str


class Advice(Unavailable):
    """Worth knowing, and no fault."""


def _config(home: Home) -> str:
    load(home.config)
    return f"{home.config} is valid"


def _running(home: Home) -> str:
    (box := Client.local(home))(GetStatus())
    return f"answers at {box.url}"


def _phone(home: Home) -> str:
    """Ask for the relay's description at its public URL, as a phone's app first does."""
    from urllib.request import Request, urlopen

    status = Client.local(home)(GetStatus())
    url = status.relay.replace("ws", "http", 1)
    try:
        request = Request(url, headers={"Accept": "application/nostr+json"})
        with urlopen(request, timeout=ANSWER_SECONDS) as reply:
            found = msgspec.json.decode(reply.read(65536), type=dict[str, object]).get("pubkey")
    except (OSError, ValueError, HTTPException) as error:
        raise Unavailable(
            f"{url} does not lead to a relay ({error}). Check the proxy and its certificate."
        ) from None
    if found != pubkey_of(status.operator):
        raise Unavailable(f"{url} leads to another relay. Check server.public_urls.")
    _check_websocket(status.relay)
    if problem := phone_problem(status.relay):
        raise Advice(problem)
    return f"{status.relay} leads to this box, over TLS"


def _check_websocket(relay: str) -> None:
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import connect

    try:
        connect(relay, open_timeout=ANSWER_SECONDS).close()
    except (OSError, WebSocketException) as error:
        raise Unavailable(
            f"{relay} takes no WebSocket ({error}). Make the proxy pass the Upgrade header."
        ) from None


CHECKS: dict[str, Callable[[Home], str]] = {"config": _config, "box": _running, "phone": _phone}


@commands.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the box, and say how to cure what is wrong."""
    findings = [_finding(name, check) for name, check in CHECKS.items()]
    report(findings, table((f.status, f.check, f.message) for f in findings), as_json=as_json)
    raise typer.Exit(any(finding.status == "failed" for finding in findings))


def _finding(name: str, check: Callable[[Home], str]) -> Finding:
    try:
        return Finding(name, "ok", check(Home.default()))
    except AgentboxError as error:
        return Finding(name, "warning" if isinstance(error, Advice) else "failed", str(error))
