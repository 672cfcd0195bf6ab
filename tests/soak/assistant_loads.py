"""The users of an assistant's other doors, with the same `step` and `check` as in loads.py."""

import base64
import json
from hashlib import sha256

from agentbox.api.agents import AddAgent
from agentbox.api.apps import AddScript
from agentbox.api.memory import GetMemory, Recall
from agentbox.api.operation import failure
from agentbox.api.usage import ListUsage
from agentbox.config.agents import AgentSettings
from agentbox.errors import AgentboxError, Unavailable
from tests.references import operations
from tests.soak.loads import Load
from tests.soak.world import TOKENS
from tests.solid_apps.support import App, reach
from tests.support import blossom

JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


class Completions(Load):
    """An OpenAI client that sends a file to a model agent, and reads the answer as a stream."""

    pause = 0.7

    def __init__(self, *given):
        super().__init__(*given)
        settings = AgentSettings(endpoint=f"{self.world.model.url}/v1", model="echo")
        self.box.call(AddAgent("oracle", settings))

    def step(self):
        word = f"word-{next(self.numbers)}"
        file = {"filename": "a.txt", "file_data": base64.b64encode(word.encode()).decode()}
        message = {"role": "user", "content": [{"type": "file", "file": file}]}
        asked = {"model": "oracle", "stream": True, "messages": [message]}
        *chunks, last = _events(_post(self.box, "/v1/chat/completions", asked, self.box.operator))
        if last != "[DONE]":
            raise Unavailable(last)
        deltas = [json.loads(chunk)["choices"][0]["delta"] for chunk in chunks]
        assert "".join(delta.get("content", "") for delta in deltas) == word
        self.acknowledged.append(word)

    def check(self):
        """An answer that a fault cut off may have been paid for too."""
        used = sum(row.output_tokens for row in self.box.call(ListUsage("oracle", days=3)))
        assert len(self.acknowledged) <= used // TOKENS <= len(self.world.model.requests)


class Memories(Load):
    """An MCP client that stores memories, which recall must then find."""

    pause = 0.5

    def step(self):
        key = f"fact{next(self.numbers)}"
        call = {"name": "memory_store", "arguments": {"key": key, "value": f"About {key}."}}
        asked = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        reply = json.loads(_events(_post(self.box, "/mcp", asked, self.box.agent()))[-1])
        if reply["result"].get("isError"):
            raise Unavailable(str(reply))
        self.acknowledged.append(key)

    def check(self):
        for key in self.acknowledged:
            assert self.box.call(GetMemory(key), self.box.agent()).value == f"About {key}."
        for key in self.acknowledged[-20:]:
            assert f"About {key}." in str(self.box.call(Recall(key), self.box.agent()))


class Blobs(Load):
    """A phone's app that uploads to the Blossom server."""

    pause = 0.5

    def step(self):
        body = self.random.randbytes(self.random.choice([100, 100_000]))
        answer = blossom.offer(self.box, self.box.operator, body)
        if answer.status_code == 401 or answer.status_code > 500:
            raise Unavailable(answer.text)  # A wrong clock makes the token look expired.
        assert answer.is_success, answer.text
        self.acknowledged.append(sha256(body).hexdigest())

    def check(self):
        for digest in self.acknowledged:
            allowed = blossom.token(self.box.operator, "get", ["x", digest])
            answer = self.box.http("GET", f"/{digest}", headers=allowed)
            assert sha256(answer.content).hexdigest() == digest


class SolidApp(Load):
    """A script that gets a token from the box's identity provider, and writes with it."""

    pause = 0.7

    def __init__(self, *given):
        super().__init__(*given)
        made = self.box.call(AddScript("soak", reach(write="/app/")))
        self.app = App(self.box, made.client_id, made.client_secret)

    def step(self):
        name = f"/app/{next(self.numbers)}.txt"
        answer = self.app.ask_for_tokens(grant_type="client_credentials")
        if answer.is_success:
            self.app.tokens = answer.json()
            answer = self.app.send("PUT", name, name, {"Content-Type": "text/plain"})
        if answer.status_code in (400, 401) or answer.status_code > 500:
            raise Unavailable(answer.text)  # A wrong clock makes the proof or the token look old.
        assert answer.is_success, answer.text
        self.acknowledged.append(name)

    def check(self):
        for name in self.acknowledged:
            assert self.box.http("GET", self.box.pod + name[1:], self.box.operator).text == name


class Reads(Load):
    """The operator looks at everything that can be read with no input, one thing after another."""

    pause = 0.2

    def __init__(self, *given):
        super().__init__(*given)
        self.kinds = [kind for kind in operations() if _needs_no_input(kind)]
        self.check()  # What they import counts for the box's level before the faults.

    def step(self):
        self._read(self.kinds[next(self.numbers) % len(self.kinds)])

    def check(self):
        for kind in self.kinds:
            self._read(kind)

    def _read(self, kind):
        try:
            self.box.call(kind())
        except AgentboxError as error:
            assert error.status != 500, kind


def assistant_loads(world, new_random):
    placed = [(Completions, world.carol), (Memories, world.bob)]
    placed += [(Blobs, world.alice), (SolidApp, world.alice)]
    placed += [(Reads, box) for box in world.boxes]
    return [kind(world, box, new_random()) for kind, box in placed]


def _needs_no_input(kind):
    is_all_optional = len(kind.__struct_defaults__) == len(kind.__struct_fields__)
    return kind.route.method == "GET" and is_all_optional and kind.__name__ != "AwaitChange"


def _post(box, path, asked, key):
    answer = box.http("POST", path, key, json.dumps(asked), JSON)
    if answer.is_error:
        raise failure(answer.status_code, answer.content)
    return answer.text


def _events(stream):
    found = [line[5:].strip() for line in stream.splitlines() if line.startswith("data:")]
    if not found:
        raise Unavailable("The stream broke off.")
    return found
