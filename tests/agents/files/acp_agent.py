"""On the official SDK: it runs its prompt's last line as a cell, and sends the last file back."""

import asyncio
import base64
import re
import sys

import acp
from acp import schema
from mcp import Client, StdioServerParameters


class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        takes_all = sys.argv[1] == "all"
        takes = schema.PromptCapabilities(image=takes_all, embedded_context=takes_all)
        can = schema.AgentCapabilities(prompt_capabilities=takes)
        return acp.InitializeResponse(protocol_version=protocol_version, agent_capabilities=can)

    async def new_session(self, cwd, mcp_servers, **_):
        (server,) = mcp_servers
        env = {variable.name: variable.value for variable in server.env}
        self.tools = StdioServerParameters(command=server.command, args=server.args, env=env)
        return acp.NewSessionResponse(session_id="only")

    async def prompt(self, session_id, prompt, **_):
        async with Client(self.tools) as box:
            await box.call_tool(
                "file_send", {"path": re.findall(r"workspace at (\S+)\]", prompt[0].text)[-1]}
            )
            await box.call_tool("kernel_exec", {"code": prompt[0].text.splitlines()[-1]})
        drawn = acp.image_block(base64.b64encode(b"GIF89a\0\0").decode(), "image/gif")
        for content in (acp.text_block(" ".join(block.type for block in prompt)), drawn):
            await self.client.session_update(session_id, acp.update_agent_message(content))
        return acp.PromptResponse(stop_reason="end_turn")


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent()))
