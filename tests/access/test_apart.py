"""What is one agent's stays its own, and nobody keeps or gains a right that was not given."""

import json
import sys

import msgspec
import pytest

from agentbox.api import governance, harness, harness_learning, memory, mesh, payments, work
from agentbox.api.access import ListGrants, PairDevice
from agentbox.api.agents import ListRuns, PauseAgent, ResumeAgent, StartRun
from agentbox.api.console import EndSession, StartSession
from agentbox.api.pod import ListContainer
from agentbox.api.work_evidence import TraceTask
from agentbox.api.work_spaces import SetSpace
from agentbox.client import Client
from agentbox.errors import AgentboxError, Forbidden, NotFound
from agentbox.identity.rights import Role
from agentbox.nostr import nip59
from agentbox.nostr.event import make_rumor
from tests.access.support import example
from tests.harness.support import Agent, with_sandbox
from tests.relay.client import Peer, make
from tests.support.box import eventually

PRIVATE = "for the assistant alone"


@pytest.fixture
def owner(world):
    return Agent(world)


@pytest.fixture
def other(world):
    return Agent(world, "other")


def hidden(agent, *operations):
    for operation in operations:
        try:
            result = agent(operation)
        except (Forbidden, NotFound):
            continue
        assert PRIVATE not in msgspec.json.encode(result).decode(), operation


def test_an_agent_cannot_read_or_delete_the_memory_of_another_or_of_the_operator(world, other):
    for key in (world.agent(), world.operator):
        world.call(memory.StoreMemory(PRIVATE, PRIVATE), key)
        hidden(other, memory.GetMemory(PRIVATE), memory.GetMemory(PRIVATE, owner=key.pubkey))
        hidden(other, memory.ListMemory(owner=key.pubkey), memory.SearchMemory(PRIVATE))
        hidden(other, memory.DeleteMemory(PRIVATE), memory.DeleteMemory(PRIVATE, owner=key.pubkey))
        assert world.call(memory.GetMemory(PRIVATE), key).value == PRIVATE


def test_an_agent_cannot_read_or_cite_the_traces_lessons_or_files_of_another(world, owner, other):
    with_sandbox(world)
    trace = owner.cell(f"kept = {PRIVATE!r}; print(kept); open('a', 'w').write(kept)").trace_urn
    lesson = owner(harness_learning.SubmitLesson(PRIVATE, [trace])).lesson_urn
    receipt = owner(harness.AciSubmit(PRIVATE)).receipt_urn
    hidden(other, harness.GetTrace(trace), harness.GetSubmission(receipt), harness.KernelListVars())
    hidden(other, harness_learning.GetLesson(lesson), harness_learning.SearchLessons(PRIVATE))
    for refused in (
        harness_learning.SubmitLesson("mine", [trace]),
        harness_learning.ContradictLesson(lesson, trace),
        harness.AciViewFile("../assistant/a"),
        harness.AciViewFile(str(owner.workspace / "a")),
    ):
        with pytest.raises(AgentboxError):
            other(refused)


def test_an_agent_cannot_read_the_mail_receipts_pod_or_actions_of_another(world, owner, other):
    sent = owner(mesh.Send(world.operator.pubkey, PRIVATE, wait=10))
    world.call(mesh.Send("assistant", {"status": PRIVATE}, "tool_result", wait=10))
    reward = payments.PayReward("k", owner.key.pubkey, "ab" * 32, 1, memo=PRIVATE)
    receipt = world.call(reward)
    assert owner(payments.GetReceipt(receipt.urn)).memo == PRIVATE
    world.http("PUT", f"/pods/{owner.key.pubkey}/a", owner.key, PRIVATE, {"Content-Type": "a/b"})
    hidden(other, mesh.GetSent(sent.id), mesh.ListSent(), mesh.ListInbox(), mesh.ListInbox(after=0))
    hidden(other, payments.GetReceipt(receipt.urn), payments.ListReceipts(agent="assistant"))
    hidden(other, payments.ListReceipts(), payments.ListReceipts(key="k"))
    with pytest.raises(Forbidden):
        other(ListContainer("/", owner.key.pubkey))
    assert [payer.agent for payer in other(payments.GetBudget()).payers] == ["other"]
    for path in ("sessions/assistant/", "inbox/"):
        assert world.http("GET", world.pod + path, other.key).status_code == 403


def test_an_agent_cannot_read_a_task_outside_its_spaces_or_decide_anothers(world, owner, other):
    world.call(SetSpace("closed", workers=("assistant",)))
    closed = world.call(work.PostTask(PRIVATE, space="closed")).id
    hidden(other, work.GetTask(closed), work.GetRecord(closed), TraceTask(closed), work.ListTasks())
    hidden(other, work.ListReady(), work.ListTasks("closed"), work.AssignTask(closed))
    shared = owner(work.PostTask("in the default space")).id
    for ruling in ("cancel", "close"):
        with pytest.raises(AgentboxError):
            other(work.DecideTask(shared, ruling))
    assert owner(work.GetTask(shared)).status == "open"


def test_an_agent_cannot_approve_a_request_by_any_interface(world, owner, other):
    request = owner(governance.PublishAcsp(31402, "case", {"fields": {"a": PRIVATE}}))["id"]
    hidden(other, governance.GetApproval(request), governance.ListAcsp())
    tags, yes = [["d", "case"], ["e", request]], {"action": "approve"}
    code = owner(governance.GetApproval(request)).code
    for agent, to in ((owner, "other"), (other, "assistant")):
        with pytest.raises(Forbidden):
            agent(governance.DecideApproval(request, "approve"))
        with pytest.raises(Forbidden):
            agent(governance.PublishAcsp(31403, "case", yes, (tags[1],)))
        with (relay := Peer(world.relay, agent.key)).socket:
            assert not relay.offer(make(agent.key, 31403, json.dumps(yes), tags))[0]
        agent(mesh.Send(to, f"/approve {code}", wait=10))
    assert world.call(governance.GetApproval(request)).status == "pending"


def test_nothing_that_an_agent_may_call_gives_a_grant(world, wire):
    before = world.call(ListGrants())
    for kind in world.core.operations.handlers:
        if Role.AGENT in kind.route.right.roles and not kind.__module__.count("harness"):
            assert wire.call(kind, example(kind), world.tokens["agent"])[0] != 500, kind
    assert world.call(ListGrants()) == before


def test_a_tokens_holder_cannot_choose_a_side_workspace(world, wire):
    with_sandbox(world)
    (side := world.core.side_path(world.agent().pubkey, "task")).mkdir(parents=True)
    (side / "a").write_text(PRIVATE)
    for name in ("task", "../assistant@task", "x/../../assistant"):
        token = f"{world.tokens['agent']}.{name}"
        assert wire.call(harness.AciViewFile, {"path": "a"}, token)[0] == 401
    edit = {"path": "b", "start_line": 1, "end_line": 0, "replacement": "b"}
    assert wire.call(harness.AciEditFile, edit, world.operator)[0] == 200  # On the same connection.
    assert (world.home.workspaces / "_operator/b").exists()


def test_pay_fetch_signs_nothing_for_the_boxs_own_private_routes(box):
    box.stop()
    box.home.config.write_text(
        f'[payments.consumer]\nenabled = true\nallow_origins = ["{box.url}"]'
    )
    box.start()
    for key in (box.agent(), box.operator):
        for url in (f"{box.url}/v1/status", f"{box.url}/v1/pay/balance", box.pod):
            assert box.call(payments.PayFetch(url), key).status == 401


def test_a_cell_that_runs_on_cannot_call_the_box_while_its_agent_is_paused(world, owner):
    with_sandbox(world)
    owner.cell("box.memory.store('a', 1)")
    world.call(PauseAgent("assistant"))
    try:
        for call in ("box.memory.store('a', 2)", "box.pod.write('/notes/a', 'a')"):
            assert "paused" in str(owner.cell(call).exception)
    finally:
        world.call(ResumeAgent("assistant"))
    assert owner.value("box.memory.get('a')['value']") == "1"


def test_a_long_delegation_does_not_outlive_the_shorter_pairing_that_replaced_it(box, skip_ahead):
    phone, agent = box.device(), box.agent().pubkey
    long = box.call(PairDevice(phone.pubkey, 86400)).delegation
    skip_ahead(2)
    box.call(PairDevice(phone.pubkey, 60))
    skip_ahead(120)
    rumor = make_rumor(phone.pubkey, 14, "/status", [["p", agent], long])
    with (relay := Peer(box.relay, box.member())).socket:
        taken, reason = relay.offer(msgspec.to_builtins(nip59.wrap(rumor, phone, agent)))
    assert not taken and "replaced" in reason
    assert not box.parts.core.grants.holds(phone.pubkey, Role.DEVICE)


def test_a_stream_of_a_runs_output_ends_when_its_token_is_revoked(start_box):
    ticks = "import time\nfor _ in range(600): print('tick', flush=True); time.sleep(0.02)"
    config = f"[agents.assistant]\ncommand = {json.dumps([sys.executable, '-c', ticks])}"
    box = with_sandbox(start_box(config))
    token, run = box.call(StartSession()).token, box.call(StartRun("assistant", "go")).task_id
    eventually(lambda: box.call(ListRuns()).count)
    with Client(box.url, token).request("GET", f"/v1/tasks/{run}/logs/stream") as stream:
        assert stream.readline() == b"event: log\n"
        box.call(EndSession(token))
        assert b"event: end" not in stream.read()


def test_a_stream_of_the_activity_log_ends_when_its_token_is_revoked(box):
    token = box.call(StartSession()).token
    with Client(box.url, token).request("GET", "/v1/events.jsonl?follow=true") as stream:
        assert stream.readline()
        box.call(EndSession(token))
        for line in stream:
            assert b'"revoke"' not in line
