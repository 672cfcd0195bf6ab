"""A turn with a model that answers at once: through the OpenAI route, and late in a conversation.

    python -m benchmarks.turns [--turns N]

`benchmarks.turn_load` gives the first figures, and can be pointed at another gateway too.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from statistics import median

import psutil
from aiohttp import web

from agentbox.api.access import CreateToken
from agentbox.api.agents import Chat
from agentbox.api.turns import AnswerText
from agentbox.client.aio import AsyncClient
from benchmarks.common import fresh_box
from benchmarks.turn_load import ANSWER, Model

MODEL_PORT = 9911
CONFIG = f'[agents.assistant]\nendpoint = "http://127.0.0.1:{MODEL_PORT}/v1"\nmodel = "scripted"\n'
CONVERSATION_TURNS, SAMPLE = 1000, 50


def memory_mb(box):
    process = psutil.Process(box.process.pid)
    return sum(one.memory_info().rss for one in [process, *process.children(True)]) / 2**20


def through_the_openai_route(box, turns):
    token = box.call(CreateToken("assistant", chat=True)).token
    options = ["--key", token, "--model-port", str(MODEL_PORT), "--turns", str(turns), "--json"]
    command = [sys.executable, "-m", "benchmarks.turn_load", f"{box.url}/v1", *options]
    return json.loads(subprocess.check_output(command))


async def in_one_conversation(box):
    model = Model()
    app = web.Application(client_max_size=1 << 26)
    app.add_routes([web.post("/v1/chat/completions", model.complete)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", MODEL_PORT).start()
    waits, delays = [], []
    async with AsyncClient(box.url, box.operator) as client:
        for number in range(CONVERSATION_TURNS):
            began = time.perf_counter()
            answer = await client(Chat("assistant", f"When is the tide on day {number}?"))
            waits.append(1000 * (time.perf_counter() - began))
            assert answer.text == ANSWER, answer.text
        sent = median(model.request_bytes[-SAMPLE:])
        for question in ["Tell me slowly", "When is the tide?", "And then?"] * 5:
            events = client.stream(Chat("assistant", question))
            assert isinstance(await anext(events), AnswerText)
            if "slowly" in question:
                delays.append(1000 * (time.perf_counter() - model.began_at))
            async for _ in events:
                pass
    await runner.cleanup()
    return {
        "first_turns_ms": median(waits[:SAMPLE]),
        "last_turns_ms": median(waits[-SAMPLE:]),
        "all_turns_mean_ms": sum(waits) / len(waits),
        "last_first_text_delay_ms": median(delays),
        "last_bytes_to_model": sent,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=20)
    with fresh_box(CONFIG) as box:
        time.sleep(2)
        figures = {"idle_mb": memory_mb(box)}
        figures |= through_the_openai_route(box, parser.parse_args().turns)
        figures["after_mb"] = memory_mb(box)
        figures |= asyncio.run(in_one_conversation(box))
        figures["after_conversation_mb"] = memory_mb(box)
    for name, value in figures.items():
        print(f"{name:26}{value:12,.1f}")


if __name__ == "__main__":
    main()
