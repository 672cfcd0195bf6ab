"""A box's past, written straight into it: receipts, cells, memories and models' usage."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor

from agentbox.api.memory import StoreMemory
from agentbox.box import prepared
from agentbox.harness.kernels.traces import Run, Traces
from agentbox.identity.did import did
from agentbox.payments.buying import store
from agentbox.times import utc


def while_stopped(box, add, many):
    """For a box in a process of its own."""

    async def fill():
        async with prepared(box.home) as parts:
            await add(parts.core, many)

    box.stop()
    with ThreadPoolExecutor() as pool:  # Playwright has an event loop on this thread.
        pool.submit(asyncio.run, fill()).result()
    box.start()


async def add_memories(core, many):
    agent = core.agent_key("assistant")
    orders = (StoreMemory(f"plant-{n}", {"bed": n, "water": "weekly"}) for n in range(many))
    await asyncio.gather(*(core.operations.call(agent, order) for order in orders))


async def add_receipts(core, many):
    """Spread over thirty days, up to now."""
    payer, now = core.agent_key("assistant"), int(time.time())

    def write(tx):
        for number in range(many):
            sats = 1 + number * 7 % 5
            payment = store.Payment(
                urn="",
                activity="",
                owner_did=did(payer),
                agent="assistant",
                purpose="fetch",
                origin="https://maps.example",
                memo=f"GET https://maps.example/tiles/{number}.png",
                scheme="ledger",
                amount_sats=sats,
                fee_sats=0,
                outcome="paid",
                key=f"tile-{number}",
                idempotency_key=f"tile-{number}",
                created_at=now - int(29 * 86400 * (1 - (number + 1) / many) ** 1.5),
            )
            store.save(tx, payment, sats)

    await core.db.write(write)


async def add_cells(core, many):
    traces = Traces(core)
    session = traces.trajectory(core.agent_key("assistant"), "kernel")
    runs = (Run(f"total = sum(rows[{n}])\nprint(total)", stdout=f"{n * 3}\n") for n in range(many))
    await asyncio.gather(*(traces.record(session, "exec", run) for run in runs))


async def add_usage(core, agent, model, dollars_a_token):
    chance = random.Random(agent + model)
    insert = (
        "INSERT INTO usage (day, agent, turn, model, attended, input_tokens, cached_tokens, "
        "output_tokens, cost_usd, counted_usd) VALUES (?1, ?2, '', ?3, 1, ?4, ?4 / 2, 900, ?5, ?5)"
    )

    def write(tx):
        for days in range(1, 26):
            tokens, day = chance.randrange(400_000), utc(time.time() - days * 86400)[:10]
            tx.execute(insert, (day, agent, model, tokens, tokens * dollars_a_token))

    await core.db.write(write)
