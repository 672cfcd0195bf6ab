"""What the box signs replaces what it signed before, although its clock has been set back."""

import json
import shutil

from agentbox.api.agents import AddAgent, PauseAgent
from agentbox.api.mesh import GetCard
from agentbox.api.relay import QueryEvents
from agentbox.api.system import Resume
from agentbox.backup import saving
from agentbox.backup.restoring import restore
from agentbox.governance import acsp
from tests.mesh.support import CLIENT, connect, peer
from tests.support.box import eventually
from tests.support.long import long

DAY = 86400


def revision(box):
    return json.loads(box.call(GetCard())["content"])["revision"]


def contents(box, kind):
    page = box.call(QueryEvents({"kinds": [kind]}))
    return [json.loads(line)["content"] for line in page.lines.splitlines()]


@long
def test_a_peer_learns_of_an_agent_that_is_added_afterwards(start_box, skip_ahead):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    connect(alice=alice, bob=bob)
    before = revision(alice)
    skip_ahead(-600)
    alice.restart().call(AddAgent("coder"))
    assert revision(alice) > before
    alice.restart()  # A link begins with a ping, which carries the card.
    eventually(lambda: "coder" in peer(bob, "alice").agents)


@long
def test_a_peer_takes_the_card_of_a_box_that_was_restored_meanwhile(
    start_box, skip_ahead, tmp_path
):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    connect(alice=alice, bob=bob)
    saving.save(alice.home, backup := tmp_path / "backup", None, lambda _: None)
    alice.call(AddAgent("lost"))
    alice.restart()
    eventually(lambda: "lost" in peer(bob, "alice").agents)

    alice.stop()
    shutil.rmtree(alice.home.path)
    skip_ahead(-300)
    restore(backup, alice.home, str, lambda _: None)
    alice.start().call(Resume())
    eventually(lambda: list(peer(bob, "alice").agents) == ["assistant"])


def test_an_agents_relays_and_status_still_change(box, skip_ahead):
    skip_ahead(-DAY)
    box.home.config.write_text('[server]\npublic_urls = ["https://box.example"]')
    box.restart().call(PauseAgent("assistant"))
    assert "wss://box.example/" in box.call(QueryEvents({"kinds": [10050]})).lines
    assert [json.loads(state)["status"] for state in contents(box, acsp.STATE)] == ["paused"]


def test_a_draft_still_replaces_its_article(box, skip_ahead):
    def publish(text):
        draft = {"event": {"kind": 30023, "content": text, "tags": [["d", "tides"]]}}
        url, headers = f"{box.pod}events/outbox/{text}.json", {"Content-Type": "application/json"}
        assert box.http("PUT", url, box.operator, json.dumps(draft), headers).is_success
        eventually(lambda: contents(box, 30023) == [text])

    publish("first")
    skip_ahead(-DAY)
    publish("second")
