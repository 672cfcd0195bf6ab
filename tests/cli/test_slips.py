"""What a new user types where a page says something slightly different."""

from agentbox.api.console import CreateSignInLink
from agentbox.api.mesh import GetCard
from tests.mesh.support import enrol
from tests.support.long import long


@long
def test_an_agents_name_stands_for_its_key(box):
    box.cli("agent", "add", "coder", "--command", "cat")
    coder = box.cli_json("status")["agents"]["coder"]
    assert box.cli_json("pod", "grant", " Coder", "/lists")["record"]["agent"] == coder
    assert box.cli_json("pod", "ls", "/profile", "--owner", "coder")
    assert "no longer" in box.cli("pod", "revoke", "coder", "/lists")
    assert "agent list" in box.cli("pod", "grant", "codr", "/lists", fails=True)
    assert "nsec1" not in box.cli("pod", "grant", "nsec1abc", "/lists", fails=True)


def test_a_name_of_both_an_agent_and_a_peer_grants_nothing(start_box):
    alice, bob = start_box(), start_box()
    enrol(alice=alice, bob=bob)
    granted = alice.cli_json("pod", "grant", "bob", "/lists")
    assert granted["record"]["agent"] == bob.cli_json("status")["operator"]
    alice.cli("agent", "add", "bob")
    assert "both" in alice.cli("pod", "grant", "bob", "/other", fails=True)


def test_a_message_for_a_misspelt_agent_goes_to_no_other(box):
    assert "No agent is named 'asistant'" in box.cli("chat", "asistant", "hi", fails=True)
    assert "No model" in box.cli("chat", "hello", "there")


def test_a_card_and_a_resource_may_be_named_as_files(start_box, tmp_path):
    alice, bob, file = start_box(), start_box(), tmp_path / "bob.json"
    file.write_text(bob.cli("peer", "card"), encoding="utf-8-sig")
    assert alice.cli_json("peer", "add", "bob", file)["operator"] == bob.call(GetCard())["pubkey"]
    alice.cli("pod", "put", "/bob.json", file)
    assert alice.cli("pod", "get", "/bob.json") == file.read_text(encoding="utf-8")


def test_a_secret_given_as_an_argument_is_neither_stored_nor_repeated(new_home):
    assert "hunter2" not in new_home.cli("secret", "set", "KEY", "hunter2", fails=True)
    assert new_home.cli_json("secret", "list") == []


def test_a_link_for_another_device_needs_a_public_url(box, start_box):
    assert "server.public_urls" in box.cli("open", "--public", fails=True)
    public = start_box('[server]\npublic_urls = ["https://box.example"]')
    assert public.call(CreateSignInLink(public=True)).url.startswith("https://box.example/")


def test_an_import_with_no_event_in_it_says_which_forms_it_takes(box):
    said = box.cli("relay", "import", stdin='[\n{"kind": 1}\n]', fails=True)
    assert "JSON or JSON Lines" in said
    assert "0 stored" in box.cli("relay", "import", stdin="")


def test_the_checks_are_listed_as_an_array(box):
    [check] = box.cli_json("task", "check")
    assert (check["name"], check["command"]) == ("pytest", ["pytest", "-q"])
