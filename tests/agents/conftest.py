import json
import threading

import pytest

from agentbox.agents.models import failures
from tests.support.http_server import serving


@pytest.fixture
def model(monkeypatch):
    """A scripted OpenAI endpoint. It echoes, or gives `script`'s replies; "hang" waits."""

    def respond(request):
        if not request.body:
            return server.pages.get(request.path, (404, {}))
        asked = json.loads(request.body)
        server.asked.append(asked)
        last = asked["messages"][-1]["content"]
        if last == "hang":
            server.release.wait()
        step = server.script.pop(0) if server.script else server.usual(asked)
        completion = {"choices": [{"message": step, "finish_reason": "stop"}]}
        return step if isinstance(step, tuple) else (200, completion)

    monkeypatch.setattr(failures, "RETRY_SECONDS", (0, 0, 0))
    with serving(respond) as server:
        server.asked, server.script, server.release = [], [], threading.Event()
        server.pages = {}
        server.usual = lambda asked: {"content": f"echo: {asked['messages'][-1]['content']}"}
        server.config = f'[agents.assistant]\nendpoint = "{server.url}/v1"\nmodel = "scripted"\n'
        yield server
        server.release.set()
