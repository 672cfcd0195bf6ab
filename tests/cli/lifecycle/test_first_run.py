import json
import signal
import socket
import stat

import nostr_sdk
import pytest

from agentbox.identity.did import did
from agentbox.nostr import nip19
from agentbox.nostr.keys import SecretKey
from tests.governance.test_gate import ask
from tests.support.box import BoxHome, eventually
from tests.support.long import long
from tests.support.phone import Phone


@long
def test_a_first_run_makes_a_private_home_and_says_what_to_try(start_box):
    box = start_box(process=True)
    eventually(lambda: "agentbox chat" in box.output())
    assert box.relay in box.output()
    assert "/notes/" in box.cli("chat", "/note buy milk")
    status = box.cli_json("status")
    assert (status["operator"], status["relay"], status["pod"]) == (
        did(box.operator.pubkey),
        box.relay,
        box.pod,
    )
    assert status["agents"] == {"assistant": did(box.agent().pubkey)}
    assert box.http("GET", f"/pods/{box.agent().pubkey}/", box.agent()).status_code == 200
    assert "# port = 8484" in box.home.config.read_text()
    files = [box.home.path, *box.home.path.iterdir(), *box.home.keys.iterdir()]
    assert [path for path in files if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert f"already running in {box.home.path} ({box.url})" in box.cli("up", fails=True)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
@long
def test_a_signal_stops_the_box_cleanly_with_a_client_connected(start_box, signal_number):
    box = start_box(process=True)
    phone = Phone(box)
    assert box.stop(signal_number) == 0
    assert "Traceback" not in box.output()
    assert "stopping" in str(phone.peer.last_words())
    assert "agentbox up" in box.cli("status", fails=True)


def test_a_busy_port_is_named_with_its_cure(new_home):
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert "--port" in new_home.cli("up", "--port", other.getsockname()[1], fails=True)


def test_a_home_that_cannot_be_written_is_named_with_its_cure(tmp_path):
    (tmp_path / "file").touch()
    assert "AGENTBOX_HOME" in BoxHome(tmp_path / "file" / "home").cli("up", fails=True)


def test_a_bad_config_stops_the_start_with_one_message(tmp_path):
    error = BoxHome(tmp_path / "home", "[server]\nprot = 1").cli("up", fails=True)
    assert error.count("\n") == 1
    assert "line 2" in error


@long
def test_an_imported_key_becomes_the_operator_and_exports_for_other_apps(new_home):
    key = SecretKey.generate()
    new_home.cli("key", "import", stdin=f"\ufeff {nip19.encode('nsec', key.secret).upper()}\r\n")
    assert new_home.cli_json("init")["operator"] == did(key.pubkey)
    exported = new_home.cli("key", "export", stdin="a password\n").strip()
    opened = nostr_sdk.EncryptedSecretKey.from_bech32(exported).decrypt("a password")
    assert opened.to_hex() == key.secret.hex()
    other = SecretKey.generate().secret.hex()
    assert "already has an operator" in new_home.cli("key", "import", stdin=other, fails=True)


@long
def test_a_lost_operator_key_is_never_silently_replaced(box):
    box.stop()
    (box.home.keys / "operator.nsec").unlink()
    assert "key import" in box.cli("init", fails=True)
    box.cli("key", "import", stdin=box.operator.secret.hex())
    assert box.cli_json("init")["operator"] == did(box.operator.pubkey)


def test_config_works_while_stopped_and_says_when_a_restart_is_needed(box):
    assert box.cli_json("config", "set", "server.port", "9001")["restart_needed"] is True
    box.stop()
    assert box.cli_json("config", "set", "phone.mirror", "true")["restart_needed"] is False
    assert box.cli("config", "get", "server.port") == "9001\n"


def test_members_come_and_go_by_any_spelling_of_their_key(box):
    key = SecretKey.generate().pubkey
    box.cli("member", "add", nip19.npub(key).upper(), "--note", "\x1b[2Jann")
    assert "\x1b" not in (listed := box.cli("member", "list"))
    assert nip19.npub(key) in listed
    box.cli("member", "remove", did(key))
    assert box.cli_json("member", "list") == []


def test_the_log_is_json_lines_with_no_secret_in_it(start_box):
    box = start_box(process=True)
    with socket.create_connection(("127.0.0.1", box.port)) as client:
        client.sendall(f"{box.operator.secret.hex()} \x1b[2J\r\n\r\n".encode())
        client.recv(1)
    ask(box)
    lines = [json.loads(line) for line in box.output().splitlines() if line.startswith("{")]
    assert "waits for approval" in lines[-1]["message"]
    assert box.operator.secret.hex() not in box.output()


def test_the_shell_completes_commands(new_home):
    new_home.environment |= {"_AGENTBOX_COMPLETE": "complete_bash", "COMP_CWORD": "2"}
    new_home.environment["COMP_WORDS"] = "agentbox pod gr"
    assert "grant" in new_home.cli().split()
