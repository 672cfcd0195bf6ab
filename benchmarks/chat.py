"""How soon an answer comes: from the built-in assistant, and from an echo bot behind a peer relay.

    python -m benchmarks.chat [NAME=ws://127.0.0.1:PORT ...]

The bot needs AGENTBOX_NODE, as the tests do, and strfry needs its `relay.auth.serviceUrl`.
One client times all of them, from sending a wrap that is already made to the arrival of the
answering wrap, which it then opens and checks.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import msgspec
from websockets.sync.client import connect

from agentbox.api.agents import Chat
from agentbox.client import Client
from agentbox.nostr import nip59
from agentbox.nostr.event import Event, encode, make_rumor, sign
from agentbox.nostr.keys import SecretKey
from benchmarks.common import fresh_box, timed

SIZES = {"short": 20, "10 kB": 10_000}
MESSAGES = 30


def round_trips(url, key, recipient, text, expected, count=MESSAGES, pause=0):
    """Each wait in milliseconds."""

    def until(verb):
        proof = None
        while (message := json.loads(socket.recv(20)))[0] != verb:
            if message[0] == "AUTH":
                proof = sign(key, 22242, "", [["relay", url], ["challenge", message[1]]])
                socket.send(encode(["AUTH", proof]), text=True)
            elif message[:3] == ["OK", proof and proof.id, True]:
                socket.send(subscription)
        return message

    subscription = json.dumps(["REQ", "mail", {"kinds": [1059], "#p": [key.pubkey]}])
    with connect(url, proxy=None) as socket:
        socket.send(subscription)
        until("EOSE")
        waits = []
        for number in range(count):
            time.sleep(pause)
            rumor = make_rumor(key.pubkey, 14, f"{text} {number}", [["p", recipient]])
            frame = encode(["EVENT", nip59.wrap(rumor, key, recipient)])
            started = time.perf_counter()
            socket.send(frame, text=True)
            gift = until("EVENT")[2]
            waits.append(1000 * (time.perf_counter() - started))
            assert expected in nip59.unwrap(msgspec.convert(gift, Event), key).content
    return waits


@contextmanager
def echo_bot(url):
    key, script = SecretKey.generate(), Path(__file__).with_name("echo_bot.mjs").read_text()
    command = ["node", "--input-type=module", "-e", script, "--", url, key.secret.hex()]
    with subprocess.Popen(command, cwd=os.environ["AGENTBOX_NODE"], stdout=subprocess.PIPE) as bot:
        try:
            assert bot.stdout.readline() == b"ready\n"
            yield key.pubkey
        finally:
            bot.kill()


def measure(box, peers):
    client = Client.local(box.home)
    for size, length in SIZES.items():
        text = "/note " + "x" * length
        ours = median(round_trips(box.relay, box.device(), box.agent().pubkey, text, "Noted"))
        print(f"{size:6} agentbox, WebSocket  {ours:7.1f} ms")
        python = timed(lambda text=text: client(Chat("assistant", text)), MESSAGES)
        print(f"{size:6} agentbox, Python     {python:7.1f} ms")
        shell = timed(lambda text=text: box.cli("chat", text), 5)
        print(f"{size:6} agentbox, CLI        {shell:7.1f} ms")
        for name, url in peers.items():
            with echo_bot(url) as bot:
                theirs = median(round_trips(url, SecretKey.generate(), bot, text, text))
            print(f"{size:6} {'bot behind ' + name:20} {theirs:7.1f} ms  {theirs / ours:.1f}x ours")


if __name__ == "__main__":
    with fresh_box() as box:
        measure(box, dict(argument.split("=", 1) for argument in sys.argv[1:]))
