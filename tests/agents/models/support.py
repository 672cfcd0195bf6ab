import json

from msgspec.structs import replace

from agentbox.agents.chat.senders import chat_request
from agentbox.agents.turns.service import Turns
from agentbox.api.turns import AnswerText, ToolStep

EVENTS = {"Content-Type": "text/event-stream"}


def said(request):
    """The conversation, without the box's context for the turn and the reply to that."""
    texts = [message["content"] for message in request["messages"][1:]]
    for at, text in enumerate(texts):
        if str(text).startswith("From the box"):
            return texts[:at] + texts[at + 2 :]
    return texts


def tool_call(name, arguments):
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"content": None, "tool_calls": [call]}


def server_sent(events):
    def one(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    return 200, "".join(map(one, events)).encode(), EVENTS


def chat_stream(*pieces, finish="stop"):
    choices = [{"delta": {"content": piece}} for piece in pieces]
    choices += [{"delta": {}, "finish_reason": finish}] * bool(finish)
    return server_sent({"choices": [choice]} for choice in choices)


def pieces_of(box, text, **fields):
    """What a turn streams, with its tool steps in brackets, and then its answer."""
    core = box.parts.core
    turns = next(part for part in box.parts.parts if isinstance(part, Turns))

    async def follow():
        request = chat_request(core, core.operator, core.agent_key("assistant"), text)
        request = replace(request, **fields)
        await core.db.write(lambda tx: turns.submit(tx, request))
        events = [event async for event in turns.events(request.id)]
        pieces = [
            f"[{event.text}]" if isinstance(event, ToolStep) else event.text
            for event in events
            if isinstance(event, AnswerText | ToolStep)
        ]
        return pieces, (await turns.wait(request.id)).text

    return box.inside(follow())
