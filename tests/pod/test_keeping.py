"""Quota, blobs, crashes, a change of host name, and export."""

import os
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
import rdflib

from agentbox.api.pod import CreateMandate
from agentbox.identity.did import did
from agentbox.nostr import nip98
from tests.pod.support import JSON_LD, SPARQL, Pod, acl, agent, n3, rule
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
