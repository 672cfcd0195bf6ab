import json
import threading

import pytest

from tests.support.http_server import serving


@pytest.fixture
def model():
    """A scripted OpenAI endpoint. It echoes, or gives `script`'s replies; "hang" waits."""

    def respond(request):
        asked = json.loads(request.body)
        server.asked.append(asked)
        last = asked["messages"][-1]["content"]
        if last == "hang":
            server.release.wait()
        step = server.script.pop(0) if server.script else {"content": f"echo: {last}"}
        completion = {"choices": [{"message": step, "finish_reason": "stop"}]}
        return step if isinstance(step, tuple) else (200, completion)

    with serving(respond) as server:
        server.asked, server.script, server.release = [], [], threading.Event()
        server.config = f'[agents.assistant]\nendpoint = "{server.url}/v1"\nmodel = "scripted"\n'
        yield server
        server.release.set()
