"""Quota, blobs, crashes, a change of host name, and export."""

import os
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
import rdflib

from agentbox.api.pod import CreateMandate, ExportPod, ImportPod
from agentbox.errors import Conflict, Forbidden, Invalid, NotFound
from agentbox.identity.did import did
from agentbox.nostr import nip98
from tests.pod.support import JSON_LD, SPARQL, TURTLE, Pod, acl, agent, n3, rule
from tests.support.box import eventually

LARGE = os.urandom(300_000)


def blobs(pod):
    return {path.name for path in pod.box.home.blobs.glob("*")}


@pytest.mark.parametrize("size", [20_000, 200_000])
def test_the_quota_holds_under_concurrent_writes_and_frees_what_is_deleted(start_box, size):
    pod = Pod(start_box(f"[pod]\nquota_bytes = {5 * size + 10_000}"))

    def put(n):
        return pod.put(f"/{n}", os.urandom(size), "image/png").status_code

    with ThreadPoolExecutor(12) as pool:
        outcomes = list(pool.map(put, range(12)))
    assert sorted(outcomes) == [201] * 5 + [507] * 7
    assert put(outcomes.index(201)) == 204
    pod.delete(f"/{outcomes.index(201)}")
    assert [put("a"), put("b")] == [201, 507]
    eventually(lambda: len(blobs(pod)) == (5 if size > 100_000 else 0))


def test_an_upload_of_unknown_length_stops_at_the_quota(start_box):
    pod = Pod(start_box("[pod]\nquota_bytes = 400000"))
    pod.share("/", rule("acl:agentClass foaf:Agent", "W", "accessTo default"))

    assert pod.put("/a", iter([LARGE]), "a/b", by=None).status_code == 201
    assert pod.put("/b", iter([LARGE]), "a/b", by=None).status_code == 507
    eventually(lambda: blobs(pod) == {sha256(LARGE).hexdigest()})


def test_a_full_pod_still_lets_its_owner_change_access(start_box, bob):
    pod = Pod(start_box("[pod]\nquota_bytes = 1"))
    pod.share("/inbox/", rule(agent(bob), "R"))

    assert [pod.get("/inbox/", by=bob).status_code, pod.put("/doc").status_code] == [200, 507]


def test_equal_bodies_share_a_blob_that_goes_with_its_last_user(pod):
    for path in ("/a", "/b", "/b"):
        pod.store(path, LARGE, "a/b")
    pod.delete("/a")
    assert pod.get("/b").content == LARGE
    assert blobs(pod) == {sha256(LARGE).hexdigest()}

    pod.store("/b", "small")
    eventually(lambda: not blobs(pod))


def test_acknowledged_writes_survive_a_kill_and_half_done_ones_are_swept(start_box):
    pod = Pod(start_box(process=True))
    pod.store("/large", LARGE, "a/b")
    pod.store("/small", "<a> <b> <c> .")
    pod.box.kill()
    for name in (".draft", "0" * 64):
        (pod.box.home.blobs / name).write_text("left behind")
    pod.box.start()

    assert (pod.get("/large").content, pod.get("/small").text) == (LARGE, "<a> <b> <c> .")
    eventually(lambda: len(blobs(pod)) == 1)


class Renamed(Pod):
    """The same pod, reached through a proxy under another name."""

    def __init__(self, box, base):
        super().__init__(box)
        self.root = f"{base}/pods/{box.operator.pubkey}"
        box.home.config.write_text(f'[server]\npublic_urls = ["{base}"]')
        box.port = 0
        box.restart()

    def send(self, method, path, body="", media_type=None, by=None, **headers):
        digest = sha256(body.encode()).hexdigest()
        token = nip98.authorization(by or self.box.operator, method, self.root + path, digest)
        headers |= {"Authorization": token, "Host": self.root.split("/")[2]}
        return super().send(method, path, body, media_type, None, **headers)


@pytest.mark.parametrize("base", ["https://box.example", "https://example.org:8443/box"])
def test_data_and_grants_with_absolute_iris_survive_a_change_of_name(pod, bob, carol, base):
    old, member = pod.url("")[:-1], "<http://www.w3.org/2006/vcard/ns#hasMember>"
    owner = f"acl:agent <{old}/profile/card#me>"
    team = f"acl:agentGroup <{old}/team#all>"
    pod.store("/team", f"<{old}/team#all> {member} <{did(bob.pubkey)}> .")
    pod.store("/a/doc", f"<{old}/a/doc#it> <urn:p> 1 .")
    pod.store("/a/signed", signed := f'{{"@id": "{old}/a/signed", "urn:p": 1}}', JSON_LD)
    rules = [rule(owner, "RWC", "accessTo default"), rule(team, "R", "default")]
    pod.store("/a/.acl", acl(f"<{old}/a/>", *rules))
    pod.box.call(CreateMandate(carol.pubkey, "/a/"))

    moved = Renamed(pod.box, base)

    assert moved.get("/a/doc", by=bob).text == f"<{moved.root}/a/doc#it> <urn:p> 1 ."
    assert moved.get("/a/signed", by=carol).text == signed
    assert rdflib.URIRef(f"{moved.root}/a/signed") in moved.graph("/a/signed").subjects()
    assert moved.patch("/a/doc", n3(deletes="<#it> <urn:p> 1")).status_code == 204
    assert moved.put("/a/new").headers["Location"] == f"{moved.root}/a/new"
    edited = moved.get("/a/.acl").text
    assert old not in edited
    moved.store("/a/.acl", edited)
    moved.patch("/a/.acl", "INSERT DATA { <#r1> <urn:note> 1 }", SPARQL)
    assert Renamed(pod.box, "https://third.example").get("/a/new", by=bob).status_code == 200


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

    exported = source.box.call(ExportPod(str(tmp_path / "out")))
    assert (tmp_path / "out/a b/ä.txt").read_bytes() == b"/a%20b/%C3%A4.txt"
    assert target.box.call(ImportPod(str(tmp_path / "out"))) == exported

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
    pod.box.call(ImportPod(str(tmp_path / "in")))

    assert len(pod.graph("/my%20files/100%25.TTL", JSON_LD)) == 1


def test_export_and_import_refuse_what_would_lose_or_leak_files(box, tmp_path):
    box.call(ExportPod(out := str(tmp_path / "out")))
    with pytest.raises(Conflict):
        box.call(ExportPod(out))
    with pytest.raises(Forbidden):
        box.call(ExportPod(f"{out}2"), box.agent())
    with pytest.raises(Invalid, match="keys"):
        box.call(ImportPod(str(box.home.path)))
    (tmp_path / "out/profile/card").unlink()
    with pytest.raises(NotFound, match="profile/card"):
        box.call(ImportPod(out))
    (tmp_path / "out/profile/card").symlink_to(box.home.config)
    with pytest.raises(Invalid, match="link"):
        box.call(ImportPod(out))
