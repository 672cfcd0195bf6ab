"""An agent on the official ACP SDK that asks leave for the tool call on its prompt's last line."""

import asyncio
import json

import acp
from acp import schema

KINDS = ("allow_once", "reject_once")
OPTIONS = [schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in KINDS]


class Asking:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, **_):
        return acp.NewSessionResponse(session_id="only")

    async def cancel(self, **_):
        pass

    async def prompt(self, prompt, **_):
        fields = json.loads(prompt[0].text.splitlines()[-1])
        call = schema.ToolCallUpdate.model_validate({"toolCallId": "t1", **fields})
        reply = await self.client.request_permission(
            session_id="only", tool_call=call, options=OPTIONS
        )
        chosen = getattr(reply.outcome, "option_id", "nothing")
        output = [acp.tool_content(acp.text_block(f"It printed {chosen}."))]
        ended = acp.update_tool_call("t1", status="completed", content=output)
        await self.client.session_update("only", ended)
        await self.client.session_update("only", acp.update_agent_message_text(f"Got {chosen}."))
        return acp.PromptResponse(stop_reason="end_turn")


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Asking()))
