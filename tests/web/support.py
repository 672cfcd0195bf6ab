import json
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from agentbox.api.access import CreateToken
from agentbox.api.agents import Chat
from agentbox.api.governance import DecideApproval, ListApprovals
from agentbox.errors import Conflict
from tests.agents.models.support import tool_call

PUBLIC = "127.0.0.2"


def use(tool, **arguments):
    return tool_call(tool, json.dumps(arguments))


def fetch(url, **arguments):
    return use("web_fetch", url=url, **arguments)


def links(*urls):
    return "".join(f'<p><a href="{url}">link</a></p>' for url in urls)


class Assistant:
    """A box, its scripted model, and an operator who answers each request for approval."""

    def __init__(self, box, model):
        self.box = box
        self.model = model
        self.asked = []
        """The requests of the latest turn."""

    def turn(self, text, *steps, by=None, **answer):
        """Gives the result of each step, as the model saw it. Requests are refused by default."""
        self.model.script = [*steps, {"content": "Done."}]
        self.attend(lambda: self.box.call(Chat("assistant", text), by), **answer)
        return self.results()

    def guest_turn(self, text, *steps, **answer):
        """As `turn`, for the holder of a token that may only chat."""
        token = self.box.call(CreateToken("assistant", chat=True)).token
        body = json.dumps({"model": "assistant", "messages": [{"role": "user", "content": text}]})
        headers = {"Authorization": f"Bearer {token}"}
        self.model.script = [*steps, {"content": "Done."}]
        send = partial(self.box.http, "POST", "/v1/chat/completions", None, body, headers)
        self.attend(send, **answer).raise_for_status()
        return self.results()

    def results(self):
        messages = self.model.asked[-1]["messages"]
        return [_decoded(each["content"]) for each in messages if each["role"] == "tool"]

    def attend(self, work, outcome="reject", always=None, decider=None):
        self.asked = []
        with ThreadPoolExecutor() as pool:
            running = pool.submit(work)
            while not wait([running], timeout=0.02).done:
                for approval in self.box.call(ListApprovals()).approvals:
                    self.asked.append(approval)
                    decision = DecideApproval(approval.code, outcome, always_seconds=always)
                    with suppress(Conflict):
                        self.box.call(decision, decider)
            return running.result()

    @property
    def asked_urls(self):
        return [approval.details["url"] for approval in self.asked]


def _decoded(text):
    with suppress(ValueError):
        return json.loads(text)
    return text
