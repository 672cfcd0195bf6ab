"""A large encrypted file from a phone and back: the box's memory, and another chat meanwhile.

python -m benchmarks.phone_files [MEGABYTES]
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from statistics import median

import psutil
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from agentbox.api.agents import AddAgent, Chat
from benchmarks.common import fresh_box, timed
from tests.agents.models.support import tool_call
from tests.support.blossom import upload
from tests.support.http_server import serving
from tests.support.phone import Phone


def send_it_back(request):
    if not request.body:
        return 404, {}
    last = json.loads(request.body)["messages"][-1]
    message = {"content": "Done."}
    if last["role"] != "tool":
        path = last["content"].partition("workspace at ")[2].partition("]")[0]
        message = tool_call("file_send", json.dumps({"path": path}))
    return 200, {"choices": [{"message": message, "finish_reason": "stop"}]}


def round_trip(box, phone, size, elsewhere=None):
    """The file goes to the box's Blossom server, or else is left on another one."""
    plain, key, nonce = os.urandom(size), os.urandom(32), os.urandom(16)
    body = AESGCM(key).encrypt(nonce, plain, None)
    if elsewhere:
        elsewhere.body = body
    url = elsewhere.url if elsewhere else upload(box, phone.key, body)["url"]
    tags = [["encryption-algorithm", "aes-gcm"], ["name", "data.bin"]]
    tags += [["decryption-key", key.hex()], ["decryption-nonce", nonce.hex()]]
    sent = phone.rumor(url, tags, kind=15)
    assert phone.offer(sent)[0]
    answer = ""
    while not answer:
        with suppress(TimeoutError):  # On a busy machine, it takes longer than a test would wait.
            answer = phone.answer_to(sent)
    assert "data.bin: http" in answer, answer
    file = phone.wait(lambda message: message.kind == 15)
    key, nonce = (bytes.fromhex(file.value(f"decryption-{name}")) for name in ("key", "nonce"))
    assert AESGCM(key).decrypt(nonce, box.http("GET", file.content).content, None) == plain


def measure(size):
    with serving(send_it_back) as model, serving(lambda _: (200, elsewhere.body)) as elsewhere:
        config = f'[agents.assistant]\nendpoint = "{model.url}/v1"\nmodel = "scripted"\n'
        with fresh_box(f'{config}[blossom]\ntrusted_servers = ["{elsewhere.url}"]') as box:
            box.call(AddAgent("other"))
            phone, process = Phone(box), psutil.Process(box.process.pid)
            round_trip(box, phone, 1000)

            def other_chat():
                return timed(lambda: box.call(Chat("other", "/status")), 1)

            quiet = median(other_chat() for _ in range(50))
            before, cpu = process.memory_info().rss, sum(process.cpu_times()[:2])
            sizes, waits, done = [before], [], threading.Event()

            def watch():
                while not done.wait(0.05):
                    sizes.append(process.memory_info().rss)
                    waits.append(other_chat())

            watcher, began = threading.Thread(target=watch), time.perf_counter()
            watcher.start()
            try:
                round_trip(box, phone, size)
                round_trip(box, phone, size, elsewhere)
            finally:
                done.set()
                watcher.join()
            return {
                "added_mb": (max(sizes) - before) / 1e6,
                "round_trip_s": (time.perf_counter() - began) / 2,
                "round_trip_box_cpu_s": (sum(process.cpu_times()[:2]) - cpu) / 2,
                "other_chat_quiet_ms": quiet,
                "other_chat_meanwhile_ms": median(waits),
            }


if __name__ == "__main__":
    for name, value in measure(int(sys.argv[1] if sys.argv[1:] else 100) * 10**6).items():
        print(f"{name}: {value:.1f}")
