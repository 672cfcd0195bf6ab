"""What 100 MCP tools and 50 skills add to a turn, and what a call of a tool costs.

python -m benchmarks.added_tools
"""

import json
import time
from statistics import median

import psutil

from agentbox.api.added_tools import SearchTools
from agentbox.api.agents import AddAgent, Chat
from agentbox.client import Client
from agentbox.config.agents import AgentSettings
from benchmarks.common import fresh_box
from tests.agents.mcp.support import add, call
from tests.agents.skills.support import add_skill
from tests.support.http_server import serving

REPLY = {"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}
TIMES = 50
QUESTION = "Write this in house style 7"


def median_ms(action):
    waits = []
    for _ in range(TIMES):
        began = time.perf_counter()
        action()
        waits.append(1000 * (time.perf_counter() - began))
    return median(waits)


def main():
    figures = {}
    with (
        serving(lambda _: (200, REPLY)) as model,
        fresh_box(f'[web]\nsearch_url = "{model.url}"') as box,
    ):
        operator, agent = Client(box.url, box.operator), Client(box.url, box.agent())
        process = psutil.Process(box.process.pid)
        settings = AgentSettings(endpoint=f"{model.url}/v1", model="scripted")

        def measure(name):
            operator(AddAgent(name, settings, replace=True))
            for text, label in (("hi", "first_message"), (QUESTION, "matching_message")):
                operator(Chat(name, "/new"))
                operator(Chat(name, text))
                figures[f"{name}_{label}_bytes"] = len(model.requests[-1].body)
            before = sum(process.cpu_times()[:2])
            figures[f"{name}_turn_ms"] = median_ms(lambda: operator(Chat(name, QUESTION)))
            figures[f"{name}_turn_cpu_ms"] = 1000 * (sum(process.cpu_times()[:2]) - before) / TIMES

        measure("plain")
        operator(AddAgent("added"))
        for name in ("added", "assistant"):
            add(box, "93", agent=name)
        for number in range(50):
            add_skill(box, f"house-style-{number}", f"Write in style {number}. " * 40)
        measure("added")
        figures["search_ms"] = median_ms(lambda: agent(SearchTools("ledger entry 42")))
        figures["call_ms"] = median_ms(lambda: call(box, "echo"))
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
