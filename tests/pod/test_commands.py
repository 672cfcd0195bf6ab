"""The `pod` commands, and an app built on a library that others wrote."""

import json
from pathlib import Path

from agentbox.nostr.nip19 import npub
from tests.support.outside import node


def test_put_ls_get_and_rm_take_paths_as_people_type_them(pod):
    box = pod.box
    box.cli("pod", "put", "my notes/why?.TTL", stdin="<#a> <urn:b> 'ä' .\n")
    [member] = box.cli_json("pod", "ls", "my notes")

    assert (member["path"], member["content_type"]) == ("/my%20notes/why%3F.TTL", "text/turtle")
    assert box.cli("pod", "get", member["path"]) == "<#a> <urn:b> 'ä' .\n"
    assert "not empty" in box.cli("pod", "rm", "/my notes", fails=True)
    box.cli("pod", "rm", "/my notes/why?.TTL")
    assert "There is no" in box.cli("pod", "get", member["path"], fails=True)


def test_grant_and_revoke_open_and_close_a_container(pod, bob):
    box = pod.box
    box.cli(
        "pod", "grant", npub(bob.pubkey).upper(), "work", "--modes", "Read, write", "--for", "1h"
    )
    assert pod.put("/work/a", by=bob).status_code == 201
    assert "/work/ read,write until" in " ".join(box.cli("pod", "grants").split())

    box.cli("pod", "revoke", bob.pubkey, "/work")
    assert pod.get("/work/a", by=bob).status_code == 403


def test_export_and_import_bring_back_what_was_deleted(pod, tmp_path):
    pod.store("/a/doc", "kept", "text/plain")
    exported = pod.box.cli_json("pod", "export", tmp_path / "out")
    pod.delete("/a/doc")

    assert pod.box.cli_json("pod", "import", tmp_path / "out") == exported
    assert pod.get("/a/doc").text == "kept"


def test_inrupts_client_creates_patches_lists_and_sets_access(pod, bob):
    keys = {"owner": pod.box.operator.secret.hex(), "guest": bob.secret.hex()}
    seen = json.loads(
        node(Path(__file__).with_name("app.mjs"), pod.url("/"), stdin=json.dumps(keys))
    )

    assert seen == {
        "titles": ["second"],
        "members": [pod.url("/app/book"), pod.url("/app/cover.txt")],
        "cover": "a cover",
        "guest": [403, 200, 403],
        "access": {"read": True, "append": False, "write": False, "control": False},
        "public": [401, 200],
        "left": [pod.url("/app/cover.txt")],
    }
