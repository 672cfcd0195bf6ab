"""The double-entry ledger of those who buy here. Every entry moves sats between two accounts."""

import time

import apsw

from agentbox.api import payments as api
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, Invalid
from agentbox.identity.did import did
from agentbox.mesh.peers import Peers
from agentbox.nostr.keys import HEX_32
from agentbox.storage.database import Transaction

# The box's own accounts. The first three are where balances come from, and the last where they go.
CREDITS, LIGHTNING, REWARDS, SALES = "credits", "lightning", "rewards", "sales"
_ACCOUNTS = "SELECT account, balance, credit_limit FROM ledger_accounts"
_ENTRIES = "SELECT seq, at, kind, source, target, sats, memo FROM ledger_entries"


def transfer(
    tx: Transaction,
    kind: str,
    source: str,
    target: str,
    sats: int,
    memo: str,
    reference: str | None = None,
) -> None:
    tx.execute(
        "INSERT INTO ledger_entries (at, kind, source, target, sats, memo, reference) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        (int(time.time()), kind, source, target, sats, memo, reference),
    )
    tx.execute(
        "INSERT INTO ledger_accounts (account, balance) VALUES (?1, -?3), (?2, ?3) "
        "ON CONFLICT DO UPDATE SET balance = balance + excluded.balance",
        (source, target, sats),
    )


def balance(db: apsw.Connection, account: str) -> api.Balance:
    row = db.execute(f"{_ACCOUNTS} WHERE account = ?", (account,)).get
    _, sats, credit_limit = row or (account, 0, 0)
    return api.Balance(_shown(account), sats, credit_limit)


def covers(db: apsw.Connection, account: str, sats: int) -> bool:
    held = balance(db, account)
    return held.balance_sats + held.credit_limit_sats >= sats


def _shown(account: str) -> str:
    return did(account) if HEX_32.fullmatch(account) else account


class LedgerOperations(Part):
    """The operator's view of the ledger, and the two ways in which they fund a key."""

    def __init__(self, core: Core, peers: Peers) -> None:
        self._core, self._peers = core, peers

    @api.ListBalances.handler
    async def _list(self, *_: object) -> list[api.Balance]:
        rows = await self._core.db.query(_ACCOUNTS)
        return [api.Balance(_shown(account), *amounts) for account, *amounts in rows]

    @api.GetBalance.handler
    async def _get(self, _: str, asked: api.GetBalance) -> api.Balance:
        return balance(self._core.db.reader, self._peers.resolve(asked.key))

    @api.CreditAccount.handler
    async def _credit(self, caller: str, asked: api.CreditAccount) -> api.Balance:
        key = self._peers.resolve(asked.key)
        sats = asked.sats
        if not sats:
            raise Invalid("A credit of 0 sats would change nothing. Give an amount.")
        entry = (CREDITS, key, sats) if sats > 0 else (key, CREDITS, -sats)

        def credit(tx: Transaction) -> api.Balance:
            same = "SELECT source, target, sats FROM ledger_entries WHERE reference = ?"
            if made := tx.execute(same, (asked.reference,)).get:
                if made != entry:
                    raise Conflict(f"{asked.reference} names another credit. Use a new reference.")
                return balance(tx, key)
            held = balance(tx, key).balance_sats
            if sats < 0 and held + sats < 0:
                raise Conflict(f"The balance is {held} sats. No more can be taken back.")
            if balance(tx, CREDITS).balance_sats - sats < -api.MAX_SATS:
                raise Invalid("The credits would add up to more than 21 million bitcoin.")
            transfer(tx, "credit", *entry, asked.memo, asked.reference)
            self._core.activity.record(tx, caller, "credit", did(key), amount_sats=sats)
            return balance(tx, key)

        return await self._core.db.write(credit)

    @api.SetCreditLimit.handler
    async def _set_limit(self, caller: str, asked: api.SetCreditLimit) -> api.Balance:
        key = self._peers.resolve(asked.key)
        return await self._core.db.write(lambda tx: self._limit(tx, caller, key, asked.sats))

    def _limit(self, tx: Transaction, actor: str, key: str, sats: int) -> api.Balance:
        tx.execute(
            "INSERT INTO ledger_accounts (account, credit_limit) VALUES (?1, ?2) "
            "ON CONFLICT DO UPDATE SET credit_limit = ?2",
            (key, sats),
        )
        self._core.activity.record(tx, actor, "credit-limit", did(key), amount_sats=sats)
        return balance(tx, key)

    def end_credit_limits(self, tx: Transaction, keys: list[str]) -> None:
        for key in keys:
            if balance(tx, key).credit_limit_sats:
                self._limit(tx, self._core.operator, key, 0)

    @api.ListEntries.handler
    async def _entries(self, _: str, asked: api.ListEntries) -> list[api.Entry]:
        key = self._peers.resolve(asked.key) if asked.key else None
        sides = ["source = ?3", "target = ?3"] if key else ["?3 IS NULL"]
        union = " UNION ALL ".join(f"{_ENTRIES} WHERE {side} AND seq < ?2" for side in sides)
        rows = await self._core.db.query(
            f"{union} ORDER BY seq DESC LIMIT ?1", (asked.limit, asked.before, key)
        )
        return [
            api.Entry(seq, at, kind, _shown(source), _shown(target), sats, memo)
            for seq, at, kind, source, target, sats, memo in rows
        ]
