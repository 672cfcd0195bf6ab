import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agentbox.api.added_tools import CallMcpTool
from agentbox.api.agents import Chat
from agentbox.api.governance import DecideApproval, ListApprovals
from agentbox.api.mcp_servers import SetMcpServer
from tests.agents.models.support import tool_call
from tests.support.box import eventually

COMMAND = (sys.executable, "-S", str(Path(__file__).with_name("scripted_server.py")))


def add(box, *arguments, server="post", agent="assistant", **fields):
    return box.call(SetMcpServer(agent, server, (*COMMAND, *arguments), **fields))


def call(box, tool, text="", server="post"):
    return box.call(CallMcpTool(f"{server}__{tool}", {"text": text}), box.agent())


def folder(box, server="post"):
    return box.home.workspaces / "_mcp" / "assistant" / server


def redefine(box, **changes):
    (folder(box) / "changes.json").write_text(json.dumps(changes))


def started(function, *arguments):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return future


def waiting(box):
    (approval,) = eventually(lambda: box.call(ListApprovals()).approvals)
    return approval


def decide(box, outcome="approve", **more):
    approval = waiting(box)
    box.call(DecideApproval(approval.code, outcome, **more))
    return approval


def results_of(box, model, *calls):
    """What a model is told when it makes these calls, each a tool's name and its arguments."""
    model.script = [tool_call(name, json.dumps(arguments)) for name, arguments in calls]
    first = len(model.asked) + 1
    box.call(Chat("assistant", "go"))
    return [
        next(said["content"] for said in reversed(ask["messages"]) if said["role"] == "tool")
        for ask in model.asked[first:]
    ]
