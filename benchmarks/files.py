"""What a large file in a chat costs: the box's memory, and the time of another agent's chat.

    python -m benchmarks.files [--megabytes N]

`agentbox chat --attach` sends the file, the agent sends it back, and the command saves it. The
memory is the most that the box had at any moment, over what it had after a small file.
"""

import argparse
import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles

import psutil

from agentbox.api.agents import Chat
from agentbox.client import Client
from benchmarks.common import fresh_box
from tests.agents.models.support import tool_call
from tests.support.http_server import serving

ALONE = 300


def respond(request):
    """It sends an attached file back if it is asked to, and otherwise answers at once."""
    if not request.body:
        return 404, {}
    last = json.loads(request.body)["messages"][-1]
    message = {"content": "Done."}
    if last["content"].endswith("Send it back."):
        path = last["content"].partition("workspace at ")[2].partition("]")[0]
        message = tool_call("file_send", json.dumps({"path": path}))
    return 200, {"choices": [{"message": message, "finish_reason": "stop"}]}


def chat_times(client, goes_on):
    waits = []
    while goes_on(len(waits)):
        if len(waits) % 20 == 0:  # A longer conversation would be slower by itself.
            client(Chat("other", "/new"))
        began = time.perf_counter()
        client(Chat("other", "Hello."))
        waits.append(1000 * (time.perf_counter() - began))
        time.sleep(0.01)
    return f"{median(waits):8.1f}{quantiles(waits, n=20)[-1]:8.1f}{max(waits):8.1f}"


def peak_mb(box):
    status = Path(f"/proc/{box.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(box, client, title, text, path):
    process = psutil.Process(box.process.pid)
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # Resets the peak.
    before, cpu, began = peak_mb(box), sum(process.cpu_times()[:2]), time.perf_counter()
    with ThreadPoolExecutor() as pool:
        words = ("chat", "assistant", text, "--attach", path, "--save-to", path.parent)
        sending = pool.submit(box.cli_json, *words)
        times = chat_times(client, lambda count: count < 2 or not sending.done())
    for file in sending.result().get("files", ()):
        assert Path(file["saved_to"]).stat().st_size == path.stat().st_size
    assert ("files" in sending.result()) == text.endswith("back.")
    cpu = sum(process.cpu_times()[:2]) - cpu
    costs = f"{peak_mb(box) - before:10.1f}{time.perf_counter() - began:7.1f}{cpu:7.1f}"
    print(f"{title:22}{times}{costs}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    size = parser.parse_args().megabytes
    with serving(respond) as model, tempfile.TemporaryDirectory() as folder:
        agent = f'endpoint = "{model.url}/v1"\nmodel = "scripted"\n'
        config = f"[agents.assistant]\n{agent}[agents.other]\n{agent}"
        with fresh_box(config) as box, Client(box.url, box.operator) as client:
            path = Path(folder, "data.bin")
            path.write_bytes(os.urandom(100_000))
            box.cli("chat", "assistant", "Send it back.", "--attach", path, "--save-to", folder)
            print(f"{'The other chat, ms':22}  median     p95 longest  added MB      s  CPU s")
            print(f"{'alone':22}{chat_times(client, lambda count: count < ALONE)}")
            for way, text in (("in", "Keep it."), ("in and out", "Send it back.")):
                path.write_bytes(os.urandom(size * 10**6))
                measure(box, client, f"{size} MB {way}", text, path)


if __name__ == "__main__":
    main()
