"""Messages per second between two boxes, beside two bare nostr-tools clients on a peer relay.

    python -m benchmarks.mesh [NAME=ws://127.0.0.1:PORT ...]

The clients need AGENTBOX_NODE, as the tests do. Ours is timed from the first API call until the
last message is in the other box's pod and its receipt is stored; theirs, from the first wrap to
the last unwrap.
"""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

from agentbox.api.mesh import GetSent, ListInbox, Send
from agentbox.client import Client
from agentbox.client.aio import AsyncClient
from agentbox.nostr.keys import SecretKey
from benchmarks.common import fresh_box, timed
from tests.mesh.support import CLIENT, connect, inbox, peer
from tests.support.box import eventually

# For each size in bytes: how many messages the boxes send, and how many the clients do.
CASES = {100: (3000, 300), 10_000: (1000, 200)}
CALLERS = 32


def boxes(alice, bob, count, size):
    async def send_all():
        async def caller(client):
            for number in numbers:
                await client(Send("bob", f"{number}".ljust(size, "x")))

        numbers = iter(range(count))
        async with AsyncClient(alice.url, alice.operator) as client:
            await asyncio.gather(*(caller(client) for _ in range(CALLERS)))

    before, started = len(inbox(bob)), time.perf_counter()
    asyncio.run(send_all())
    last = alice.call(Send("bob", "last"))
    assert alice.call(GetSent(last.id, wait=100)).state == "admitted"
    path = bob.call(ListInbox(1))[0].path
    eventually(lambda: bob.http("HEAD", bob.pod + path[1:], bob.operator).is_success)
    seconds = time.perf_counter() - started
    assert peer(alice, "bob").backlog == 0
    arrived = sorted(int(mail.text.rstrip("x")) for mail in inbox(bob)[before:-1])
    assert arrived == list(range(count))
    return count / seconds


def clients(url, count, size):
    def start(role, key):
        arguments = map(str, [role, url, key.secret.hex(), reader.pubkey, count, size])
        command = ["node", "--input-type=module", "-e", script, "--", *arguments]
        return subprocess.Popen(command, cwd=os.environ["AGENTBOX_NODE"], stdout=subprocess.PIPE)

    script, reader = Path(__file__).with_name("mesh_client.mjs").read_text(), SecretKey.generate()
    with start("receive", reader) as receiver:
        try:
            assert receiver.stdout.readline() == b"ready\n"
            started = int(start("send", SecretKey.generate()).communicate(timeout=60)[0])
            return 1000 * count / (int(receiver.communicate(timeout=30)[0]) - started)
        finally:
            receiver.kill()


def measure(alice, bob, relays):
    connect(alice=alice, bob=bob)
    for size, (many, few) in CASES.items():
        ours = boxes(alice, bob, many, size)
        print(f"{size:6} B  box to box            {ours:7.0f}/s", flush=True)
        for name, url in relays.items():
            theirs = clients(url, few, size)
            print(f"{size:6} B  {'clients, ' + name:21} {theirs:7.0f}/s  ours {ours / theirs:.1f}x")
    client = Client.local(alice.home)
    print(
        f"one message, to its receipt: {timed(lambda: client(Send('bob', 'x', wait=5)), 50):.1f} ms"
    )
    print(f"agentbox send: {timed(lambda: alice.cli('send', 'bob', 'x'), 3):.0f} ms")
    print(f"agentbox inbox: {timed(lambda: bob.cli('inbox'), 3):.0f} ms")


if __name__ == "__main__":
    with fresh_box(CLIENT) as alice, fresh_box(CLIENT) as bob:
        measure(alice, bob, dict(argument.split("=", 1) for argument in sys.argv[1:]))
