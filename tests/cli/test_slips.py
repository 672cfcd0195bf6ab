"""What a new user types where a page says something slightly different."""

import pytest

from agentbox.api.access import CreateToken, ListGrants, RevokeToken
from agentbox.api.console import CreateSignInLink
from agentbox.api.mesh import GetCard
from agentbox.core import authentication
from agentbox.errors import Conflict, NotFound
from agentbox.identity.rights import Role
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


@long
def test_a_token_is_found_in_its_list_and_revoked_by_its_first_digits(box):
    box.call(CreateSignInLink())
    chat = box.call(CreateToken("assistant", note="Open WebUI", chat=True))
    full = box.call(CreateToken("assistant"))
    rows = {row[0]: row[1:] for row in map(str.split, box.cli("token", "list").splitlines())}
    assert rows.keys() == {chat.id[:12], full.id[:12]}
    assert rows[chat.id[:12]][:2] == ["assistant", "chat"] and "WebUI" in rows[chat.id[:12]]
    assert rows[full.id[:12]][:2] == ["assistant", "act"]
    box.cli("token", "revoke", chat.id[:8].upper())
    assert [token["scope"] for token in box.cli_json("token", "list")] == [full.id]
    assert not box.call(ListGrants(Role.CALLER))


def test_too_few_digits_revoke_no_token(box, monkeypatch):
    ids = iter(["4d2a" + digit * 60 for digit in "01"])
    with monkeypatch.context() as patched:
        patched.setattr(authentication, "token_id", lambda _: next(ids))
        box.call(CreateToken("assistant"))
        box.call(CreateToken("assistant"))
    with pytest.raises(Conflict, match="more digits"):
        box.call(RevokeToken("4d2a"))
    box.call(RevokeToken("4d2a0"))
    with pytest.raises(NotFound):
        box.call(RevokeToken("4d2"))
    assert box.call(RevokeToken("4d2a")).scope.endswith("1")


@long
def test_the_lists_of_grants_call_an_agent_by_its_name(box):
    assert "assistant /notes/ read" in " ".join(box.cli("pod", "grants").split())
    assert "mandate assistant no end /notes/ Read" in " ".join(box.cli("grants").split())
