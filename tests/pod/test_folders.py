"""`pod export` and `pod import`."""

import json
import os
from hashlib import sha256

import pytest

from agentbox.api.access import CreateToken
from agentbox.api.console import StartSession
from agentbox.storage.connection import opened
from tests.pod.support import JSON_LD, TURTLE, Pod, acl, agent, rule
from tests.support.box import BoxHome

LARGE = os.urandom(3_000_000)

AWKWARD = ["/a%20b/%C3%A4.txt", "/x%2Fy", "/%00%FF", "/" + "n" * 300, "/Case", "/case"]
AWKWARD += ["/.agentbox-pod.json", "/titled/.container.ttl"]


def test_an_export_is_plain_files_that_another_box_imports_whole(start_box, tmp_path, bob):
    source, target = Pod(start_box()), Pod(start_box())
    bodies = {path: (path.encode(), "text/plain; charset=utf-8") for path in AWKWARD}
    bodies |= {"/shared/large": (LARGE, "image/png"), "/shared/large.meta": (b"", TURTLE)}
    for path, (body, media_type) in bodies.items():
        source.store(path, body, media_type)
    source.store("/empty/")
    source.store("/titled/", "<> <urn:title> 'Mine' .")
    rules = [rule(agent(key), "R", "default") for key in (bob, source.box.operator)]
    source.store("/shared/.acl", acl(f"<{source.url('/shared/')}>", *rules))

    exported = source.box.cli_json("pod", "export", tmp_path / "out")
    assert (tmp_path / "out/a b/ä.txt").read_bytes() == b"/a%20b/%C3%A4.txt"
    assert target.box.cli_json("pod", "import", tmp_path / "out") == exported

    for path, stored in bodies.items():
        assert ((found := target.get(path)).content, found.headers["Content-Type"]) == stored
    assert target.members("/") == source.members("/")
    assert target.url("/shared/") in target.get("/shared/.acl").text
    assert "Mine" in target.get("/titled/").text
    assert [target.get(p, by=bob).status_code for p in ("/shared/large", "/case")] == [200, 403]
    assert target.get("/", by=source.box.operator).status_code == 403
    assert target.box.operator.pubkey in target.get("/profile/card", by=None).text


def test_any_folder_imports_with_types_guessed_from_its_names(pod, tmp_path):
    (tmp_path / "in/my files").mkdir(parents=True)
    (tmp_path / "in/my files/100%.TTL").write_text("<a> <b> <c> .")
    pod.box.cli("pod", "import", tmp_path / "in")

    assert len(pod.graph("/my%20files/100%25.TTL", JSON_LD)) == 1


def test_many_small_files_import_whole_and_one_that_cannot_is_named(pod, tmp_path):
    (folder := tmp_path / "in/many").mkdir(parents=True)
    for number in range(450):
        (folder / f"{number}.bin").write_bytes(bytes([255]) * number)

    done = pod.box.cli_json("pod", "import", folder.parent)

    assert done == {"resources": 450, "bytes": sum(range(450))}
    assert len(pod.members("/many/")) == 450
    assert pod.get("/many/449.bin").content == bytes([255]) * 449
    pod.store("/many/taken/")
    (folder / "taken").write_text("a document")
    assert "Cannot import /many/taken:" in pod.box.cli("pod", "import", folder.parent, fails=True)


def test_export_and_import_refuse_what_would_lose_or_leak_files(box, tmp_path):
    box.cli("pod", "export", out := tmp_path / "out")
    assert "not empty" in box.cli("pod", "export", out, fails=True)
    (out / "profile/card").unlink()
    assert "profile/card" in box.cli("pod", "import", out, fails=True)
    (out / "profile/card").symlink_to(box.home.config)
    assert "link" in box.cli("pod", "import", out, fails=True)


def test_the_homes_keys_and_secrets_are_not_imported(box):
    box.cli("secret", "set", "API_KEY", stdin="a-secret-of-the-operator")

    for folder in (box.home.path, box.home.keys, box.home.secrets):
        assert "own keys or data" in box.cli("pod", "import", folder, fails=True)


def test_both_commands_reach_a_box_on_another_machine_by_key_or_by_token(pod, tmp_path):
    box, laptop = pod.box, BoxHome(tmp_path / "laptop")
    pod.store("/large", LARGE, "a/b")
    laptop.environment["AGENTBOX_URL"] = box.url
    assert "key import" in laptop.cli("pod", "export", tmp_path / "out", fails=True)

    laptop.cli("key", "import", stdin=box.operator.secret.hex())
    laptop.cli("pod", "export", tmp_path / "out")
    assert (tmp_path / "out/large").read_bytes() == LARGE

    laptop.environment["AGENTBOX_TOKEN"] = box.call(CreateToken("assistant")).token
    assert "may not" in laptop.cli("pod", "import", tmp_path / "out", fails=True)
    laptop.environment["AGENTBOX_TOKEN"] = box.call(StartSession()).token
    laptop.cli("pod", "import", tmp_path / "out", "--owner", "assistant")
    copy = pod.get(f"{box.url}/pods/{box.agent().pubkey}/large", by=box.agent())
    assert copy.content == LARGE


DAMAGE = {"removed": None, "truncated": LARGE[:-1], "zeroed": bytes(4096) + LARGE[4096:]}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_export_names_a_damaged_file_and_still_holds_the_rest(pod, tmp_path, damage):
    pod.store("/photo", LARGE, "a/b")
    pod.store("/sound", LARGE[1:], "a/b")
    blob = pod.box.home.blobs / sha256(LARGE).hexdigest()
    blob.unlink()
    if DAMAGE[damage]:
        blob.write_bytes(DAMAGE[damage])

    assert "/photo is damaged" in pod.box.cli("pod", "export", tmp_path / "out", fails=True)
    assert not (tmp_path / "out/photo").exists()
    pod.delete("/sound")
    pod.box.cli("pod", "import", tmp_path / "out")
    assert pod.get("/sound").content == LARGE[1:]


def test_an_export_names_a_damaged_small_file_too(pod, tmp_path):
    pod.store("/note", b"the true text", "text/plain")
    spoil = "UPDATE pod_resources SET body = CAST('the fake text' AS BLOB) WHERE name = 'note'"
    with opened(pod.box.home.database) as db:
        db.execute(spoil)

    assert "/note is damaged" in pod.box.cli("pod", "export", tmp_path / "out", fails=True)
    assert not (tmp_path / "out/note").exists()
    assert (tmp_path / "out/profile/card").exists()


def test_an_export_that_breaks_off_fails_and_cannot_be_imported(pod, tmp_path, monkeypatch):
    async def cut_short(*_):
        yield LARGE[:10]
        raise TimeoutError

    monkeypatch.setattr("agentbox.pod.archive.chunks_of", cut_short)
    pod.store("/large", LARGE, "a/b")

    assert "Export again" in pod.box.cli("pod", "export", tmp_path / "out", fails=True)
    assert not (tmp_path / "out/large").exists()
    assert "unfinished" in pod.box.cli("pod", "import", tmp_path / "out", fails=True)


def test_the_manifest_keeps_its_format(pod, tmp_path):
    pod.store("/a.ttl", f"<{pod.url('/a.ttl')}> <urn:p> 1 .")
    pod.box.cli("pod", "export", tmp_path / "out")

    manifest = json.loads((tmp_path / "out/.agentbox-pod.json").read_text())
    assert manifest["owner"] == pod.box.operator.pubkey
    assert {"path": "/", "content_type": TURTLE} in manifest["resources"]
    entry = {"path": "/a.ttl", "content_type": TURTLE, "file": "a.ttl", "bases": [pod.box.url]}
    assert entry in manifest["resources"]
