"""Sellers, buyers and the wire between them."""

import json
import threading
from base64 import b64decode
from contextlib import contextmanager, suppress
from hashlib import sha256
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from agentbox.api import payments as api
from agentbox.api.jobs import ListJobs, RetryJob
from agentbox.api.system import CheckAuditChain
from agentbox.errors import NotFound
from agentbox.nostr import nip98


def selling(upstream, **prices):
    """The config of a box that sells /NAME for each NAME=price."""
    return "".join(
        f'[[payments.routes]]\npath = "/{name}"\nupstream = "{upstream}"\nprice_sats = {price}\n'
        for name, price in prices.items()
    )


def spending(*origins, **limits):
    settings = {"enabled": True, "allow_origins": origins, **limits}
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    return "[payments.consumer]\n" + "".join(lines)


def buy(box, url, key=None, agent="assistant", **options):
    asked = api.PayFetch(url, key=key, **{"wait_seconds": 0, **options})
    return box.call(asked, agent and box.agent(agent))


def fund(seller, key, sats):
    seller.call(api.CreditAccount(key.pubkey, sats))
    return key


def held(seller, key):
    return seller.call(api.GetBalance(key.pubkey)).balance_sats


def spent(box):
    return box.call(api.GetBudget()).spent_sats


def receipts(box):
    return box.call(api.ListReceipts(limit=10_000))


def look_ups(box):
    return [job for job in box.call(ListJobs(limit=1000)) if job.kind.startswith("look-up-")]


def look_up_now(box):
    for job in look_ups(box):
        with suppress(NotFound):  # It has run meanwhile.
            box.call(RetryJob(job.id))


def agreeing(seller, key, path, price, idempotency=None, method="GET", content=b"", headers=()):
    """A purchase by a buyer that is no box."""
    tags = [["price", str(price)], ["idempotency", idempotency or str(uuid4())]]
    url = seller.url + path if path.startswith("/") else path
    token = nip98.authorization(key, method, url, sha256(content).hexdigest(), tags)
    return seller.http(method, url, None, content, {"Authorization": token, **dict(headers)})


def verdict(response):
    event = json.loads(b64decode(response.headers["X-Pay-Receipt"]))
    return dict(event["tags"])["outcome"]


def audit(seller):
    """Each account's balance, having checked that the entries add up to just that."""
    balances = {b.account: b.balance_sats for b in seller.call(api.ListBalances())}
    summed = dict.fromkeys(balances, 0)
    for entry in seller.call(api.ListEntries(limit=10_000)):
        summed[entry.source] -= entry.sats
        summed[entry.target] += entry.sats
    assert summed == balances
    assert sum(balances.values()) == 0
    assert seller.call(CheckAuditChain()).ok
    return balances


class Wire(ThreadingHTTPServer):
    """A proxy before a seller. `passes(step)` may act, and drops the message if it says no.

    The steps are ask, pay and close on the way there, and asked, paid and closed on the way back.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url, self.port, self.dropped = f"http://127.0.0.1:{self.server_port}", None, []
        self.passes = lambda step: True
        self.public = f'[server]\npublic_urls = ["{self.url}"]\n'


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        wire, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        there, back = ("pay", "paid") if "Authorization" in self.headers else ("ask", "asked")
        there, back = ("close", "closed") if self.path.endswith("/close") else (there, back)
        request = self.command, self.path, body, dict(self.headers)
        if not wire.passes(there):
            wire.dropped.append(request)
            return
        with suppress(OSError, HTTPException):
            answer, content = forward(wire.port, *request)
            if wire.passes(back):
                self.send_response_only(answer.status)
                for header in answer.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)

    do_GET = do_POST = relay

    def log_message(self, *_):
        pass


def forward(port, method, target, body=b"", headers=()):
    """Send a request exactly as it is spelled."""
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, target, body, dict(headers))
        answer = connection.getresponse()
        return answer, answer.read()
    finally:
        connection.close()


@contextmanager
def wired():
    with Wire() as wire:
        threading.Thread(target=wire.serve_forever, args=(0.02,), daemon=True).start()
        yield wire
        wire.shutdown()
