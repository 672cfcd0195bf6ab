"""A released box and a current one work together, whichever of them begins."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.long import long
from tests.upgrade.boxes import CHECK, CURRENT, FIXER, LISTENER, Box, enrol, reserve_port, selling

pytestmark = [long, pytest.mark.timeout(600)]


@pytest.fixture(scope="module", params=["released to current", "current to released"])
def pair(request, release, tmp_path_factory):
    """Alice asks and Bob serves."""
    folder = tmp_path_factory.mktemp("link")
    commands = (release, CURRENT) if request.param.startswith("released") else (CURRENT, release)
    with ExitStack() as stack:
        upstream = stack.enter_context(serving(lambda request: (200, b"the goods")))
        spending = "[payments.consumer]\nenabled = true\n"
        alice = Box.new(commands[0], folder / "alice", reserve_port(stack), spending)
        bob = Box.new(commands[1], folder / "bob", reserve_port(stack), selling(upstream, maps=12))
        for box in (alice, bob):
            stack.callback(box.stop)
            box.start()
        bob.add_agent("fixer", FIXER)
        bob.add_agent("listener", LISTENER)
        enrol(alice=alice, bob=bob)
        yield SimpleNamespace(alice=alice, bob=bob, upstream=upstream)


def test_mail_arrives_once_and_an_allowed_agent_answers(pair):
    assert pair.alice.send("bob", "Hello")["state"] == "admitted"
    assert pair.bob.inbox().count("Hello") == 1
    pair.bob.cli("peer", "allow", "alice", "--agent", "listener")
    assert "Heard" in pair.alice.cli("send", "bob/listener", "figs", "--reply", "--wait", "30")
    assert pair.bob.workspace_file("listener", "turns").count("figs") == 1


def test_a_task_is_done_verified_and_paid_and_each_side_verifies_the_others_packet(pair, tmp_path):
    alice, bob = pair.alice, pair.bob
    alice.cli("task", "check", "quick", "--command", " ".join(CHECK))
    alice.cli("space", "set", "guild", "--worker", "bob/fixer")
    eventually(lambda: "alice/guild" in [space["name"] for space in bob.get("/v1/work/spaces")])
    bob.cli("space", "join", "alice/guild")
    alice.cli("trust", "label", "bob/fixer", "general")
    task = alice.post_task("Fix it", "--space", "guild", "--check", "quick", "--reward", "21")

    eventually(lambda: alice.task(task)["paid"], 60)
    eventually(lambda: bob.task(task)["paid"], 60)
    assert alice.task(task)["verified"]
    assert alice.balance("bob/fixer") == 21
    alice.cli("trace", task, "--packet", tmp_path / "packet.jsonl")
    assert bob.cli_json("verify", tmp_path / "packet.jsonl")


def test_a_purchase_is_paid_once(pair):
    alice, bob = pair.alice, pair.bob
    bob.cli("ledger", "credit", "alice", "100")
    assert [alice.buy(f"{bob.url}/maps", "map")["text"] for _ in range(2)] == ["the goods"] * 2
    assert alice.outcomes("map") == ["paid"]
    assert (bob.balance("alice"), len(pair.upstream.requests)) == (88, 1)


def test_a_tenant_keeps_every_slot_on_the_other_box(pair, tmp_path):
    slots, bob = ("beads", "pods", "memory", "events", "orchestrator"), pair.bob
    settings = f'[adapters]\nexternal_url = "{bob.url}"\n'
    settings += "".join(f'{slot} = "external"\n' for slot in slots)
    with ExitStack() as stack:
        tenant = Box.new(pair.alice.command, tmp_path / "tenant", reserve_port(stack), settings)
        key = tenant.operator.pubkey
        bob.add_agent("assistant", LISTENER)
        bob.cli("tenant", "add", key, "--slots", ",".join(slots), "--agent", "assistant")
        stack.callback(tenant.stop)
        tenant.start()

        bead = tenant.api("POST", "/v1/beads/epics", {"title": "Tidy up"})
        assert tenant.get(f"/v1/beads/{bead['id']}")["title"] == "Tidy up"
        tenant.put("/list.txt", "milk", "text/plain")
        assert bob.read(f"/tenants/{key}/{key}/list.txt").text == "milk"
        tenant.api("POST", "/v1/memory", {"key": "car", "value": "level 3"})
        assert tenant.get("/v1/memory/car")["value"] == "level 3"
        tenant.api("POST", "/v1/events", {"kind": "sighting", "payload": {"bird": "heron"}})
        eventually(lambda: "heron" in bob.activity())
        assert "Heard" in tenant.cli("chat", "assistant", "dates")
        assert "dates" in bob.workspace_file("assistant", "prompt")
