"""Spending: buying, the receipts, the budget and the wallet."""

import secrets
import sys
import time
from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

from agentbox.api import payments as api
from agentbox.api.receipts import SearchReceipts
from agentbox.api.settings import ApplySettings
from agentbox.cli.harness import as_agent
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.terminal import AsJson, plain, read_secret, report, say, table, warn
from agentbox.client import Client, pay_fetch
from agentbox.config import Settings
from agentbox.config import file as config
from agentbox.config.payments import WALLET_SECRET
from agentbox.errors import Invalid, TooLarge
from agentbox.home import Home
from agentbox.identity.secrets import Secrets
from agentbox.times import seconds, utc

Result = TypeVar("Result", api.Fetched, api.Receipt)
MAX_DATA_BYTES = 11 * 1024 * 1024  # As base64, it must fit an API request.

commands = Group()
wallet = commands.group("wallet", "Use a Lightning wallet by Nostr Wallet Connect.")

Sats = Annotated[int, typer.Argument(min=1, max=api.MAX_SATS)]
Memo = Annotated[str, typer.Option(help="A note to keep with it.")]
Key = Annotated[str | None, typer.Option(help="Repeat a payment's key, and it is not paid twice.")]
Wait = Annotated[str, typer.Option(help="How long to wait for approval, such as 30s; 0 for not.")]
Limit = Annotated[int, typer.Option(min=1, max=10_000, help="How many to show.")]


@commands.command()
def fetch(
    url: str,
    method: Annotated[str | None, typer.Option("--method", "-X")] = None,
    header: Annotated[list[str] | None, typer.Option("--header", "-H", help="Name: value.")] = None,
    data: Annotated[
        str | None, typer.Option("--data", "-d", help="The body, or - for standard input.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="Buy as this agent, on its budget.")] = None,
    key: Key = None,
    wait: Wait = "2m",
    as_json: AsJson = False,
) -> None:
    """Print what a URL answers, paying for it under the spend policy."""
    if not all(":" in line for line in header or []):
        raise Invalid("Give each header as 'Name: value'.")
    headers = dict(line.split(":", 1) for line in header or [])
    body = sys.stdin.buffer.read(MAX_DATA_BYTES + 1) if data == "-" else data
    if body and len(body) > MAX_DATA_BYTES:
        raise TooLarge(f"A request's body may have {MAX_DATA_BYTES} bytes. Send less.")
    verb = method or ("GET" if data is None else "POST")
    box = as_agent(Client, agent) if agent else None

    def attempt(key: str, wait_seconds: int) -> api.Fetched:
        return pay_fetch(
            url, verb, headers=headers, content=body, key=key, wait_seconds=wait_seconds, box=box
        )

    got = _until_approved(attempt, key, wait)
    receipt = got.receipt
    if as_json:
        report(got, "", as_json=True)
    elif got.ok or not receipt or receipt.outcome == "paid":
        _write(got.content)
    if receipt:
        warn(_summary(receipt))
    if not got.ok:
        if not receipt or receipt.outcome == "paid":
            warn(f"error: {got.url} answered HTTP {got.status}.")
        raise typer.Exit(1)


@commands.command()
def receipts(
    agent: Annotated[str | None, typer.Option(help="Only this agent's, or `operator`.")] = None,
    key: Annotated[str | None, typer.Option(help="Only the attempts under this key.")] = None,
    query: Annotated[str, typer.Option(help="Only those that hold all these words.")] = "",
    limit: Limit = 50,
    before: Annotated[int | None, typer.Option(min=1, help="Where the last list ended.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the attempts to pay, newest first."""
    page = Client.local()(SearchReceipts(query, agent, key, limit=limit, before=before))
    found = page.receipts
    rows = []
    for r in found:
        payer = r.agent or "operator"
        rows.append((utc(r.created_at), payer, _cost(r), r.outcome, r.memo, r.key, r.reason or ""))
    text = table(rows, ["TIME", "PAYER", "COST", "OUTCOME", "FOR", "KEY", "REASON"])
    report(found, text or "Nothing has been bought yet.", as_json=as_json)
    if page.next:
        warn(f"There are {page.total:,}. For more, add --before {page.next}.")


@commands.command()
def budget(as_json: AsJson = False) -> None:
    """Show the spend policy, who spent what today and where, and what is left."""
    b = Client.local()(api.GetBudget())
    lines = [] if b.enabled else ["Spending is off; payments.consumer.enabled turns it on."]
    held = f" ({b.held_sats} held for unknown outcomes)" if b.held_sats else ""
    lines += [
        f"{b.day} UTC: {b.spent_sats} of {b.daily_budget_sats} sats spent{held}, "
        f"{b.left_sats} left.",
        f"At most {b.max_sats_per_call} sats a call; "
        f"over {b.approval_threshold_sats} needs approval.",
        f"Sellers: {', '.join(b.allow_origins) or 'none yet'}.",
        table(map(_payer, b.payers), ["PAYER", "TODAY", "BUDGET", "SELLERS"]),
    ]
    report(b, "\n".join(lines), as_json=as_json)


@wallet.command()
def connect() -> None:
    """Store a wallet's nostr+walletconnect:// link, which is read from standard input."""
    from agentbox.core.addresses import Addresses
    from agentbox.nostr import nip47

    home = Home.default()
    uri = read_secret("Connection")
    connection = nip47.parse_connection(uri)
    settings = config.load(home.config)
    Secrets(home).set(WALLET_SECRET, uri)
    say("The wallet is stored. `agentbox wallet status` checks it.")
    server = settings.server
    running = home.running_url()
    port = int(running.rpartition(":")[2]) if running else server.port
    here = Addresses(server.host, port, server.public_urls)
    needed = [connection.wallet, connection.client.pubkey]

    def with_needed(now: Settings) -> list[str]:
        return list(dict.fromkeys([*now.relay.wallet_keys, *needed]))

    if any(map(here.is_relay, connection.relays)) and set(needed) - set(settings.relay.wallet_keys):
        config.change(home.config, {("relay", "wallet_keys"): with_needed})
        say("It uses this box's relay, so its keys are now in relay.wallet_keys.")
        if running:
            Client.local()(ApplySettings())


@wallet.command()
def disconnect() -> None:
    """Forget the wallet. Revoke the connection in the wallet too."""
    Secrets(Home.default()).remove(WALLET_SECRET)
    say("The wallet is forgotten.")


@wallet.command()
def status(as_json: AsJson = False) -> None:
    """Reach the wallet, and show its balance."""
    found = Client.local()(api.GetWallet())
    held = "its balance is hidden" if found.balance_sats is None else f"{found.balance_sats} sats"
    report(found, f"The wallet answers on {', '.join(found.relays)}: {held}.", as_json=as_json)


@wallet.command()
def invoice(sats: Sats, memo: Memo = "", as_json: AsJson = False) -> None:
    """Print a Lightning invoice that pays into the wallet."""
    made = Client.local()(api.MakeInvoice(sats, memo))
    report(made, made.invoice, as_json=as_json)


@wallet.command("top-up")
def top_up(
    seller: Annotated[str, typer.Argument(help="A peer's alias, or a box's URL.")],
    sats: Sats,
    key: Key = None,
    wait: Wait = "2m",
    as_json: AsJson = False,
) -> None:
    """Pay into your account on another box's ledger, under the spend policy."""
    box = Client.local()
    receipt = _until_approved(lambda *rest: box(api.TopUp(seller, sats, *rest)), key, wait)
    paid = receipt.outcome == "paid"
    report(receipt, _summary(receipt) if paid else "", as_json=as_json)
    if not paid:
        warn(_summary(receipt))
        raise typer.Exit(1)


def _until_approved(attempt: Callable[[str, int], Result], key: str | None, wait: str) -> Result:
    """`attempt` takes the key, and how many seconds to wait for approval."""
    key = (key or secrets.token_hex(8)).strip()
    deadline = time.monotonic() + (0 if wait.strip() == "0" else seconds(wait))
    try:
        result = attempt(key, 0)
        while (left := round(deadline - time.monotonic())) >= 1:
            receipt = result.receipt if isinstance(result, api.Fetched) else result
            if receipt is None or receipt.outcome != "pending-approval":
                break
            warn(f"{_cost(receipt)} needs approval: `agentbox approve {receipt.approval}`.")
            result = attempt(key, min(left, 600))
    except KeyboardInterrupt:
        warn(f"The box may still pay. To go on without paying twice, add --key {key}.")
        raise
    return result


def _summary(receipt: api.Receipt) -> str:
    if receipt.outcome == "paid":
        return f"Paid {_cost(receipt)} to {receipt.origin} (--key {receipt.key})."
    again = "" if receipt.settled else f" (--key {receipt.key})"
    return f"{receipt.outcome}, {receipt.reason}: {receipt.message}{again}"


def _payer(payer: api.Allowance) -> tuple[str, ...]:
    return (
        f"{payer.agent} (removed)" if payer.removed else payer.agent or "operator",
        f"{payer.spent_sats} spent",
        f"{payer.left_sats} left",
        ", ".join(f"{sats} to {origin}" for origin, sats in payer.by_origin.items()),
    )


def _cost(receipt: api.Receipt) -> str:
    fee = f" + {receipt.fee_sats} fee" if receipt.fee_sats else ""
    return f"{receipt.amount_sats} sats{fee}"


def _write(body: bytes) -> None:
    if sys.stdout.isatty():
        body = plain(body.decode(errors="replace")).removesuffix("\n").encode() + b"\n"
    sys.stdout.buffer.write(body)
    sys.stdout.flush()
