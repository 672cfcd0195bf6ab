"""A box's resident memory in one long conversation with a stand-in for each provider.

    python -m benchmarks.model_memory [--turns N] [--python PATH] [PROVIDER ...]

Each turn asks the model twice and calls one tool. With the development tools installed,
pydantic-ai imports more, so give the Python of a plain install to see what users get.
"""

import argparse
import sys
import time
from statistics import median

from agentbox.api.agents import Chat
from agentbox.identity.secrets import Secrets
from benchmarks.common import fresh_box
from benchmarks.turns import memory_mb
from tests.agents.models.hosted import HOSTED, PIECES
from tests.support.box import BoxProcess
from tests.support.http_server import serving

PROVIDERS = ["OpenAI's chat", "OpenAI", "Gemini", "Anthropic"]


def measure(hosted, turns):
    with serving(hosted.reply) as server:
        endpoint = f"{server.url}{hosted.base}"
        config = f'[agents.assistant]\nmodel = "{hosted.model}"\nendpoint = "{endpoint}"\n'
        with fresh_box(config) as box:
            Secrets(box.home).set(hosted.key_name, "a-key-for-the-stand-in")
            time.sleep(2)
            sizes = [memory_mb(box)]
            waits = []
            for number in range(turns):
                began = time.perf_counter()
                answer = box.call(Chat("assistant", f"When is the tide on day {number}?"))
                waits.append(1000 * (time.perf_counter() - began))
                assert answer.text == "".join(PIECES), answer.text
                server.requests.clear()
                if number in (0, turns - 1):
                    sizes.append(memory_mb(box))
    return {
        "idle_mb": sizes[0],
        "first_turn_mb": sizes[1],
        "last_turn_mb": sizes[-1],
        "turn_ms": median(waits),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("providers", nargs="*", default=PROVIDERS)
    options = parser.parse_args()
    BoxProcess.command = [options.python, "-m", "agentbox"]
    for provider in options.providers:
        figures = measure(HOSTED[provider], options.turns)
        print(f"{provider:16}", *(f"{name} {value:6.1f} " for name, value in figures.items()))


if __name__ == "__main__":
    main()
