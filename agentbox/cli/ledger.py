"""The accounts of those who buy here."""

from functools import partial

from agentbox.api import payments as api
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.terminal import table
from agentbox.times import utc

commands = Group()
ledger = commands.group("ledger", "Manage the accounts of those who buy here.")

ACCOUNT = Parameter("key", metavar="KEY", help="Hex, npub, did:nostr, or a peer's ALIAS[/AGENT].")
WHOSE = Parameter("key", help="Only this key's or peer's.")
LIMIT = Parameter("--limit", min=1, max=10_000, help="How many to show.")
MEMO = Parameter("--memo", help="A note to keep with it.")
REFERENCE = Parameter("--reference", help="Credit it once, however often run.")
_sats = partial(Parameter, "sats", max=api.MAX_SATS)


def _negative(sats: int) -> int:
    return -sats


def _balance(held: api.Balance) -> str:
    limit = f", and may owe {held.credit_limit_sats}" if held.credit_limit_sats else ""
    return f"{held.balance_sats} sats{limit}"


@ledger.calls("credit", api.CreditAccount, ACCOUNT, _sats(min=1), MEMO, REFERENCE)
def credit(held: api.Balance) -> str:
    """Add to what a key may spend here."""
    return _balance(held)


@ledger.calls("debit", api.CreditAccount, ACCOUNT, _sats(min=1, parse=_negative), MEMO)
def debit(held: api.Balance) -> str:
    """Take back a credit that was a mistake, or that you have paid out."""
    return _balance(held)


ledger.calls("limit", api.SetCreditLimit, ACCOUNT, _sats(min=0), says=_balance)
ledger.calls("balance", api.GetBalance, ACCOUNT, says=_balance)


@ledger.calls("accounts", api.ListBalances)
def accounts(found: list[api.Balance]) -> str:
    """List every account. The balances add up to zero."""
    rows = ((held.account, _balance(held)) for held in found)
    return table(rows, ["ACCOUNT", "BALANCE"]) or "The ledger is empty."


@ledger.calls("entries", api.ListEntries, WHOSE, LIMIT)
def entries(found: list[api.Entry]) -> str:
    """List the entries, newest first."""
    rows = (
        (utc(e.at), e.kind, f"{e.sats} sats", f"{e.source} > {e.target}", e.memo) for e in found
    )
    return table(rows, ["TIME", "KIND", "AMOUNT", "FROM > TO", "MEMO"]) or "There are no entries."
