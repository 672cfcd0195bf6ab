"""Funding an account by Lightning. Only the wallet's word that it was paid credits anything."""

import logging
import time
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from agentbox.api.payments import Sats
from agentbox.core.core import Core, Part
from agentbox.core.rate import Bucket
from agentbox.errors import Invalid, NotFound, RateLimited, Unavailable
from agentbox.identity.did import did
from agentbox.jobs.job import Job
from agentbox.mesh.peers import Peers
from agentbox.payments.jobs import LookUpDeposit, next_look_up
from agentbox.payments.lightning.nwc import Wallet
from agentbox.payments.selling import ledger
from agentbox.storage.database import Transaction, Write

DEPOSIT_PATH = "/v1/pay/deposit"
INVOICE_SECONDS = 900
CLOCK_SLACK_SECONDS = 600
MOST_OPEN_PER_KEY = 20
_NO_WALLET = "This box cannot take Lightning now. Its operator can `agentbox ledger credit` you."

log = logging.getLogger(__name__)


class DepositRequest(Struct):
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


_COLUMNS = ", ".join(Deposit.__struct_fields__)


class Deposits(Part):
    def __init__(self, core: Core, peers: Peers, wallet: Wallet) -> None:
        self._core, self._peers, self._wallet = core, peers, wallet
        # Anyone can make a key, so strangers share an allowance that peers do not depend on.
        self._for_peers = Bucket(100, 5)
        self._for_strangers = Bucket(30, 0.2)

    async def open(self, account: str, body: bytes) -> Deposit:
        asked = _parse(body)
        key, sats = asked.idempotency_key, asked.amount_sats
        now = int(time.time())
        waiting = self._select("state = 'open' AND account = ? AND expires_at > ?", account, now)
        for deposit in waiting:
            same = (deposit.key, deposit.sats) == (key, sats)
            if same and deposit.key and deposit.expires_at > now + INVOICE_SECONDS // 4:
                return deposit
        if len(waiting) >= MOST_OPEN_PER_KEY:
            raise RateLimited(f"{len(waiting)} invoices of yours are open. Pay one, or wait.")
        self._allow(account)
        try:
            wallet = self._wallet.connection().wallet
            memo = f"Deposit for {did(account)}"
            made = await self._wallet.invoice(wallet, sats, memo, INVOICE_SECONDS)
        except Unavailable:  # Its cause names the wallet and its relays, which are private.
            raise Unavailable(_NO_WALLET) from None
        deposit = Deposit(
            made.payment_hash, account, key, wallet, made.text, sats, now, made.expires_at
        )
        await self._core.db.write(lambda tx: self._store(tx, deposit))
        return deposit

    async def status(self, account: str, payment_hash: str) -> Deposit:
        if not self._select("payment_hash = ? AND account = ?", payment_hash, account):
            raise NotFound(f"You have no such deposit. Ask for one at {DEPOSIT_PATH}.")
        if (deposit := self._get(payment_hash)).state == "open":
            self._allow(account)
            with suppress(Unavailable):
                if ending := await self._ending(deposit):
                    await self._core.db.write(ending)
        return self._get(payment_hash)

    @LookUpDeposit.handler
    async def _run_look_up(self, job: LookUpDeposit) -> Write | None:
        if (deposit := self._get(job.payment_hash)).state != "open":
            return None
        return await self._ending(deposit) or partial(self._schedule_look_up, deposit=deposit)

    def on_job_given_up(self, tx: Transaction, job: Job, reason: str) -> None:
        """The deposit stays open, so it is still credited when its depositor asks about it."""
        if isinstance(job, LookUpDeposit):
            deposit = self._get(job.payment_hash)
            log.warning(
                "a deposit of %d sats for %s may be paid, and is no longer looked up: %s "
                "Its depositor can claim it with GET %s",
                deposit.sats,
                did(deposit.account),
                reason,
                f"{DEPOSIT_PATH}/{deposit.payment_hash}",
            )
            self._record(tx, deposit, "error")

    async def _ending(self, deposit: Deposit) -> Write | None:
        """Ask the wallet, and give the write that ends the deposit if it is paid or too old."""
        too_late = time.time() > deposit.expires_at + CLOCK_SLACK_SECONDS
        found = await self._wallet.look_up(deposit.wallet, deposit.payment_hash)
        if found and found.settled:
            return lambda tx: self._end(tx, deposit, "credited")
        if too_late and not (found and found.says("accepted")):
            return lambda tx: self._end(tx, deposit, "expired")
        return None

    def _store(self, tx: Transaction, deposit: Deposit) -> None:
        insert = f"INSERT OR IGNORE INTO deposits ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        tx.execute(insert, msgspec.structs.astuple(deposit))
        if not tx.changes():  # One payment must never credit two deposits.
            raise Unavailable(_NO_WALLET)
        self._schedule_look_up(tx, deposit)

    def _schedule_look_up(self, tx: Transaction, deposit: Deposit) -> None:
        job = LookUpDeposit(deposit.payment_hash)
        self._core.jobs.put(tx, job, at=next_look_up(deposit.created_at))

    def _end(self, tx: Transaction, deposit: Deposit, state: str) -> None:
        name = deposit.payment_hash
        update = "UPDATE deposits SET state = ? WHERE payment_hash = ? AND state = 'open'"
        tx.execute(update, (state, name))
        if tx.changes() and state == "credited":
            ledger.transfer(tx, "deposit", ledger.LIGHTNING, deposit.account, deposit.sats, name)
            self._record(tx, deposit, "ok")
        self._core.jobs.cancel(tx, LookUpDeposit(name))

    def _record(self, tx: Transaction, deposit: Deposit, outcome: Literal["ok", "error"]) -> None:
        urn = f"urn:lightning:{deposit.payment_hash}"
        self._core.activity.record(
            tx, deposit.account, "deposit", urn, outcome=outcome, amount_sats=deposit.sats
        )

    def _get(self, payment_hash: str) -> Deposit:
        return self._select("payment_hash = ?", payment_hash)[0]

    def _allow(self, account: str) -> None:
        if not (self._for_peers if self._peers.of(account) else self._for_strangers).take():
            raise RateLimited("The wallet is being asked too often. Try again in a minute.")

    def _select(self, where: str, *bindings: str | int) -> list[Deposit]:
        query = f"SELECT {_COLUMNS} FROM deposits WHERE {where}"
        return [Deposit(*row) for row in self._core.db.reader.execute(query, bindings)]


def _parse(body: bytes) -> DepositRequest:
    try:
        asked = msgspec.json.decode(body, type=DepositRequest)
    except (ValueError, RecursionError) as error:
        raise Invalid(f'{error}. Send {{"amount_sats": N}} to get a Lightning invoice.') from None
    if asked.txo_uri is not None:
        raise Invalid("A claimed output is not credited. Leave txo_uri out to get an invoice.")
    return asked
