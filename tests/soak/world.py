"""Three boxes that are peers: alice sells and posts work, bob does it, and carol checks it."""

import re

from agentbox.api.agents import AddAgent
from agentbox.api.work_spaces import SetSpace
from agentbox.config.agents import AgentSettings
from tests.mesh.support import CLIENT, connect
from tests.payments.support import fund, selling, spending
from tests.soak.clock import Clock
from tests.soak.machine import Machine
from tests.support.http_server import serving
from tests.work.support import QUICK_CHECK, RIGHT, join, make_repo, scripted

PRICE, FUNDS = 7, 10**6
TOKENS = 10
"""What each of the model's replies says that it used."""
COMMON = f"{CLIENT}{QUICK_CHECK}[harness]\nidle_timeout_s = 3\n"
SCRIBE = ("sh", "-c", "grep -o 'word-[0-9]*' | tail -n 1 | tee -a heard")


def _last_word(request):
    """As a model, it answers with the last numbered word that it was sent."""
    if not request.body:
        return 404, {}
    word = re.findall(r"word-\d+", request.body.decode())[-1]
    choice = {"message": {"content": word}, "finish_reason": "stop"}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": TOKENS}}


class World:
    def __init__(self, stack, folder):
        self.clock, self.repo = Clock(folder / "clients.clock"), make_repo(folder / "repo")
        self.boxes = [Machine(stack, folder / name) for name in ("alice", "bob", "carol")]
        self.alice, self.bob, self.carol = alice, bob, carol = self.boxes

        upstream = stack.enter_context(serving(lambda request: (200, request.path)))
        self.model = stack.enter_context(serving(_last_word))
        buying = spending(alice.public_url, daily_budget_sats=FUNDS)
        for box in self.boxes:
            shop = selling(upstream.url, maps=PRICE) if box is alice else ""
            box.start_with(COMMON + buying + shop)
            box.call(AddAgent("scribe", AgentSettings(command=SCRIBE)))
        self.coder = scripted(bob, "coder", RIGHT)

        connect(alice=alice, bob=bob, carol=carol)
        alice.call(SetSpace("guild", workers=("bob/coder",), verifier="carol"))
        for box in (bob, carol):
            join(box, "alice/guild")
            fund(alice, box.agent(), FUNDS)
