import json
from contextlib import contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

from agentbox.api.agents import GetConversation
from agentbox.api.notices import ListNotices
from agentbox.api.system import ListActivity
from agentbox.api.triggers import AddTrigger, GetTrigger
from agentbox.times import unix_time
from tests.agents.models.support import tool_call
from tests.support.box import eventually

BERLIN = '[operator]\ntime_zone = "Europe/Berlin"\n'


def berlin(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("Europe/Berlin")).timestamp()


def add(box, text="brief me", agent="assistant", credential=None, **cause):
    return box.call(AddTrigger(agent, text, **cause), credential)


def shown(box, trigger):
    return box.call(GetTrigger(trigger.id))


def when_it_is(box, trigger, wanted):
    return eventually(lambda: wanted(info := shown(box, trigger)) and info)


def after_a_run(box, trigger, outcome="answered"):
    def has_run(info):
        return info.state != "running" and info.last_run and info.last_run.outcome == outcome

    return when_it_is(box, trigger, has_run)


def notices(box):
    """Oldest first."""
    found = box.call(ListNotices(limit=1000))
    while found and len(found) % 1000 == 0:
        if not (earlier := box.call(ListNotices(before=found[-1].id, limit=1000))):
            break
        found += earlier
    return [notice.text for notice in reversed(found)]


def told(box, words):
    return eventually(lambda: next((text for text in notices(box) if words in text), None))


def fired(box, trigger):
    """The due time of each run in the activity log, and how many later ones it stood for."""
    found, after = [], 0
    while events := box.call(ListActivity(since=after, limit=1000)).events:
        after = events[-1]["seq"]
        found += [event["payload"] for event in events if event["kind"] == "fire"]
    runs = [run for run in found if run["trigger"] == trigger.id]
    return [(run["due"] and unix_time(run["due"]), run["missed"]) for run in runs]


def conversation(box):
    return [said.text for said in box.call(GetConversation("assistant"))]


def questions(model):
    return [asked["messages"][-1]["content"] for asked in model.asked]


@contextmanager
def failing(model):
    usual, model.usual = model.usual, lambda _: (400, {"error": {"message": "no such model"}})
    yield
    model.usual = usual


def uses(model, tool, **arguments):
    """Has the model call a tool, and then answer with the result."""
    model.usual = lambda asked: {"content": asked["messages"][-1]["content"]}
    model.script.append(tool_call(tool, json.dumps(arguments)))
