"""A home in which the released version has used every part, and was killed owing work."""

import json
import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import closing

import apsw

from agentbox.nostr.keys import SecretKey
from tests.mesh.network import Cable, PlainRelay
from tests.payments.lightning import OPEN_RELAY, Network, l402_seller
from tests.payments.support import wired
from tests.relay.client import Peer, make
from tests.support.box import ThreadedBox, eventually
from tests.support.http_server import serving
from tests.support.phone import Phone
from tests.upgrade.boxes import CHECK, FIXER, LISTENER, Box, enrol, reserve_port, selling

SECRET = "correct-horse-battery"
BACKUP_PASSWORD = "a long password\n"
CHEAP, DEAR, CREDIT = 12, 60, 500
DRAFTS = {"/events/outbox/first.json": "first draft", "/events/outbox/second.json": "second draft"}
ACL = """
@prefix acl: <http://www.w3.org/ns/auth/acl#> .
<#reader> a acl:Authorization; acl:accessTo <./>; acl:default <./>;
    acl:agent <did:nostr:{}>, <../profile/card#me>; acl:mode acl:Read .
"""
CELL = """
box.memory.store("car", {"parked": "level 3"})
box.skills.store(
    "double",
    "def double(n):\\n    return 2 * n",
    assertions=["assert double(2) == 4"],
    examples=[{"input_repr": "double(3)", "expected_output_repr": "6"}],
)
"""


class ReleasedHome:
    """Alice's home and her peer Bob's, both at rest, and the servers that they talk to.

    Tests run copies of the homes. The copies keep their addresses, so one pair runs at a time.
    """

    def __init__(self, stack, command, folder):
        self.stack, self.folder = stack, folder
        self.upstream = stack.enter_context(serving(lambda request: (200, request.path)))
        self.wire = stack.enter_context(wired())
        self.phone_relay = stack.enter_context(PlainRelay())
        self.cable = stack.enter_context(Cable())
        self.cable.box = self.phone_relay
        wallet_relay = ThreadedBox(folder / "wallet-relay", OPEN_RELAY).start()
        stack.callback(wallet_relay.stop)
        self.lightning = Network(wallet_relay.relay)
        self.shop = stack.enter_context(l402_seller(self.lightning))
        self.phone_key = SecretKey.generate()
        self.lost_phone_key = SecretKey.generate()
        self.reader_key = SecretKey.generate()
        self.guest_key = SecretKey.generate()
        self.questions = []
        """Each is a method, target, body and token, with the released version's answer."""

        self._start_boxes(command)
        self._use_pod()
        self._use_chat()
        self._use_keys_and_relay()
        self._use_memory_and_graph()
        self._use_mail_and_money()
        self._use_tasks()
        self._note_what_is_stored()

        self._owe_a_retry()
        self._owe_pod_writes()
        self._owe_payments()
        self._owe_mail()
        self._owe_task_steps()
        self._owe_answers()
        self._back_up_and_kill()

    def owed(self):
        """How much waits of each kind. This may name tables, since format 1 never changes."""
        query = """
            SELECT 'outbox: ' || courier FROM outbox
            UNION ALL SELECT 'unhandled message' FROM inbox WHERE mail IS NOT NULL
            UNION ALL SELECT 'mail for a peer' FROM mesh_sent WHERE rumor IS NOT NULL
            UNION ALL SELECT 'draft to rename' FROM mesh_posted
            UNION ALL SELECT 'move: ' || move FROM work_handlings WHERE set_aside IS NULL
            UNION ALL SELECT 'payment: ' || outcome FROM payments WHERE outcome != 'paid'
            UNION ALL SELECT 'conversation' FROM conversations
        """
        database = str(self.alice.path / "agentbox.db")
        with closing(apsw.Connection(database, apsw.SQLITE_OPEN_READONLY)) as connection:
            return Counter(kind for (kind,) in connection.execute(query))

    def _start_boxes(self, command):
        port = self.wire.port = reserve_port(self.stack)
        urls = json.dumps([f"http://127.0.0.1:{port}", self.wire.url])
        settings = f"[server]\npublic_urls = {urls}\n"
        settings += selling(self.upstream, cheap=CHEAP, dear=DEAR)
        self.bob = Box.new(command, self.folder / "bob", port, settings)
        origins = json.dumps([self.bob.url, self.wire.url, self.shop.url])
        settings = f"[payments.consumer]\nenabled = true\nallow_origins = {origins}\n"
        settings += f"[work.checks.quick]\ncommand = {json.dumps(CHECK)}\n"
        settings += '[work.checks.slow]\ncommand = ["sleep", "600"]\n'
        self.alice = Box.new(command, self.folder / "alice", reserve_port(self.stack), settings)
        for box in (self.alice, self.bob):
            self.stack.callback(box.stop)
            box.start()
        enrol(alice=self.alice, bob=self.bob)

    def _ask(self, target, body=None, token=None):
        method = "GET" if body is None else "POST"
        answer = self.alice.api(method, target, body, token)
        assert answer, f"{target} would compare nothing"
        self.questions.append(((method, target, body, token), answer))

    def _use_pod(self):
        alice = self.alice
        alice.put("/files/empty.txt", b"", "text/plain")
        alice.put("/files/caf%C3%A9%20notes.txt", "naïve ☕\r\n", "text/plain; charset=utf-8")
        alice.put("/files/large.bin", random.Random(1).randbytes(3 << 20), "video/mp4")
        alice.put("/files/same.bin", random.Random(1).randbytes(3 << 20), "video/mp4")
        alice.put("/shared/list.ttl", '<#it> <http://schema.org/name> "Milk" .', "text/turtle")
        alice.put("/shared/.acl", ACL.format(self.reader_key.pubkey), "text/turtle")
        alice.cli("pod", "grant", self.guest_key.pubkey, "/files/", "--modes", "read")

    def _use_chat(self):
        alice = self.alice
        alice.cli("secret", "set", "PASSWORD", stdin=SECRET)
        for name in ("listener", "busy", "paused"):
            alice.add_agent(name, LISTENER, env=["PASSWORD"])
        alice.api("PUT", f"/v1/devices/{self.phone_key.pubkey}", {"seconds": 7 * 86400})
        phone = Phone(alice, self.phone_key, "listener")
        assert "Heard" in phone.ask("apples")
        assert "Noted" in phone.ask("/note buy milk")
        this_second = int(time.time())  # Conversations are dated in seconds.
        eventually(lambda: int(time.time()) > this_second)
        assert "Heard" in alice.cli("chat", "listener", "pears")
        assert "Heard" in Phone(alice, self.phone_key, "busy").ask("plums")

    def _use_keys_and_relay(self):
        alice = self.alice
        self.token = alice.token()["token"]
        revoked = alice.token()
        self.revoked_token = revoked["token"]
        alice.api("DELETE", f"/v1/tokens/{revoked['id']}")
        alice.api("PUT", f"/v1/devices/{self.lost_phone_key.pubkey}", {"seconds": 86400})
        alice.api("DELETE", f"/v1/devices/{self.lost_phone_key.pubkey}")
        alice.api("PUT", f"/v1/members/{self.reader_key.pubkey}", {})
        self.note = make(self.reader_key, 1, "The heron is back", [["t", "birds"]])
        self.deleted_note = make(self.reader_key, 1, "A mistake")
        member = Peer(alice.relay, self.reader_key)
        member.publish(self.note, self.deleted_note)
        member.publish(make(self.reader_key, 5, "", [["e", self.deleted_note["id"]]]))

    def _use_memory_and_graph(self):
        alice = self.alice
        alice.cli("run", CELL, "--agent", "assistant")
        self._ask("/v1/memory/car", token=self.token)
        self._ask("/v1/skills/double", token=self.token)
        alice.cli("kg", "add", "Tide Pool", "A rocky hollow", "--domain", "ecology")
        alice.cli("kg", "link", "Crab", "lives in", "Tide Pool", "--domain", "ecology")
        self._ask("/v1/kg/graph")
        bead = alice.api("POST", "/v1/beads/epics", {"title": "Tidy up"})
        self._ask(f"/v1/beads/{bead['id']}")

    def _use_mail_and_money(self):
        alice, bob = self.alice, self.bob
        assert alice.send("bob", "delivered")["state"] == "admitted"
        assert bob.send("alice", "filed")["state"] == "admitted"
        alice.cli("ledger", "credit", "bob", "70", "--reference", "gift")
        bob.cli("ledger", "credit", "alice", CREDIT)
        assert alice.buy(f"{bob.url}/cheap/bought", "bought", self.token)["status"] == 200
        self._ask("/v1/pay/receipts")

    def _use_tasks(self):
        alice = self.alice
        alice.add_agent("fixer", FIXER)
        options = ("--check", "quick", "--to", "fixer", "--reward", "21", "--domain", "text")
        self.finished_task = alice.post_task("Finished", *options)
        eventually(lambda: alice.task(self.finished_task)["paid"])
        eventually(lambda: not any(kind.startswith(("move", "outbox")) for kind in self.owed()))
        self._ask(f"/v1/work/tasks/{self.finished_task}")
        self.packet = self.folder / "packet.jsonl"
        alice.cli("trace", self.finished_task, "--packet", self.packet)

    def _note_what_is_stored(self):
        alice = self.alice
        for role in ("operator", "agent", "device", "member", "peer"):
            self._ask(f"/v1/grants?role={role}")
        for target in ("/v1/mandate", "/v1/inbox", "/v1/ledger/entries"):
            self._ask(target)
        self._ask("/v1/ledger/accounts/bob")
        self.activity = alice.activity()
        self.documents = {path: alice.read(path) for path in (*alice.documents(), "/shared/.acl")}

    def _owe_a_retry(self):
        self.alice.api("POST", "/v1/agents/paused/pause", {})
        assert "paused" in Phone(self.alice, self.phone_key, "paused").ask("cherries")

    def _owe_pod_writes(self):
        """A full pod takes no copy of mail or work, but a document in it may shrink."""
        alice = self.alice
        for path in DRAFTS:
            alice.put(path, json.dumps({"status": "unfinished", "": " " * 999}), "application/json")
        alice.cli("config", "set", "pod.quota_bytes", "1")
        alice.restart()
        # The first is sent and cannot be renamed. The second waits behind it.
        for path, text in DRAFTS.items():
            event = {"kind": 1, "tags": [], "content": text}
            alice.put(path, json.dumps({"status": "pending", "event": event}), "application/json")
        assert self.bob.send("alice", "not filed")["state"] == "admitted"

    def _owe_payments(self):
        alice = self.alice
        self.wire.passes = lambda step: step not in ("paid", "close")
        lost = alice.buy(f"{self.wire.url}/cheap/lost", "lost", self.token)
        assert lost["receipt"]["outcome"] == "pending"
        dear = alice.buy(f"{self.bob.url}/dear", "dear", self.token)
        self.approval = dear["receipt"]["approval"]
        self.wallet = self.lightning.wallet(alice)
        self.wallet.behave = lambda method, act: act() | {"preimage": "00" * 32}
        unproven = alice.buy(f"{self.shop.url}/a", "unproven", self.token)
        assert unproven["receipt"]["outcome"] == "pending"

    def _owe_mail(self):
        self.bob.stop()
        self.queued = [self.alice.send("bob", f"queued {n}", wait=0)["id"] for n in range(3)]
        self.cable.cut()
        phone = Phone(self.alice, self.phone_key)
        phone.peer.publish(make(self.phone_key, 10050, "", [["relay", self.cable.url]]))
        self.answered_while_cut = phone.send("/help")
        phone.answer_to(self.answered_while_cut)

    def _owe_task_steps(self):
        alice = self.alice
        alice.add_agent("resting", FIXER)
        alice.api("POST", "/v1/agents/resting/pause", {})
        options = ("--check", "quick", "--to", "resting", "--reward", "3")
        self.offered_task = alice.post_task("Offered", *options)
        options = ("--check", "slow", "--to", "fixer", "--reward", "5")
        self.unchecked_task = alice.post_task("Unchecked", *options)
        eventually(lambda: alice.task(self.unchecked_task)["completed"])

    def _owe_answers(self):
        """Messages wait behind a turn that hangs, from the phone and from the command line."""
        alice = self.alice
        phone = Phone(alice, self.phone_key, "busy")
        self.cut_off = phone.send("phone hang")
        self.waiting = phone.send("phone waits")
        self.ending = phone.send("/new")
        self._chat_without_waiting("shell hang")
        eventually(lambda: alice.workspace_file("busy", "turns").count("hang") == 2)
        self._chat_without_waiting("shell waits")
        eventually(lambda: self.owed()["unhandled message"] == 5)

    def _chat_without_waiting(self, text):
        command = [*self.alice.command, "chat", "busy", text]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.stack.enter_context(subprocess.Popen(command, env=self.alice.environment, **quiet))
        self.stack.callback(self.alice.stop, signal.SIGKILL)  # Or it would wait for ever.

    def _back_up_and_kill(self):
        """Settings apply at the next start, so that start finds nothing in its way."""
        alice = self.alice
        alice.cli("config", "unset", "pod.quota_bytes")
        alice.cli("config", "set", "work.checks.slow.command", json.dumps(CHECK))
        # The changelog's upgrade step for a phone's relay on a private network.
        alice.cli("config", "set", "phone.indexers", json.dumps([self.cable.url]))
        self.backup = self.folder / "plain.backup"
        self.encrypted_backup = self.folder / "encrypted.backup"
        alice.cli("backup", self.backup)
        alice.cli("backup", self.encrypted_backup, "--encrypt", stdin=BACKUP_PASSWORD)
        self.owed_at_the_end = self.owed()
        alice.stop(signal.SIGKILL)
        self.wire.passes = lambda step: True
        self.wallet.behave = lambda method, act: act()
        self.cable.mend()
