"""The actions of Now and Chat."""

from agentbox.api.agents import Chat
from agentbox.api.attention import GetAttention, SearchFailedJobs
from agentbox.api.conversations import ListConversations, SendMessage
from agentbox.api.governance import DecideApproval, ListAcsp, ListApprovals, PublishAcsp, RevokeRule
from tests.console import fill
from tests.console.actions.steps import Action, InRow
from tests.console.chat_support import ACP, command, questions, transcript
from tests.governance.test_gate import ask
from tests.governance.test_panels import DEFINITION
from tests.support.box import eventually


def a_request(scene, name):
    return ask(scene.box, title=f"Purge {name}", what=name).code


def a_command(scene, name):
    if rules(scene.box):
        scene.box.call(RevokeRule("assistant"))
    scene.box.call(SendMessage("assistant", command(f"ls {name}")))
    eventually(lambda: scene.box.call(ListApprovals()).count, 90)


def a_rule(scene, name):
    scene.box.call(DecideApproval(a_request(scene, name), "approve", always_seconds=3600))


def rules(box):
    return len(box.call(GetAttention()).rules)


def decided(box):
    return -box.call(ListApprovals()).count


def a_failed_job(scene, name):
    box = scene.box
    if name == "bystander":
        fill.failed_jobs(box, 6)
        box.http("DELETE", box.pod + "events/inbox", box.operator)
    return box.call(SearchFailedJobs()).jobs[0].id


def jobs_gone(box):
    return -box.call(GetAttention()).failed_jobs


def a_panel(scene, name):
    scene.box.call(PublishAcsp(31400, name, DEFINITION | {"title": name}), scene.box.agent())


def a_slow_turn(scene, name):
    model = scene.fixture("model")
    model.reply("Hmm")
    scene.box.call(SendMessage("assistant", name))
    eventually(model.replies.empty, 90)


def ended_conversations(box):
    return sum(not one.is_open for one in box.call(ListConversations("assistant")).conversations)


ACTIONS = {
    "approve": Action("now", [InRow("Approve")], decided, a_request),
    "deny": Action("now", [InRow("Deny")], decided, a_request),
    "allow for a day": Action(
        "now",
        [InRow("Allow for a day…"), "Allow for a day"],
        rules,
        a_command,
        config=lambda _: ACP,
        has_bystander=False,
    ),
    "end a rule": Action("now", ["End now"], lambda box: -rules(box), a_rule, has_bystander=False),
    "retry a job": Action("now", [InRow("Retry", by_id=True)], jobs_gone, a_failed_job),
    "drop a job": Action("now", [InRow("Drop", by_id=True), "Drop"], jobs_gone, a_failed_job),
    "answer a panel": Action(
        "now",
        [InRow("Go")],
        lambda box: len(box.call(ListAcsp(kind=31403))),
        a_panel,
        is_new_each_time=True,
    ),
    "send a message": Action(
        "chat",
        [{"Message": "$name"}, "Send"],
        lambda box: len(questions(box)),
        is_new_each_time=True,
    ),
    "stop a turn": Action(
        "chat",
        ["Stop"],
        lambda box: transcript(box).total // 2,  # It falls if a click ends the conversation.
        a_slow_turn,
        config=lambda scene: scene.fixture("model").config,
        has_bystander=False,
    ),
    "begin a conversation": Action(
        "chat",
        ["New conversation"],
        ended_conversations,
        lambda scene, name: scene.box.call(Chat("assistant", name)),
    ),
}
