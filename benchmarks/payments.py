"""What a purchase costs in time, beside an unpaid signed request to the same seller.

    python -m benchmarks.payments

Two boxes and the upstream run as processes of their own, with default durability. One client makes
all requests, one at a time and in turns, and checks every answer and, at the end, the books.
"""

import asyncio
import sys
import tempfile
import time
from contextlib import ExitStack
from multiprocessing import Process
from pathlib import Path
from socket import create_server
from statistics import median
from uuid import uuid4

from aiohttp import web

from agentbox.api.access import AddMember, CreateToken
from agentbox.api.payments import PayFetch
from agentbox.client import Client, pay_fetch
from agentbox.client.aio import AsyncClient
from agentbox.identity.did import did
from tests.payments.support import fund, held, selling, spending, spent
from tests.support.box import BoxProcess

BODIES = {"1kB": b"x" * 1000, "100kB": b"x" * 100_000}
ROUNDS = 500
STORED = int(sys.argv[1]) if sys.argv[1:] else 100_000
ACL = """@prefix acl: <http://www.w3.org/ns/auth/acl#> .
<#owner> a acl:Authorization; acl:agent <%s>; acl:accessTo <./>; acl:default <./>;
    acl:mode acl:Write .
<#readers> a acl:Authorization; acl:agentClass acl:AuthenticatedAgent; acl:default <./>;
    acl:mode acl:Read; acl:condition [ a acl:PaymentCondition; acl:costSats %d ] ."""


def upstream(listener):
    async def answer(request):
        return web.Response(body=BODIES[request.match_info["size"]])

    app = web.Application()
    app.router.add_get("/{size}", answer)
    web.run_app(app, sock=listener, print=None, access_log=None)


def stock(seller):
    for folder, price in (("free", 0), ("paid", 1)):
        files = {".acl": (ACL % (did(seller.operator.pubkey), price), "text/turtle")}
        files |= {size: (body, "text/plain") for size, body in BODIES.items()}
        for name, (body, media_type) in files.items():
            url, headers = f"{seller.pod}{folder}/{name}", {"Content-Type": media_type}
            seller.http("PUT", url, seller.operator, body, headers).raise_for_status()


def compare(seller, direct, box, root, size):
    """Median milliseconds: unpaid and signed, then bought."""

    def unpaid():
        with direct.request("GET", f"{root}free/{size}") as response:
            return response.read()

    def bought():
        result = pay_fetch(f"{seller.url}{root}paid/{size}", key=str(uuid4()), box=box)
        assert result.receipt.outcome == "paid"
        return result.content

    times = {unpaid: [], bought: []}
    for _ in range(ROUNDS):
        for call, taken in times.items():
            started = time.perf_counter()
            body = call()
            taken.append(1000 * (time.perf_counter() - started))
            assert body == BODIES[size]
    return [median(taken) for taken in times.values()]


async def fill(buyer, token, url, purchases):
    """Real purchases, 50 at a time. Gives how many a second."""

    async def shopper(box):
        for _ in remaining:
            receipt = (await box(PayFetch(url, key=str(uuid4())))).receipt
            assert receipt.outcome == "paid", receipt

    remaining, started = iter(range(purchases)), time.perf_counter()
    async with AsyncClient(buyer.url, token) as box:
        await asyncio.gather(*(shopper(box) for _ in range(50)))
    return purchases / (time.perf_counter() - started)


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        listener = stack.enter_context(create_server(("127.0.0.1", 0)))
        (service := Process(target=upstream, args=(listener,))).start()
        stack.callback(service.terminate)
        routes = selling(f"http://127.0.0.1:{listener.getsockname()[1]}", free=0, paid=1)
        stack.callback((seller := BoxProcess(folder / "seller", routes).start()).stop)
        policy = spending(seller.url, daily_budget_sats=10**6)
        stack.callback((buyer := BoxProcess(folder / "buyer", policy).start()).stop)
        stock(seller)
        agent = fund(seller, buyer.agent(), 10**6)
        seller.call(AddMember(agent.pubkey))  # Or the limit on strangers' signatures would end it.
        token = buyer.call(CreateToken("assistant")).token
        direct, box = Client(seller.url, agent), Client(buyer.url, token)
        roots = {"route": "/", "pod": seller.pod.removeprefix(seller.url)}

        print("receipts  from   answer  unpaid ms  bought ms  ratio")
        for stored in (0, STORED):
            if stored:
                rate = asyncio.run(fill(buyer, token, f"{seller.url}/paid/1kB", stored))
            for name, root in roots.items():
                for size in BODIES:
                    unpaid, bought = compare(seller, direct, box, root, size)
                    cells = f"{unpaid:9.2f}  {bought:9.2f}  {bought / unpaid:5.2f}"
                    print(f"{stored:8}  {name:5}  {size:>6}  {cells}", flush=True)
        print(f"{rate:.0f} purchases a second, 50 at a time")
        assert spent(buyer) == 10**6 - held(seller, agent) == STORED + 8 * ROUNDS


if __name__ == "__main__":
    main()
