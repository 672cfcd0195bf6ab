"""The box as a Blossom server."""

import json
import socket
import time
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api.access import AddMember, RemoveMember
from agentbox.api.blossom import ListSharedFiles
from agentbox.api.disk import Prune
from agentbox.errors import Unauthorized
from agentbox.nostr import blossom
from agentbox.nostr.keys import SecretKey
from tests.support.blossom import offer, token, upload
from tests.support.box import eventually
from tests.support.long import long
from tests.support.outside import node

BODY = b"day,rain\n1,3\n"
DIGEST = sha256(BODY).hexdigest()
FOR_BODY = ["x", DIGEST]


def blobs(box):
    return [path.name for path in box.home.blobs.glob("*")]


def test_nostr_tools_uploads_downloads_lists_and_deletes(box):
    plan = {"server": box.url, "secret": box.member().secret.hex()}
    plan["stranger"] = SecretKey.generate().secret.hex()

    seen = json.loads(node(Path(__file__).with_name("client.mjs"), stdin=json.dumps(plan)))

    assert seen["byLink"] == seen["byDigest"] == BODY.decode()
    assert seen["uploaded"]["url"].endswith(f"/{DIGEST}.csv")
    assert seen["listed"] == [seen["uploaded"] | {"url": f"{box.url}/{DIGEST}.csv"}]
    assert "(403)" in seen["stranger"] and "not a member" in seen["stranger"]
    assert seen["afterwards"] == 404
    eventually(lambda: blobs(box) == [])


def test_a_digest_opens_a_file_only_for_its_holder_and_hides_whether_it_is_there(box):
    owner, other = box.member(), box.member()
    link = upload(box, owner, BODY)["url"]

    def status(method, path, headers=None):
        return box.http(method, path, headers=headers).status_code

    for digest in (DIGEST, "0" * 64):
        assert status("GET", f"/{digest}") == status("HEAD", f"/{digest}.csv") == 401
        assert status("GET", f"/{digest}", token(other, "get", ["x", digest])) == 404
        assert status("DELETE", f"/{digest}", token(other, "delete", ["x", digest])) == 404
        assert status("GET", f"/files/{'A' * 22}/{digest}.csv") == 404
    assert status("GET", f"/list/{owner.pubkey}", token(other, "list")) == 403
    assert status("GET", f"/{DIGEST}", token(owner, "get", ["server", "127.0.0.1"])) == 200
    assert status("GET", f"/{DIGEST}", token(owner, "get")) == 401
    assert box.http("GET", f"{link}?width=3&height=2").content == BODY


def test_a_blob_of_the_pod_is_not_served_even_to_its_owner(box):
    body = bytes(2 << 20)
    typed = {"Content-Type": "application/octet-stream"}
    assert box.http("PUT", f"{box.pod}big", box.operator, body, typed).status_code == 201
    [digest] = blobs(box)
    allowed = token(box.operator, "get", ["x", digest])
    assert box.http("GET", f"/{digest}", headers=allowed).status_code == 404


def test_a_link_ends_with_its_holders_grant_and_does_not_come_back(box):
    link = upload(box, key := box.member(), BODY)["url"]
    box.call(RemoveMember(key.pubkey))
    assert box.http("GET", link).status_code == 404
    box.call(AddMember(key.pubkey))
    assert upload(box, key, BODY)["url"] != link
    assert box.http("GET", link).status_code == 404


def test_an_upload_needs_a_live_token_for_this_action_server_and_body(box):
    key = box.member()
    for headers, reason in [
        ({}, "Sign this request"),
        ({"Authorization": "Nostr é".encode()}, "not a signed event"),
        (token(key, "upload", FOR_BODY, kind=27235), "kind 24242"),
        (token(key, "upload", FOR_BODY, seconds=-1), "expired"),
        (token(key, "upload", FOR_BODY, at=int(time.time()) + 500), "future"),
        (token(key, "get", FOR_BODY), "another action"),
        (token(key, "upload", FOR_BODY, ["server", "example.org"]), "another server"),
        (token(key, "upload", ["server", "127.0.0.1"]), "not for this file"),
        (token(key, "upload", ["x", "0" * 64]), "not for this file"),
    ]:
        answer = box.http("PUT", "/upload", content=BODY, headers=headers)
        assert (answer.status_code, reason in answer.headers["X-Reason"]) == (401, True), reason
        assert answer.headers["Access-Control-Allow-Origin"] == "*"
    lying = token(key, "upload", ["x", "0" * 64]) | {"X-SHA-256": "0" * 64}
    assert box.http("PUT", "/upload", content=BODY, headers=lying).status_code == 409
    eventually(lambda: blobs(box) == [])


@given(st.text(max_size=60))
def test_no_header_makes_the_token_check_fail_in_another_way(text):
    with pytest.raises(Unauthorized):
        blossom.check(f"Nostr {text}", "get", ["box"], 0)


def test_the_same_bytes_again_keep_their_link_and_another_member_gets_its_own(box):
    key, other = box.member(), box.member()
    first, again = offer(box, key, BODY), offer(box, key, BODY)
    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json()["url"] == again.json()["url"]
    theirs = upload(box, other, BODY)["url"]
    box.http("DELETE", f"/{DIGEST}", headers=token(key, "delete", FOR_BODY))
    assert box.http("GET", theirs).content == BODY
    assert box.http("GET", first.json()["url"]).status_code == 404


def test_a_download_has_ranges_and_cannot_act_as_the_console(box):
    link = upload(box, box.member(), BODY, {"Content-Type": "text/html"})["url"]
    head = box.http("HEAD", link).headers
    assert (head["Content-Length"], head["Content-Type"]) == (str(len(BODY)), "text/html")
    assert (head["Content-Security-Policy"], "Sunset" in head) == ("sandbox", True)
    part = box.http("GET", link, headers={"Range": "bytes=4-7"})
    assert (part.status_code, part.content) == (206, b"rain")
    assert box.http("GET", link, headers={"Range": "bytes=99-"}).status_code == 416
    assert "PUT" in box.http("OPTIONS", "/upload").headers["Access-Control-Allow-Methods"]


def test_a_list_is_paged_by_cursor_newest_first(box):
    key = box.member()
    digests = [upload(box, key, bytes([n]))["sha256"] for n in range(3)][::-1]

    def page(query):
        listed = box.http("GET", f"/list/{key.pubkey}?{query}", headers=token(key, "list"))
        return [each["sha256"] for each in listed.json()]

    assert page("limit=2") + page(f"limit=2&cursor={digests[1]}") == digests


def test_a_quota_counts_uploads_under_way_and_frees_what_broke_off(start_box):
    box = start_box("[blossom]\nquota_bytes = 300000")
    key = box.member()

    def may_upload(size):
        asked = {"X-SHA-256": DIGEST, "X-Content-Length": str(size)}
        return box.http("HEAD", "/upload", headers=token(key, "upload", FOR_BODY) | asked)

    with socket.create_connection(("127.0.0.1", box.port)) as slow:
        allowed = token(key, "upload", FOR_BODY)["Authorization"]
        head = f"Host: box\r\nAuthorization: {allowed}\r\nContent-Length: 200000"
        slow.sendall(f"PUT /upload HTTP/1.1\r\n{head}\r\n\r\nhalf".encode())
        eventually(lambda: may_upload(200_000).status_code == 413)
    eventually(lambda: may_upload(200_000).status_code == 200)
    upload(box, key, bytes(200_000))
    assert "blossom.quota_bytes" in offer(box, key, bytes(200_001)).headers["X-Reason"]
    assert "MiB" in may_upload(1 << 40).headers["X-Reason"]
    assert offer(box, box.member(), bytes(200_001)).status_code == 201


@long
def test_a_file_outlives_a_restart_and_leaves_the_disk_when_its_time_is_up(box, skip_ahead):
    key = box.member()
    old = upload(box, key, BODY)["url"]
    skip_ahead(20 * 86400)
    newer = upload(box, key, b"newer")
    assert box.restart().http("GET", old).content == BODY
    skip_ahead(11 * 86400)
    assert box.http("GET", old).status_code == 404
    box.call(Prune())
    eventually(lambda: blobs(box) == [newer["sha256"]])
    skip_ahead(20 * 86400)
    assert box.call(ListSharedFiles()) == []
    box.call(Prune())
    eventually(lambda: blobs(box) == [])


def test_the_operator_lists_and_removes_shared_files(box):
    link = upload(box, box.member(), BODY)["url"]
    [file] = box.cli_json("blossom", "list")
    assert (file["sha256"], file["sent"]) == (DIGEST, False)
    box.cli("blossom", "rm", file["id"])
    assert box.http("GET", link).status_code == 404
