"""A scripted agent on the official ACP SDK. The last line of a prompt says what it does."""

import asyncio
import json
import os
import sys
from pathlib import Path

import acp
from acp import schema

OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]


class Scripted:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, mcp_servers=None, **_):
        self.servers = mcp_servers
        return acp.NewSessionResponse(session_id="only")

    async def set_session_mode(self, **_):
        return acp.SetSessionModeResponse()

    async def cancel(self, session_id, **_):
        Path("cancelled").touch()
        self.cancelled.set()

    async def prompt(self, session_id, prompt, **_):
        self.stop_reason = "end_turn"
        self.cancelled, text = asyncio.Event(), prompt[0].text
        verb, _, rest = text.splitlines()[-1].partition(" ")
        action = getattr(self, f"do_{verb}", None)
        answer = await action(rest) if action else f"heard: {text}"
        for piece in (answer[:3], answer[3:]):
            await self.client.session_update(session_id, acp.update_agent_message_text(piece))
        return acp.PromptResponse(stop_reason=self.stop_reason)

    async def do_create(self, name):
        call = acp.start_tool_call("t1", f"Create {name}", kind="edit", raw_input={"path": name})
        await self.client.session_update("only", call)
        reply = await self.client.request_permission(
            session_id="only", tool_call=schema.ToolCallUpdate(tool_call_id="t1"), options=OPTIONS
        )
        if getattr(reply.outcome, "option_id", None) != "allow_once":
            return f"not allowed to create {name}"
        Path(name).touch()
        return f"created {name}"

    async def do_call(self, name):
        """As goose does: every tool is of kind `other`, and its name is in the first update."""
        call = acp.start_tool_call("t1", "a tool", kind="other")
        call.field_meta = {"goose": {"toolCall": {"toolName": name}}}
        await self.client.session_update("only", call)
        reply = await self.client.request_permission(
            session_id="only", tool_call=schema.ToolCallUpdate(tool_call_id="t1"), options=OPTIONS
        )
        return reply.outcome.option_id

    async def do_edit(self, _):
        old = "".join(f"line {number}\n" for number in range(20_000))
        change = acp.tool_diff_content("big.txt", old.replace("line 777\n", "changed\n"), old)
        call = schema.ToolCallUpdate(tool_call_id="t1", kind="edit", content=[change])
        reply = await self.client.request_permission(
            session_id="only", tool_call=call, options=OPTIONS
        )
        return reply.outcome.option_id

    async def do_narrate(self, _):
        await self.client.session_update("only", acp.update_agent_message_text("I will look."))
        await self.client.session_update("only", acp.start_tool_call("t1", "Look", kind="read"))
        self.stop_reason = "max_tokens"
        return "It is"

    async def do_babble(self, _):
        lines = ["Loading...", "[1]", '{"jsonrpc": "2.0", "method": "auth/status_update"}']
        os.write(1, "".join(f"{line}\n" for line in lines).encode())
        return "done"

    async def do_remember(self, value):
        return await self.do_use("memory_store " + json.dumps({"key": "k", "value": value}))

    async def do_use(self, call):
        from mcp import Client, StdioServerParameters

        (server,) = self.servers
        env = {variable.name: variable.value for variable in server.env}
        async with Client(
            StdioServerParameters(command=server.command, args=server.args, env=env)
        ) as box:
            name, _, arguments = call.partition(" ")
            return (await box.call_tool(name, json.loads(arguments))).content[0].text

    async def do_wait(self, _):
        Path("waiting").touch()
        await self.cancelled.wait()
        return "gave up"

    async def do_crash(self, _):
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(3)


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Scripted()))
