import json

from agentbox.api.agents import AllowCaller, Chat
from agentbox.api.memory import SearchRemembered
from tests.agents.models.support import tool_call
from tests.support.phone import Phone


def say(box, *texts):
    return [box.call(Chat("assistant", text)).text for text in texts][-1]


def told(box, model, text):
    """All that the model is sent for this message, in a new conversation."""
    say(box, "/new", text)
    return last_prompt(model)


def last_prompt(model):
    return "\n".join(message["content"] or "" for message in model.asked[-1]["messages"])


def used(model, ask, tool, **arguments):
    """The result of a tool that the model calls in the turn that `ask` starts."""
    model.script = [tool_call(tool, json.dumps(arguments))]
    ask("Go on.")
    return model.asked[-1]["messages"][-1]["content"]


def put(box, path, body, content_type="text/markdown"):
    headers = {"Content-Type": content_type}
    assert box.http("PUT", box.pod + path[1:], box.operator, body, headers).is_success


def delete(box, path):
    assert box.http("DELETE", box.pod + path[1:], box.operator).is_success


def search(box, query, limit=10):
    found = box.call(SearchRemembered(query, limit=limit))
    assert found.incomplete is None
    return found.results


def values(box, query):
    return [found.value for found in search(box, query)]


def caller(box):
    key = box.member()
    box.call(AllowCaller("assistant", key.pubkey))
    return Phone(box, key)
