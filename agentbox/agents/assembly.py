"""The parts of the agents' feature, put together."""

from collections.abc import Callable
from functools import partial

from agentbox.agents import endings
from agentbox.agents.chat import Chat
from agentbox.agents.commands import Commands
from agentbox.agents.conversations import Conversations
from agentbox.agents.limits import LoopGuard
from agentbox.agents.profile import Profiles
from agentbox.agents.replies import Replies
from agentbox.agents.roster import Roster
from agentbox.agents.runs import Runs
from agentbox.agents.runtimes.base import Orchestrator
from agentbox.agents.turns import Turns
from agentbox.governance.alerts import Alerts
from agentbox.governance.gate import Gate
from agentbox.mesh.inbox import Inbox
from agentbox.mesh.post import Post
from agentbox.relay.server import Relay
from agentbox.runtime.core import Core, Part
from agentbox.runtime.slots.pods import Pods


def agent_parts(
    core: Core,
    pods: Pods,
    relay: Relay,
    inbox: Inbox,
    post: Post,
    gate: Gate,
    alerts: Alerts,
    orchestrator: Callable[[Orchestrator], Orchestrator],
) -> list[Part]:
    """`orchestrator` is given the local one, and gives the one to use."""

    def tell_owner(agent: str, text: str) -> None:
        core.db.write(partial(alerts.tell, agent=agent, text=text, reason="a limit was reached"))

    runs, conversations = Runs(core), Conversations(core, pods, post)
    roster = Roster(core, pods, runs, Profiles(core, relay, post))
    replies = Replies(core, inbox, post, runs)
    ends = inbox.handlers[endings.KIND] = endings.Endings(core, inbox, roster, conversations)
    chat = Chat(
        core=core,
        runs=runs,
        conversations=conversations,
        commands=Commands(core, pods, roster, runs, gate),
        turns=Turns(core, roster, orchestrator(roster), conversations, gate, inbox, post),
        guard=LoopGuard(tell_owner),
        replies=replies,
        endings=ends,
    )
    inbox.handlers["chat"] = chat
    inbox.sources["chat"] = chat.sources
    return [runs, roster, replies, ends]
