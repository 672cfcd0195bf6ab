"""The demo's steps. Each line that it shows comes from a running box."""

import sys
import textwrap

import msgspec

from agentbox.api import mesh, payments, work
from agentbox.api.agents import AddAgent, Chat
from agentbox.api.governance import DecideApproval, ListApprovals
from agentbox.api.harness import KernelExec
from agentbox.api.knowledge import AddConcept, NewLink
from agentbox.api.system import GetStatus
from agentbox.api.work_evidence import TraceTask
from agentbox.api.work_spaces import JoinSpace, ListSpaces, SetSpace
from agentbox.cli.demo import fixtures
from agentbox.cli.demo.boxes import DemoBox, until
from agentbox.cli.shared.terminal import say
from agentbox.cli.work import files, snapshot
from agentbox.config.agents import AgentSettings
from agentbox.governance.action import describe
from agentbox.identity.did import pubkey_of


def _heading(title: str) -> None:
    say(f"\n{title}")


def _show(text: str) -> None:
    say(textwrap.indent(text.rstrip(), "    "))


def run(alice: DemoBox, bob: DemoBox) -> None:
    _note(alice)
    _code_and_knowledge(alice)
    _peers(alice, bob)
    _payment(alice, bob)
    _trace(alice, _patch(alice, bob))
    _ranking(alice)


def _note(alice: DemoBox) -> None:
    _heading("1. Alice chats with her assistant. It writes to her pod, under its own key.")
    answer = alice(Chat("assistant", "/note buy milk")).text
    _show(f"alice: /note buy milk\nassistant: {answer}")
    owner = pubkey_of(alice(GetStatus()).operator)
    with alice.request("GET", f"/pods/{owner}{answer.split()[-1]}") as response:
        note = msgspec.json.decode(response.read())
    _show(f"The pod holds a {note['type']}, {note['content']!r}, by {note['attributedTo']}")


def _code_and_knowledge(alice: DemoBox) -> None:
    assistant = alice.as_agent("assistant")
    _heading("2. The assistant (scripted) runs code, and adds to her knowledge graph.")
    code = f"import os; os.listdir({str(alice.home.keys)!r})"
    for cell in ("sum(range(101))", code):
        result = assistant(KernelExec(cell))
        _show(f">>> {cell}\n{result.exception.type if result.exception else result.result}")
    for term, (definition, relation, target) in fixtures.CONCEPTS.items():
        assistant(AddConcept(term, definition, "ecology", (NewLink(target, relation),)))
        _show(f"{term} --{relation}--> {target}")


def _peers(alice: DemoBox, bob: DemoBox) -> None:
    _heading("3. Alice and Bob swap cards, and she sends him a sealed message.")
    bob(AddAgent("coder", AgentSettings(command=(sys.executable, "-c", fixtures.CODER))))
    alice(mesh.AddPeer("bob", bob(mesh.GetCard())))
    bob(mesh.AddPeer("alice", alice(mesh.GetCard())))
    _show(f"Her box reports: {alice(mesh.Send('bob', 'Any tide tables?', wait=30)).state}")
    (mail,) = until(lambda: bob(mesh.ListInbox()), "Bob's inbox")
    _show(f"His inbox has, from {mail.sender_name}: {mail.text}")


def _payment(alice: DemoBox, bob: DemoBox) -> None:
    assistant = alice.as_agent("assistant")
    _heading(f"4. Bob sells a report for {fixtures.PRICE} sats of credit, which needs her yes.")
    seller = bob(GetStatus()).operator
    buyer = alice(GetStatus()).agents["assistant"]
    shop = f"/pods/{pubkey_of(seller)}/shop/"
    acl = fixtures.PRICE_ACL.format(owner=seller, price=fixtures.PRICE)
    for name, body, kind in (("tides.txt", fixtures.REPORT, "plain"), (".acl", acl, "turtle")):
        with bob.request("PUT", shop + name, body.encode(), {"Content-Type": f"text/{kind}"}):
            pass
    bob(payments.CreditAccount(buyer, 500))
    purchase = payments.PayFetch(f"{bob.url}{shop}tides.txt", key="tides", wait_seconds=0)
    assistant(purchase)
    (asked,) = alice(ListApprovals()).approvals
    _show(describe(asked))
    alice(DecideApproval(asked.code, "approve"))
    _show(f"Alice (scripted) approves. The assistant gets: {assistant(purchase).text}")
    spent = alice(payments.GetBudget()).spent_sats
    left = bob(payments.GetBalance(buyer))
    _show(f"Her box has spent {spent} sats, and his ledger has {left.balance_sats} of 500.")


def _patch(alice: DemoBox, bob: DemoBox) -> str:
    _heading("5. She posts a bug. Bob's coder (scripted) patches it, and her box tests that.")
    alice(SetSpace("guild", workers=("bob/coder",)))
    until(lambda: "alice/guild" in [s.name for s in bob(ListSpaces())], "the space to reach Bob")
    bob(JoinSpace("alice/guild"))
    project, _ = snapshot.take(alice, fixtures.make_project(alice.home.path.with_name("project")))
    order = work.PostTask(
        "Fix the date parser",
        space="guild",
        domain="python",
        artifacts=(project,),
        checks=("tests",),
        reward_sats=21,
        human_approval=False,
    )
    task = _until(alice, alice(order).id, "stamp", "settlement")
    _show(f"It is {task.status} at attempt {task.attempt}, with this patch:")
    if task.patch:
        _show(files.download(alice, task.patch.sha256).decode())
    return task.id


def _trace(alice: DemoBox, task: str) -> None:
    _heading("6. Each step is a signed record, which anyone can check offline.")
    trace = alice(TraceTask(task))
    for step in trace.steps:
        _show(textwrap.shorten(step.text, 95, placeholder="…"))
    for consequence in trace.consequences:
        _show(consequence.text)


def _ranking(alice: DemoBox) -> None:
    _heading("7. A newcomer (scripted) bids to be faster. The evidence now decides.")
    alice(AddAgent("newcomer"))
    alice(SetSpace("guild", workers=("bob/coder", "newcomer")))
    order = work.PostTask("Parse time zones", space="guild", domain="python", offer=True)
    task = alice(order).id
    _until(alice, task, "bid")
    alice.as_agent("newcomer")(work.PlaceBid(task, estimate_seconds=1))
    steps = _until(alice, task, "assignment").steps
    _show(next(step.text for step in steps if step.kind == "assignment"))
    for ranked in (alice(work.RankBids(task, m)) for m in ("trust-first", "speed-first")):
        _show(f"{ranked.matcher}:")
        for bid in ranked.ranking:
            _show(f"  {bid.score:.2f} {ranked.names[bid.worker]}: {'; '.join(bid.reasons[:2])}")


def _until(alice: DemoBox, task: str, *kinds: str) -> work.TaskDetail:
    def probe() -> work.TaskDetail | None:
        found = alice(work.GetTask(task))
        return found if {step.kind for step in found.steps} >= set(kinds) else None

    return until(probe, f"the task's {' and '.join(kinds)}")
