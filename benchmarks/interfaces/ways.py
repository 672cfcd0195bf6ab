"""One operation, sent through each interface."""

import json
import subprocess
from collections.abc import Callable
from contextlib import contextmanager
from hashlib import sha256
from http.client import HTTPConnection
from itertools import count
from typing import NamedTuple

import msgspec

from agentbox.api.access import CreateToken
from agentbox.api.harness_tools import TOOLS
from agentbox.client import Client
from agentbox.nostr import nip98

_TOOL_NAMES = {kind: name for name, kind in TOOLS.items()}


class Case(NamedTuple):
    title: str
    make: Callable
    """Gives a new input, and is not timed."""
    ways: dict[str, Callable]
    """For each interface, what sends an input through it."""


@contextmanager
def mcp(box):
    """Gives a function that calls a tool."""

    def ask(method, **params):
        message = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
        print(json.dumps(message), file=server.stdin, flush=True)
        while "result" not in (answer := json.loads(server.stdout.readline())):
            assert "error" not in answer, answer
        assert not answer["result"].get("isError"), answer

    ids, pipes = count(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*box.command, "mcp"], env=box.environment, **pipes) as server:
        about = {"name": "benchmark", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about)
        print('{"jsonrpc":"2.0","method":"notifications/initialized"}', file=server.stdin)
        yield lambda name, arguments: ask("tools/call", name=name, arguments=arguments)


class Ways:
    def __init__(self, box, call_tool):
        self.box, self.call_tool = box, call_tool
        self.operator, self.agent = Client(box.url, box.operator), Client(box.url, box.agent())
        self.token = self.operator(CreateToken("assistant")).token

    def http(self, method, target, body=b"", media_type="application/json", token=None):
        """As a script would: on a new connection, with a token or else the operator's signature."""
        url, digest = self.box.url + target, sha256(body).hexdigest()
        if token:
            proof = f"Bearer {token}"
        else:
            proof = nip98.authorization(self.box.operator, method, url, digest)
        connection = HTTPConnection("127.0.0.1", self.box.port)
        connection.request(
            method, target, body, {"Authorization": proof, "Content-Type": media_type}
        )
        response = connection.getresponse()
        answer = response.read()
        connection.close()
        assert response.status < 300, answer

    def of_operator(self, title, make, command):
        """`command` gives the words for an operation. Those of a fixed one may be a string."""

        def run(operation):
            self.box.cli(*(command.split() if isinstance(command, str) else command(operation)))

        def http(operation):
            self.http(operation.route.method, *operation.to_http())

        return Case(title, make, {"Python": self.operator, "HTTP": http, "command": run})

    def of_agent(self, title, make, tool=None):
        def call(operation):
            return tool or _TOOL_NAMES[type(operation)], msgspec.to_builtins(operation)

        def run(operation):
            name, arguments = call(operation)
            self.box.cli("tool", name, json.dumps(arguments))

        def http(operation):
            self.http(operation.route.method, *operation.to_http(), token=self.token)

        ways = {"Python": self.agent, "HTTP": http}
        ways |= {"MCP": lambda operation: self.call_tool(*call(operation)), "command": run}
        return Case(title, make, ways)
