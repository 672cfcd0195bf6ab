"""One call of each feature through Python, MCP and the command, at a usual size and ten times it.

    python -m benchmarks.interfaces

Chat, mesh and work time their own commands. Any refusal ends the run.
"""

import json
import subprocess
from contextlib import contextmanager
from itertools import count

from agentbox.api.harness_tools import tool_call
from agentbox.api.relay import ImportEvents, QueryEvents
from agentbox.client import Client
from benchmarks.common import fresh_box, notes, timed

CALLS = {"Python": 15, "MCP": 15, "command": 3}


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


def features(box, call_tool, scale):
    """For each feature and interface, a function that makes one call."""
    operator, agent = Client(box.url, box.operator), Client(box.url, box.agent())
    text, many, numbers = "word " * 200 * scale, 100 * scale, count(1000 * scale)
    batches = iter([notes(many) for _ in range(CALLS["Python"] + CALLS["command"])])
    wanted, code = {"kinds": [1], "limit": many}, f"print('x' * {len(text)})"
    sparql = f"SELECT * {{ ?s ?p ?o }} LIMIT {10 * scale}"

    def pod(method, body=b""):
        target = f"/pods/{box.operator.pubkey}/text"
        with operator.request(method, target, body, {"Content-Type": "text/plain"}) as answer:
            assert answer.read() == (b"" if body else text.encode())

    def tool(name, arguments):
        return {
            "Python": lambda: agent(tool_call(name, arguments())),
            "MCP": lambda: call_tool(name, arguments()),
        }

    def command(*words, stdin=""):
        return {"command": lambda: box.cli(*words, stdin=stdin)}

    return {
        "relay: import 100 events": {
            "Python": lambda: operator(ImportEvents(next(batches))),
            "command": lambda: box.cli("relay", "import", stdin=next(batches)),
        },
        "relay: query 100 events": {"Python": lambda: operator(QueryEvents(wanted))}
        | command("relay", "query", json.dumps(wanted)),
        "pod: write 1 kB": {"Python": lambda: pod("PUT", text.encode())}
        | command("pod", "put", "/text", stdin=text),
        "pod: read 1 kB": {"Python": lambda: pod("GET")} | command("pod", "get", "/text"),
        "cell: print 1 kB": tool("kernel_exec", lambda: {"code": code}) | command("run", code),
        "memory: store 1 kB": tool(
            "memory_store", lambda: {"key": str(next(numbers)), "value": text}
        ),
        "memory: find 10 of 1 kB": tool("memory_search", lambda: {"query": "word"}),
        "graph: define in 100 bytes": tool(
            "kg_add", lambda: {"term": f"term {next(numbers)}", "definition": text[:many]}
        )
        | command("kg", "add", "term", text[:many]),
        "graph: query 10 rows": tool("kg_query", lambda: {"query": sparql})
        | command("kg", "query", sparql),
    }


def main():
    print(f"{'median ms; at ten times':28}{''.join(f'{name:>16}' for name in CALLS)}")
    with fresh_box() as box, mcp(box) as call_tool:
        usual, tenfold = (
            {
                title: {name: timed(call, CALLS[name]) for name, call in ways.items()}
                for title, ways in features(box, call_tool, scale).items()
            }
            for scale in (1, 10)
        )
    for title, few in usual.items():
        cells = (f"{few[n]:.1f}; {tenfold[title][n]:.1f}" if n in few else "" for n in CALLS)
        print(f"{title:28}{''.join(f'{cell:>16}' for cell in cells)}")


if __name__ == "__main__":
    main()
