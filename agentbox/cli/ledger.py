"""The accounts of those who buy here."""

from typing import Annotated

import typer

from agentbox.api import payments as api
from agentbox.cli.payments import Limit, Memo, Sats
from agentbox.cli.terminal import AsJson, report, table
from agentbox.client import Client
from agentbox.times import utc

commands = typer.Typer()
ledger = typer.Typer(no_args_is_help=True)
commands.add_typer(ledger, name="ledger", help="Manage the accounts of those who buy here.")

Account = Annotated[
    str, typer.Argument(metavar="KEY", help="Hex, npub, did:nostr, or a peer's ALIAS[/AGENT].")
]


@ledger.command()
def credit(
    key: Account,
    sats: Sats,
    memo: Memo = "",
    reference: Annotated[
        str | None, typer.Option(help="Credit it once, however often run.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add to what a key may spend here."""
    _show(Client.local()(api.CreditAccount(key, sats, memo, reference)), as_json)


@ledger.command()
def debit(key: Account, sats: Sats, memo: Memo = "", as_json: AsJson = False) -> None:
    """Take back a credit that was a mistake, or that you have paid out."""
    _show(Client.local()(api.CreditAccount(key, -sats, memo)), as_json)


@ledger.command("limit")
def credit_limit(
    key: Account,
    sats: Annotated[int, typer.Argument(min=0, max=api.MAX_SATS)],
    as_json: AsJson = False,
) -> None:
    """Let a key, or a peer with all its agents, owe up to so much."""
    _show(Client.local()(api.SetCreditLimit(key, sats)), as_json)


@ledger.command()
def balance(key: Account, as_json: AsJson = False) -> None:
    """Show what a key holds here."""
    _show(Client.local()(api.GetBalance(key)), as_json)


@ledger.command()
def accounts(as_json: AsJson = False) -> None:
    """List every account. The balances add up to zero."""
    found = Client.local()(api.ListBalances())
    rows = ((held.account, _holding(held)) for held in found)
    report(found, table(rows) or "The ledger is empty.", as_json=as_json)


@ledger.command()
def entries(
    key: Annotated[str | None, typer.Argument(help="Only this key's or peer's.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the entries, newest first."""
    found = Client.local()(api.ListEntries(key, limit))
    rows = (
        (utc(e.at), e.kind, f"{e.sats} sats", f"{e.source} > {e.target}", e.memo) for e in found
    )
    report(found, table(rows) or "There are no entries.", as_json=as_json)


def _holding(held: api.Balance) -> str:
    limit = f", and may owe {held.credit_limit_sats}" if held.credit_limit_sats else ""
    return f"{held.balance_sats} sats{limit}"


def _show(held: api.Balance, as_json: bool) -> None:
    report(held, _holding(held), as_json=as_json)
