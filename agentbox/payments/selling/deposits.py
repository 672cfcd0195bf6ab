"""Funding an account by Lightning. Only the wallet's word that it was paid credits anything."""

import time
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from agentbox.api.payments import Sats
from agentbox.core.core import Core
from agentbox.core.rate import Bucket
from agentbox.errors import Invalid, NotFound, RateLimited, Unavailable
from agentbox.identity.did import did
from agentbox.mesh.peers import Peers
from agentbox.payments.lightning.nwc import Wallet
from agentbox.payments.selling import ledger
from agentbox.storage.database import Transaction

DEPOSIT_PATH = "/v1/pay/deposit"
INVOICE_SECONDS = 900
CLOCK_SLACK_SECONDS = 600
MOST_OPEN_PER_KEY = 20
_NO_WALLET = "This box cannot take Lightning now. Its operator can `agentbox ledger credit` you."


class Asked(Struct):
    amount_sats: Sats
    idempotency_key: Annotated[str, Meta(max_length=200)] | None = None
    txo_uri: object = None


class Deposit(Struct, frozen=True):
    payment_hash: str
    account: str
    key: str | None
    wallet: str
    invoice: str
    sats: int
    created_at: int
    expires_at: int
    state: str = "open"


class Deposits:
    def __init__(self, core: Core, peers: Peers, wallet: Wallet) -> None:
        self._core, self._peers, self._wallet = core, peers, wallet
        # Anyone can make a key, so strangers share an allowance that peers do not depend on.
        self._for_peers, self._for_strangers = Bucket(100, 5), Bucket(30, 0.2)

    async def open(self, account: str, body: bytes) -> Deposit:
        asked, now = _parse(body), int(time.time())
        waiting = self._select("state = 'open' AND account = ? AND expires_at > ?", account, now)
        for deposit in waiting:
            same = (deposit.key, deposit.sats) == (asked.idempotency_key, asked.amount_sats)
            if same and deposit.key and deposit.expires_at > now + INVOICE_SECONDS // 4:
                return deposit
        if len(waiting) >= MOST_OPEN_PER_KEY:
            raise RateLimited(f"{len(waiting)} invoices of yours are open. Pay one, or wait.")
        self._allow(account)
        try:
            wallet, memo = self._wallet.connection().wallet, f"Deposit for {did(account)}"
            made = await self._wallet.invoice(wallet, asked.amount_sats, memo, INVOICE_SECONDS)
        except Unavailable:  # Its cause names the wallet and its relays, which are private.
            raise Unavailable(_NO_WALLET) from None
        named = made.payment_hash, account, asked.idempotency_key, wallet, made.text
        deposit = Deposit(*named, made.sats, now, made.expires_at)
        await self._core.db.write(lambda tx: self._store(tx, deposit))
        return deposit

    async def status(self, account: str, payment_hash: str) -> Deposit:
        def find() -> Deposit:
            for deposit in self._select("payment_hash = ? AND account = ?", payment_hash, account):
                return deposit
            raise NotFound(f"You have no such deposit. Ask for one at {DEPOSIT_PATH}.")

        if (deposit := find()).state == "open":
            self._allow(account)
            await self.check(deposit)
        return find()

    def waiting(self) -> list[Deposit]:
        return self._select("state = 'open'")

    async def check(self, deposit: Deposit) -> None:
        too_late = time.time() > deposit.expires_at + CLOCK_SLACK_SECONDS
        try:
            found = await self._wallet.look_up(deposit.wallet, deposit.payment_hash)
        except Unavailable:
            return
        if found and found.settled:
            await self._core.db.write(lambda tx: self._end(tx, deposit, "credited"))
        elif too_late and not (found and found.state == "accepted"):
            await self._core.db.write(lambda tx: self._end(tx, deposit, "expired"))

    def _store(self, tx: Transaction, deposit: Deposit) -> None:
        row = msgspec.structs.astuple(deposit)
        tx.execute("INSERT OR IGNORE INTO deposits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        if not tx.changes():  # One payment must never credit two deposits.
            raise Unavailable(_NO_WALLET)

    def _end(self, tx: Transaction, deposit: Deposit, state: str) -> None:
        account, sats, name = deposit.account, deposit.sats, deposit.payment_hash
        tx.execute(
            "UPDATE deposits SET state = ? WHERE payment_hash = ? AND state = 'open'", (state, name)
        )
        if tx.changes() and state == "credited":
            ledger.transfer(tx, "deposit", ledger.LIGHTNING, account, sats, name)
            self._core.activity.record(
                tx, account, "deposit", f"urn:lightning:{name}", amount_sats=sats
            )

    def _allow(self, account: str) -> None:
        if not (self._for_peers if self._peers.of(account) else self._for_strangers).take():
            raise RateLimited("The wallet is being asked too often. Try again in a minute.")

    def _select(self, where: str, *bindings: str | int) -> list[Deposit]:
        rows = self._core.db.reader.execute(f"SELECT * FROM deposits WHERE {where}", bindings)
        return [Deposit(*row) for row in rows]


def _parse(body: bytes) -> Asked:
    try:
        asked = msgspec.json.decode(body, type=Asked)
    except (ValueError, RecursionError) as error:
        raise Invalid(f'{error}. Send {{"amount_sats": N}} to get a Lightning invoice.') from None
    if asked.txo_uri is not None:
        raise Invalid("A claimed output is not credited. Leave txo_uri out to get an invoice.")
    return asked
