"""What the released version stored opens whole, and what it owed is done exactly once."""

import json
import signal
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import msgspec
import pytest

from agentbox.nostr import nip59
from agentbox.nostr.event import Event
from tests.relay.client import Peer
from tests.support.box import eventually
from tests.support.long import long
from tests.support.phone import Phone
from tests.upgrade import crashes
from tests.upgrade.boxes import CURRENT
from tests.upgrade.checks import assert_whole
from tests.upgrade.released_home import BACKUP_PASSWORD, CHEAP, CREDIT, DEAR, DRAFTS, SECRET

pytestmark = [long, pytest.mark.timeout(600)]


@pytest.fixture(scope="module", params=["home", "interrupted", "backup", "encrypted"])
def world(request, old, release, tmp_path_factory):
    """Alice on the current code and Bob on the released one, with all that was down up again."""
    folder = tmp_path_factory.mktemp(request.param)
    restored = request.param in ("backup", "encrypted")
    if restored:
        alice = old.alice.moved(CURRENT, folder / "alice")
        backup = old.backup if request.param == "backup" else old.encrypted_backup
        alice.cli("restore", backup, stdin=BACKUP_PASSWORD)
    else:
        alice = old.alice.copied(CURRENT, folder / "alice")
    if request.param == "interrupted":
        points = crashes.migrate(old.alice.copied(CURRENT, folder / "trial"))
        kills = [
            crashes.kill_migration(alice, point) for point in crashes.choose(points, 5, "again")
        ]
        assert any(kills)
    bob = old.bob.copied(release, folder / "bob")
    old.phone_relay.events.clear()
    old.upstream.requests.clear()
    with ExitStack() as stack:
        for box in (bob, alice):
            stack.callback(box.stop)
            box.start()
        # Tests kill the box, and a turn that a kill cuts off is not taken again.
        Phone(alice, old.phone_key).answer_to(old.ending)
        if restored:
            alice.cli("resume")
        eventually(lambda: not alice.get("/v1/tasks")["activeTasks"])
        yield SimpleNamespace(alice=alice, bob=bob, restored=restored)


def once(world, probe, expected):
    """The work gets done, and a box that is then killed and started does not do it again."""
    with suppress(AssertionError):  # The next line shows what differs.
        eventually(lambda: probe() == expected, 30)
    assert probe() == expected
    world.alice.stop(signal.SIGKILL)
    world.alice.start()
    assert world.alice.send("bob", "ping")["state"] == "admitted"
    assert probe() == expected


def test_the_released_home_owes_work_of_each_kind(old):
    assert set(old.owed_at_the_end) == {
        "outbox: link",
        "outbox: pod",
        "outbox: work-copies",
        "unhandled message",
        "mail for a peer",
        "draft to rename",
        "move: bid",
        "move: verify",
        "payment: pending",
        "payment: pending-approval",
        "conversation",
    }
    assert (old.alice.path / "agentbox.db-wal").stat().st_size > 0


def test_all_that_was_stored_reads_as_it_did(world, old):
    assert_whole(world.alice, old)


def test_the_profile_gains_the_box_as_its_issuer(world):
    assert eventually(lambda: "oidcIssuer> <../../../>" in world.alice.read("/profile/card").text)


def test_the_indexes_find_what_was_stored(world, old):
    alice = world.alice
    found = alice.api("POST", "/v1/memory/search", {"query": "parked"}, old.token)
    assert [match["key"] for match in found["results"]] == ["car"]
    assert "level 3" in alice.cli("memory", "search", "where did I park?")
    assert "/notes/" in alice.cli("memory", "ls", "--kind", "note")
    query = "SELECT ?term { [] rel:lives-in/skos:prefLabel ?term }"
    assert "Tide Pool" in alice.cli("kg", "query", query)
    assert "42" in alice.cli("run", "box.skills.load('double'); double(21)", "--agent", "assistant")
    member = Peer(alice.relay, old.reader_key)
    assert member.query({"search": "heron"}) == member.query({"#t": ["birds"]}) == [old.note]
    assert member.query({"ids": [old.deleted_note["id"]]}) == []


def test_each_key_may_do_what_it_could_and_no_more(world, old):
    def status(path, key=None, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return alice.http("GET", path, key, headers=headers).status_code

    alice = world.alice
    shared, file = f"{alice.pod}/shared/list.ttl", f"{alice.pod}/files/empty.txt"
    assert (status(shared, old.reader_key), status(file, old.reader_key)) == (200, 403)
    assert (status(shared, old.guest_key), status(file, old.guest_key)) == (403, 200)
    assert (status(shared), status(file)) == (401, 401)
    assert status("/v1/status", token=old.token) == 200
    assert status("/v1/status", token=old.revoked_token) == 401
    assert status("/v1/approvals", old.phone_key) == 200
    assert status("/v1/approvals", old.lost_phone_key) == 403


def test_a_credit_that_repeats_its_reference_is_not_made_again(world):
    world.alice.cli("ledger", "credit", "bob", "70", "--reference", "gift")
    assert world.alice.balance("bob") == 70


def test_the_latest_conversation_goes_on_from_phone_and_shell_and_ends_with_one_summary(world, old):
    def summaries():
        events = Peer(alice.relay, alice.operator).query({"kinds": [30840]})
        return [event["content"] for event in events]

    alice = world.alice
    phone = Phone(alice, old.phone_key, "listener")
    assert f"password has {len(SECRET)} letters" in phone.ask("and from the phone?")
    assert "Heard" in alice.cli("chat", "listener", "and from the shell?")
    prompt = alice.workspace_file("listener", "prompt")
    assert [words in prompt for words in ("pears", "the phone?", "apples")] == [True, True, False]

    phone.ask("/new")
    once(world, lambda: "".join(summaries()).count("It began: pears"), 1)


def test_a_message_that_a_paused_agent_left_can_be_retried(world, old):
    assert "paused" in [agent["name"] for agent in world.alice.get("/v1/agents") if agent["paused"]]
    world.alice.cli("agent", "resume", "paused")
    assert "cherries" in Phone(world.alice, old.phone_key, "paused").ask("/retry")
    assert world.alice.workspace_file("paused", "turns").count("cherries") == 1


def test_each_unhandled_message_is_answered_once_and_no_turn_that_began_is_repeated(world, old):
    def answers():
        """On a slow machine, the release has also sent a notice while the turn hung."""
        everything = Phone(alice, old.phone_key).everything()
        messages = [each for each in everything if not each.content.startswith("Still working")]
        asked = (old.cut_off, old.waiting, old.ending)
        return [[each.content for each in messages if each.value("e") == one.id] for one in asked]

    def recorded():
        pages = [alice.read(path).text for path in alice.documents("/sessions/busy/")]
        return "".join(pages).count('"content": "shell waits"')

    alice = world.alice
    once(world, lambda: ([*map(len, answers())], recorded()), ([1, 1, 1], 1))
    [to_cut_off], [to_waiting], _ = answers()
    # A restored box acts on no message from a phone, since that may have been unpaired since.
    assert ("on hold" if world.restored else "/retry") in to_cut_off
    assert ("on hold" if world.restored else "Heard") in to_waiting
    turns = alice.workspace_file("busy", "turns")
    assert [turns.count(words) for words in ("phone hang", "shell hang")] == [1, 1]
    waited = [turns.count(words) for words in ("phone waits", "shell waits")]
    assert waited == ([0, 0] if world.restored else [1, 1])
    if world.restored:
        Phone(alice, old.phone_key, "busy").ask("/new")
    summaries = Peer(alice.relay, alice.operator).query({"kinds": [30840]})
    assert sum("It began: plums" in event["content"] for event in summaries) == 1


def test_an_answer_reaches_the_relay_that_was_down_once(world, old):
    def copies():
        events = list(old.phone_relay.events.values())
        rumors = [open_wrap(event) for event in events if event["kind"] == 1059]
        return sum(rumor.value("e") == old.answered_while_cut.id for rumor in rumors)

    def open_wrap(gift):
        return nip59.unwrap(msgspec.convert(gift, Event), old.phone_key)

    once(world, copies, 1)


def test_queued_mail_reaches_the_peer_that_was_down_once_and_in_order(world, old):
    def arrived():
        return [text for text in world.bob.inbox() if text != "ping"]

    once(world, arrived, ["delivered", "queued 0", "queued 1", "queued 2"])
    for message in old.queued:
        assert world.alice.get(f"/v1/messages/{message}")["state"] == "admitted"


def test_mail_that_the_pod_had_no_room_for_is_filed_once(world):
    def filed():
        documents = [alice.read(path).json() for path in alice.documents("/events/inbox/")]
        return sorted(document["object"]["content"] for document in documents)

    alice = world.alice
    once(world, filed, ["filed", "not filed"])
    assert alice.inbox() == ["filed", "not filed"]


def test_each_draft_in_the_pods_outbox_is_published_once(world):
    def published():
        notes = Peer(alice.relay, alice.operator).query({"kinds": [1], "authors": [operator]})
        renamed = {f"/events/outbox/{note['id']}.json" for note in notes}
        texts = sorted(note["content"] for note in notes)
        return texts, renamed == set(alice.documents("/events/outbox/"))

    alice, operator = world.alice, world.alice.operator.pubkey
    once(world, published, (sorted(DRAFTS.values()), True))


def test_unfinished_tasks_finish_with_each_step_made_paid_and_copied_once(world, old):
    def uncopied():
        steps = [step for task in tasks for step in alice.task(task)["steps"]]
        pods = [alice.operator.pubkey, *(alice.agent(name).pubkey for name in ("fixer", "resting"))]
        return [step["kind"] for step in steps if not any(has_copy(pod, step) for pod in pods)]

    def has_copy(pod, step):
        path = f"/pods/{pod}/work/records/{step['id']}.jsonld"
        return alice.http("GET", path, alice.operator).is_success

    alice, tasks = world.alice, (old.offered_task, old.unchecked_task)
    alice.cli("agent", "resume", "resting")
    once(world, lambda: [alice.steps(task) for task in tasks], [alice.steps(old.finished_task)] * 2)
    assert all(alice.task(task)["verified"] for task in tasks)
    assert [alice.balance(alice.agent(name).pubkey) for name in ("fixer", "resting")] == [21 + 5, 3]
    eventually(lambda: not uncopied())


def test_a_pending_payment_settles_and_a_waiting_one_is_approved_and_each_pays_once(world, old):
    alice, bob = world.alice, world.bob
    once(world, lambda: alice.outcomes("lost"), ["paid"])
    for url, key in ((bob.url, "bought"), (old.wire.url, "lost")):
        assert json.loads(alice.buy(f"{url}/cheap/{key}", key, old.token)["text"]) == f"/{key}"
    assert bob.balance("alice") == CREDIT - 2 * CHEAP

    if world.restored:  # It may have been denied after the backup was made.
        assert alice.get(f"/v1/approvals/{old.approval}")["status"] == "expired"
        assert alice.buy(f"{bob.url}/dear", "dear", old.token)["status"] == 402
    else:
        assert "Approved" in Phone(alice, old.phone_key).ask(f"/approve {old.approval}")
        for _ in range(2):
            assert alice.buy(f"{bob.url}/dear", "dear", old.token)["status"] == 200
    assert bob.balance("alice") == CREDIT - 2 * CHEAP - (0 if world.restored else DEAR)
    assert len(old.upstream.requests) == (0 if world.restored else 1)


def test_a_pending_lightning_payment_settles_and_pays_once(world, old):
    once(world, lambda: world.alice.outcomes("unproven"), ["paid"])
    assert world.alice.buy(f"{old.shop.url}/a", "unproven", old.token)["text"] == "the goods"
    assert old.wallet.calls.count("pay_invoice") == 1


def test_the_doctor_finds_no_fault(world):
    assert world.alice.cli_json("doctor")


def test_the_released_audit_packet_verifies_and_imports(old, start_box):
    box = start_box()
    assert box.cli_json("verify", old.packet)
    box.cli("trust", "import", old.packet)
