"""What comes from a grant ends with it, for good."""

import json
import sys

import pytest

from agentbox.api import work
from agentbox.api.access import (
    AddMember,
    CreateToken,
    InviteDevice,
    ListGrants,
    PairDevice,
    RemoveMember,
    UnpairDevice,
)
from agentbox.api.agents import (
    AddAgent,
    AllowCaller,
    Chat,
    DisallowCaller,
    GetRun,
    ListRuns,
    RemoveAgent,
    StartRun,
)
from agentbox.api.console import CreateSignInLink, EndSession, StartSession
from agentbox.api.governance import DecideApproval, GetApproval, ListApprovals, PublishAcsp
from agentbox.api.harness import AciViewFile, KernelExec
from agentbox.api.mesh import AllowTool, DisallowTool, RemovePeer
from agentbox.api.pod import CreateMandate
from agentbox.api.relay import ManageRelay
from agentbox.api.work_spaces import LeaveSpace, SetSpace
from agentbox.config.agents import AgentSettings
from agentbox.errors import AgentboxError, Conflict
from agentbox.identity.rights import Role
from agentbox.nostr.keys import SecretKey
from tests.agents.test_acp import CONFIG, exists, shown_code
from tests.console.test_sign_in import redeem
from tests.mesh.support import CLIENT, connect, enrol, send
from tests.support.box import eventually
from tests.support.long import long
from tests.support.phone import Phone
from tests.work.support import QUICK_CHECK, join, make_repo, post_repo

HOUR = 3600
TEXT = {"Content-Type": "text/plain"}
# It asks for approval by its token, as a program's tool call does, and then works on for ever.
ASKS_AND_WAITS = """
import os, sys, time, urllib.request
body = b'{"kind": 31402, "d": "case", "content": {"fields": {}}}'
headers = {"Authorization": "Bearer " + os.environ["AGENTBOX_TOKEN"]}
urllib.request.urlopen(urllib.request.Request(os.environ["AGENTBOX_URL"] + %r, body, headers))
time.sleep(600)
"""
ASKER = AgentSettings(command=(sys.executable, "-c", ASKS_AND_WAITS % PublishAcsp.route.path))


@pytest.fixture(params=["unpair", "expiry", "ban"])
def end_and_restore(request, skip_ahead):
    """Ends a device's grant in one of the ways that there are, and gives it back at once."""

    def interrupt(box, key):
        if request.param == "ban":
            box.call(ManageRelay("banpubkey", [key.pubkey]))
            box.call(ManageRelay("unbanpubkey", [key.pubkey]))
            return
        if request.param == "unpair":
            box.call(UnpairDevice(key.pubkey))
        else:
            skip_ahead(200)
        box.call(PairDevice(key.pubkey, HOUR))

    return interrupt


def status(box, token):
    return box.http("GET", "/v1/status", headers={"Authorization": f"Bearer {token}"}).status_code


def waiting(box):
    return eventually(lambda: box.call(ListApprovals()).approvals)[0]


def until_idle(box):
    eventually(lambda: not box.call(ListRuns()).active_tasks)


def assert_withdrawn(box, asked):
    with pytest.raises(Conflict, match="withdrawn"):
        box.call(DecideApproval(asked.code, "approve"))
    eventually(lambda: box.call(GetApproval(asked.code)).status == "withdrawn")


def test_all_that_a_session_made_to_get_in_ends_when_it_signs_out(box):
    first, other = box.call(StartSession()).token, box.call(StartSession()).token
    second = box.call(StartSession(), first).token
    links = [box.call(CreateSignInLink(), second).url.partition("#code=")[2] for _ in range(2)]
    third = redeem(box, links[0]).json()["token"]
    agents = box.call(CreateToken("assistant"), third).token
    code = box.call(InviteDevice(), third).code
    guest = Phone(box, SecretKey.generate(), listen=False)
    assert [status(box, token) for token in (second, third, agents)] == [200] * 3

    box.call(EndSession(first), first)
    assert not guest.offer(guest.rumor(code))[0]
    assert redeem(box, links[1]).status_code == 401
    assert len(box.call(ListGrants(Role.TOKEN))) == 1
    box.restart()
    assert [status(box, token) for token in (first, second, third, agents)] == [401] * 4
    assert status(box, other) == 200


def test_a_session_cannot_prolong_itself_by_starting_another(box, skip_ahead):
    first = box.call(StartSession())
    skip_ahead(11 * HOUR)
    second = box.call(StartSession(), first.token)
    assert second.expires_at == first.expires_at
    skip_ahead(HOUR + 1)
    assert status(box, second.token) == 401


def test_a_token_stays_dead_when_its_key_is_let_in_again(box, end_and_restore):
    token = box.call(StartSession(), device := box.device(100)).token
    end_and_restore(box, device)
    assert status(box, token) == 401
    assert status(box.restart(), token) == 401
    assert status(box, box.call(StartSession(), device).token) == 200


@long
def test_a_renewed_pairing_keeps_its_session_and_its_turn(start_box, skip_ahead):
    box = start_box(CONFIG)
    phone = Phone(box, box.device(100))
    token, asked = box.call(StartSession(), phone.key).token, phone.send("create a.txt")
    code = shown_code(phone)
    box.call(PairDevice(phone.key.pubkey, HOUR))
    skip_ahead(200)
    box.call(DecideApproval(code, "approve"), token)
    assert phone.answer_to(asked) == "created a.txt"


def test_an_agent_that_is_removed_and_added_again_has_no_old_token_or_request(box):
    box.call(AddAgent("coder"))
    token = box.call(CreateToken("coder")).token
    box.call(PublishAcsp(31402, "case", {"fields": {}}), box.agent("coder"))
    asked = waiting(box)
    box.call(RemoveAgent("coder"))
    box.call(AddAgent("coder"))
    assert status(box, token) == 401
    assert_withdrawn(box, asked)


@long
def test_a_phones_turn_queue_and_request_end_with_its_pairing(start_box, end_and_restore):
    box = start_box(CONFIG)
    phone = Phone(box, box.device(100))
    phone.send("create first.txt")
    phone.send("create queued.txt")
    asked = waiting(box)
    end_and_restore(box, phone.key)

    assert_withdrawn(box, asked)
    assert phone.connect().ask("hello").endswith("hello")
    assert box.call(ListApprovals()).approvals == []
    assert not exists(box, "first.txt") and not exists(box, "queued.txt")


def test_a_turn_stops_when_its_pairing_merely_runs_out(start_box, skip_ahead):
    box = start_box(CONFIG)
    run = box.call(StartRun("assistant", "wait"), box.device(100)).task_id
    eventually(lambda: exists(box, "waiting"))
    skip_ahead(200)
    eventually(lambda: box.call(GetRun(run)).status == "stopped")


@long
def test_a_turn_stops_when_its_session_ends_and_the_conversation_goes_on(start_box):
    box = start_box(CONFIG)
    token = box.call(StartSession()).token
    assert box.call(Chat("assistant", "remember tides"), token).ok
    run = box.call(StartRun("assistant", "wait"), token).task_id
    eventually(lambda: exists(box, "waiting"))
    box.call(EndSession(token), token)
    eventually(lambda: box.call(GetRun(run)).status == "stopped")
    box.call(Chat("assistant", "remember waves"))
    assert box.http("GET", "/v1/memory/k", box.agent()).json()["value"] == "waves"


def test_a_request_that_outlived_a_restart_still_ends_with_the_pairing(box):
    box.call(AddAgent("asker", ASKER))
    phone = Phone(box, agent="asker")
    phone.send("go")
    asked = waiting(box)
    assert waiting(box.restart()).code == asked.code
    box.call(UnpairDevice(phone.key.pubkey))
    assert_withdrawn(box, asked)


@long
def test_mail_whose_pairing_ran_out_while_the_box_was_down_is_dropped(start_box, skip_ahead):
    box = start_box(CONFIG)
    phone = Phone(box, box.device(100))
    phone.send("create first.txt")
    phone.send("create queued.txt")
    asked = waiting(box)
    box.stop()
    skip_ahead(200)
    box.start().call(PairDevice(phone.key.pubkey))
    assert_withdrawn(box, asked)
    assert phone.connect().ask("hello").endswith("hello")


@long
def test_an_unspent_approval_and_a_standing_rule_end_with_the_phone_that_gave_them(start_box):
    box = start_box(CONFIG)
    box.call(StartRun("assistant", "create a.txt"))
    asked, device = waiting(box), box.device()
    box.restart().call(DecideApproval(asked.code, "approve", always_seconds=HOUR), device)
    box.call(UnpairDevice(device.pubkey))
    box.call(PairDevice(device.pubkey))

    assert box.call(ListGrants(Role.RULE)) == []
    box.call(StartRun("assistant", "create a.txt"))
    assert waiting(box).code != asked.code
    assert box.call(GetApproval(asked.code)).status == "withdrawn"


@pytest.mark.parametrize("ending", ["disallow", "member remove"])
def test_a_callers_turn_ends_with_its_grant(box, ending):
    box.call(AddAgent("asker", ASKER))
    box.call(AllowCaller("asker", (key := box.member()).pubkey))
    Phone(box, key, agent="asker").send("go")
    asked = waiting(box)
    is_caller = ending == "disallow"
    box.call(DisallowCaller("asker", key.pubkey) if is_caller else RemoveMember(key.pubkey))
    box.call(AllowCaller("asker", key.pubkey) if is_caller else AddMember(key.pubkey))
    assert_withdrawn(box, asked)
    until_idle(box)


@pytest.fixture
def pair(start_box):
    alice, bob = start_box(CLIENT + QUICK_CHECK), start_box(CLIENT + QUICK_CHECK)
    bob.call(AddAgent("asker", ASKER))
    connect(alice=alice, bob=bob)
    return alice, bob


def test_a_removed_peers_turn_and_mandate_end(pair):
    alice, bob = pair
    bob.call(AllowCaller("asker", alice.operator.pubkey))
    bob.call(CreateMandate(alice.operator.pubkey, "/shared/"))
    assert bob.http("PUT", f"{bob.pod}shared/a.txt", alice.operator, "a", TEXT).status_code == 201
    send(alice, "bob/asker", "go")
    asked = waiting(bob)
    bob.call(RemovePeer("alice"))
    assert_withdrawn(bob, asked)
    until_idle(bob)
    assert bob.http("GET", f"{bob.pod}shared/a.txt", alice.operator).status_code == 403


@pytest.mark.parametrize("ending", ["disallow", "peer remove"])
def test_a_tool_that_runs_by_mail_stops_with_its_grant_and_so_does_its_queue(pair, ending):
    def invoke(code):
        call = {"tool": "kernel_exec", "args": {"code": code}}
        send(alice, "bob/assistant", call, kind="tool_invoke")

    def invoked():
        events = bob.http("GET", "/v1/agent-events?limit=1000", bob.operator).json()["events"]
        return [event for event in events if '"invoke"' in json.dumps(event)]

    (alice, bob), slow = pair, "open('began', 'w').close(); import time; time.sleep(600)"
    grant = "assistant", "kernel_exec", alice.operator.pubkey
    bob.call(AllowTool(*grant))
    invoke(slow)
    invoke("open('queued', 'w').close()")
    eventually(lambda: exists(bob, "began"), 60)
    bob.call(DisallowTool(*grant) if ending == "disallow" else RemovePeer("alice"))
    bob.call(AllowTool(*grant))
    eventually(lambda: len(invoked()) == 2)
    assert bob.call(KernelExec("1 + 1"), bob.agent()).result == "2"
    assert not exists(bob, "queued")


@pytest.mark.parametrize("ending", ["peer remove", "space leave"])
@long
def test_work_in_a_peers_space_ends_with_the_membership(pair, tmp_path, ending):
    alice, bob = pair
    alice.call(SetSpace("guild", workers=("bob/asker",)))
    join(bob, "alice/guild")
    post_repo(alice, make_repo(tmp_path / "project"), space="guild")
    asked = waiting(bob)
    bob.call(RemovePeer("alice") if ending == "peer remove" else LeaveSpace("alice/guild"))
    assert_withdrawn(bob, asked)
    until_idle(bob)

    enrol(alice=alice, bob=bob)
    assert bob.restart().call(ListGrants(Role.SPACE)) == []


def test_a_peers_task_in_our_own_space_ends_with_the_peer(pair):
    alice, bob = pair
    bob.call(SetSpace("guild", workers=("asker",), requesters=("alice",)))
    join(alice, "bob/guild")
    alice.call(work.PostTask("Write a poem", space="bob/guild", workers=("bob/asker",)))
    asked = waiting(bob)
    bob.call(RemovePeer("alice"))
    assert_withdrawn(bob, asked)
    until_idle(bob)

    enrol(alice=alice, bob=bob)
    assert bob.call(SetSpace("guild")).space.requesters == ()


def test_a_tasks_token_opens_only_that_tasks_workspace_and_ends_with_it(box, tmp_path):
    def token_in(folder):
        return eventually(lambda: "".join(f.read_text() for f in folder.glob("token"))).strip()

    script = "echo $AGENTBOX_TOKEN > token; grep -q assigned && sleep 600; echo done"
    box.call(AddAgent("coder", AgentSettings(command=("sh", "-c", script))))
    box.call(Chat("coder", "hello"))
    (box.home.workspaces / "coder/private.txt").write_text("private")
    usual = token_in(box.home.workspaces / "coder")
    task = post_repo(box, make_repo(tmp_path / "project"), checks=(), workers=("coder",))
    (folder,) = eventually(lambda: list(box.home.workspaces.glob("coder@*")))
    token, side = token_in(folder), folder.name.partition("@")[2]

    assert box.call(AciViewFile("dates.py"), token) and box.call(AciViewFile("private.txt"), usual)
    for name, shown in [("private.txt", token.partition(".")[0]), ("dates.py", f"{usual}.{side}")]:
        with pytest.raises(AgentboxError):
            box.call(AciViewFile(name), shown)
    box.call(work.DecideTask(task, "cancel"))
    eventually(lambda: status(box, token) == 401)
