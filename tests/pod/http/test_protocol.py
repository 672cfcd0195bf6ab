"""Solid Protocol 0.11 and HTTP, as the pod's owner."""

import socket
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
import rdflib
from rdflib.compare import isomorphic

from agentbox.api.pod import ListContainer
from agentbox.nostr import nip98
from tests.pod.support import JSON_LD, LDP, N_TRIPLES, TURTLE, agent, graph, links, n3, rule

CONTAINER = f'<{LDP.BasicContainer}>; rel="type"'
SOLID = "http://www.w3.org/ns/solid/terms#"
STORAGE = "http://www.w3.org/ns/pim/space#Storage"


def statuses(send, count=16):
    with ThreadPoolExecutor(count) as pool:
        return sorted(response.status_code for response in pool.map(send, range(count)))


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        (b"\xef\xbb\xbf# Mine\r\n<#a>   <#b> 1.50 .\r\n", "Text/Turtle; charset=UTF-8"),
        (b'{ "@context": "https://example.org/unknown",\n"a": 1.0 }', JSON_LD),
        (b"not Turtle at all", TURTLE),
        (b"", "text/plain"),
        pytest.param(bytes(range(256)) * 5000, "image/png", id="a blob"),
    ],
)
def test_a_body_comes_back_byte_for_byte_in_its_type(shared, folder, body, media_type):
    created = shared.put(f"{folder}doc", body, media_type)
    found, head = shared.get(f"{folder}doc"), shared.send("HEAD", f"{folder}doc")

    assert (created.status_code, created.headers["Location"]) == (201, shared.url(f"{folder}doc"))
    assert (found.content, found.headers["Content-Type"]) == (body, media_type)
    assert found.headers["ETag"] == head.headers["ETag"] == created.headers["ETag"]
    assert (head.content, int(head.headers.get("Content-Length", 0))) == (b"", len(body))


def test_put_and_patch_create_missing_parents_and_post_does_not(shared, folder):
    assert shared.post(f"{folder}a/").status_code == 404
    assert shared.put(f"{folder}a/b/c").status_code == 201
    assert shared.patch(f"{folder}d/e", n3(inserts="<#a> <#b> <#c>")).status_code == 201

    assert shared.members(folder) == {f"{folder}a/", f"{folder}d/"}
    assert shared.members(f"{folder}a/b/") == {f"{folder}a/b/c"}


@pytest.mark.parametrize(("first", "second"), [("x", "x/"), ("x/", "x"), ("x", "x/y/z")])
def test_a_path_cannot_exist_both_with_and_without_its_slash(shared, folder, first, second):
    shared.store(folder + first)

    assert shared.put(folder + second).status_code == 409
    assert shared.get(folder + second).status_code == 404
    assert shared.members(folder) == {folder + first}


def test_a_container_with_members_cannot_be_deleted(shared, folder):
    shared.store(f"{folder}doc")

    assert shared.delete(folder).status_code == 409
    assert shared.delete(f"{folder}doc").status_code == 204
    assert shared.members(folder) == set()
    assert shared.delete(folder).status_code == 204
    assert shared.get(folder).status_code == 404


@pytest.mark.parametrize("name", ["doc", "box/"])
def test_sidecars_are_linked_unlisted_and_deleted_with_their_resource(shared, folder, name):
    shared.store(path := folder + name)
    shared.share(path)
    found = shared.get(path)
    [acl], [description] = links(found, "acl"), links(found, "describedby")
    shared.store(description, "<> <#about> 1 .")

    assert links(shared.get(description), "describes") == [shared.url(path)]
    assert shared.members(folder) == {path}
    assert shared.delete(path).status_code == 204
    assert [shared.get(url).status_code for url in (acl, description)] == [404, 404]


@pytest.mark.parametrize("path", ["/", "/.acl"])
def test_the_root_and_its_acl_cannot_be_deleted(shared, path):
    refused = shared.delete(path)

    assert refused.status_code == 405
    assert "DELETE" not in refused.headers["Allow"] + shared.get(path).headers["Allow"]


def test_the_root_says_that_it_is_a_storage_and_whose(shared):
    root = shared.get("/")
    [description] = links(root, f"{SOLID}storageDescription")

    assert {STORAGE, str(LDP.BasicContainer)} <= set(links(root, "type"))
    assert links(root, f"{SOLID}owner") == [f"did:nostr:{shared.box.operator.pubkey}"]
    assert {"Accept-Patch", "Accept-Post", "Accept-Put"} <= set(map(str.title, root.headers))
    storage = (rdflib.URIRef(shared.url("/")), rdflib.RDF.type, rdflib.URIRef(STORAGE))
    assert storage in shared.graph(description, by=None)


def test_the_public_webid_profile_and_the_did_document_name_each_other(shared):
    key = shared.box.operator.pubkey
    [webid] = shared.box.http("GET", f"/.well-known/did/nostr/{key}.json").json()["alsoKnownAs"]
    profile, me = shared.graph(webid.partition("#")[0], by=None), rdflib.URIRef(webid)

    assert str(profile.value(me, rdflib.OWL.sameAs)) == f"did:nostr:{key}"
    assert str(profile.value(me, rdflib.URIRef(STORAGE.replace("#S", "#s")))) == shared.url("/")


def test_the_inbox_takes_notifications_once_its_owner_opens_it(pod, bob):
    [inbox] = links(pod.get("/profile/card", by=None), str(LDP.inbox))
    note = '{"@context": "https://www.w3.org/ns/activitystreams", "id": "", "type": "Like"}'
    assert pod.post(inbox, note, JSON_LD, by=bob).status_code == 403

    pod.share("/inbox/", rule("acl:agentClass acl:AuthenticatedAgent", "A"))
    location = pod.post(inbox, note, JSON_LD, by=bob).headers["Location"]

    assert list(map(str, pod.graph(inbox, JSON_LD).objects(None, LDP.contains))) == [location]
    assert pod.get(location).text == note
    assert pod.get(location, by=bob).status_code == 403


@pytest.mark.parametrize(
    ("slug", "name"),
    [
        ("a.txt", "a.txt"),
        ("b c", "b%20c"),
        ("%C3%A4", "%C3%A4"),
        ("d/../e", "d-..-e"),
        ("f:g", "f:g"),
    ],
)
def test_a_slug_names_a_new_member_and_never_replaces_one(shared, folder, slug, name):
    shared.store(folder)
    first, second = (shared.post(folder, n, "text/plain", Slug=slug) for n in "12")

    assert first.headers["Location"] == shared.url(folder + name)
    assert [shared.get(r.headers["Location"]).text for r in (first, second)] == ["1", "2"]
    assert folder + name in shared.members(folder)


@pytest.mark.parametrize("slug", [".acl", "x.acl", "x%2Eacl", "x.ac%6C/", ".meta", "..", "kept"])
def test_a_slug_never_names_a_sidecar_or_inherits_a_waiting_one(shared, folder, slug, bob):
    shared.share(f"{folder}kept", rule(agent(bob), "RWC"))
    location = shared.post(folder, Slug=slug).headers["Location"]

    assert shared.members(folder) == {location.removeprefix(shared.url("/")[:-1])}
    assert shared.get(location, by=bob).status_code == 403


def test_post_makes_a_container_when_the_link_header_asks(shared, folder):
    shared.store(folder)
    made = shared.post(folder, "<> <urn:title> 'Mine' .", Link=CONTAINER, Slug="box")

    assert made.headers["Location"] == (url := shared.url(f"{folder}box/"))
    assert str(shared.graph(url).value(rdflib.URIRef(url), rdflib.URIRef("urn:title"))) == "Mine"


def test_a_listing_gives_the_same_members_and_metadata_in_each_type(shared, folder):
    shared.store(f"{folder}a.txt", "12345", "text/plain; charset=utf-8")
    shared.store(f"{folder}sub/")
    shared.store(folder, "<> <urn:title> 'Mine' .")
    listing, member = shared.graph(folder), rdflib.URIRef(shared.url(f"{folder}a.txt"))

    assert listing.value(member, rdflib.URIRef("http://www.w3.org/ns/posix/stat#size")).value == 5
    assert listing.value(member, rdflib.RDF.type).endswith("/media-types/text/plain#Resource")
    assert listing.value(member, rdflib.DCTERMS.modified).value.year >= 2025
    assert all(isomorphic(listing, shared.graph(folder, other)) for other in (JSON_LD, N_TRIPLES))


@pytest.mark.parametrize("media_type", [TURTLE, JSON_LD, N_TRIPLES])
def test_a_listing_too_long_for_memory_is_served_like_any_other(
    shared, folder, monkeypatch, media_type
):
    shared.store(folder, "<> <urn:title> [ <urn:text> 'Mine\\u0000' ] .")
    for name in ("a:b", "caf%C3%A9%20%3E", "sub/", "x.txt", "y.txt"):
        shared.store(folder + name)
    short = shared.graph(folder, JSON_LD if media_type == TURTLE else TURTLE)
    monkeypatch.setattr("agentbox.pod.listing.PAGE", 2)
    monkeypatch.setattr("agentbox.pod.reader.LISTING_BYTES", 500)
    whole = shared.get(folder, Accept=media_type)
    head = shared.send("HEAD", folder, Accept=media_type)

    assert isomorphic(short, graph(whole.content, shared.url(folder), media_type))
    assert int(head.headers["Content-Length"]) == len(whole.content)
    part = shared.get(folder, Accept=media_type, Range="bytes=400-599")
    assert (part.status_code, part.content) == (206, whole.content[400:600])


@pytest.mark.parametrize("count", [3, 4])
def test_the_api_sends_a_long_list_in_parts_that_make_one_array(shared, folder, monkeypatch, count):
    monkeypatch.setattr("agentbox.core.responses._ITEMS_AT_ONCE", 2)
    names = [f"{folder}{number}" for number in range(count)]
    for name in names:
        shared.store(name)

    assert [member.path for member in shared.box.call(ListContainer(folder))] == names


def test_a_container_keeps_its_own_statements_but_not_changes_to_its_listing(shared, folder):
    shared.store(f"{folder}doc")
    contains, size = LDP.contains.n3(), "<http://www.w3.org/ns/posix/stat#size>"

    assert shared.put(folder, shared.get(folder).text + "<> <urn:a> 1 .").status_code == 204
    assert shared.patch(folder, n3(inserts="<> <urn:b> 2")).status_code == 204
    assert shared.put(folder, f"<> {contains} <other> .").status_code == 409
    assert shared.patch(folder, n3(deletes=f"<> {contains} <doc>")).status_code == 409
    assert shared.patch(folder, n3(inserts=f"<doc> {size} 7")).status_code == 409
    shared.delete(f"{folder}doc")
    assert shared.members(folder) == set()
    assert set(graph("<> <urn:a> 1; <urn:b> 2 .", shared.url(folder))) < set(shared.graph(folder))


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("PUT", "doc", {}, 400),
        ("POST", "", {}, 400),
        ("PATCH", "doc", {}, 400),
        ("PUT", "doc", {"Content_Type": "nonsense"}, 400),
        ("PUT", "doc", {"Content_Type": TURTLE, "Content_Range": "bytes 0-3/9"}, 400),
        ("PUT", "doc", {"Content_Type": TURTLE, "Content_Encoding": "gzip"}, 415),
        ("PUT", "a//b", {"Content_Type": TURTLE}, 400),
        ("PUT", "%2E%2E/b", {"Content_Type": TURTLE}, 400),
        ("PUT", "a.acl/b", {"Content_Type": TURTLE}, 400),
        ("PUT", "a.acl.acl", {"Content_Type": TURTLE}, 400),
        ("PUT", "a/" * 70, {"Content_Type": TURTLE}, 400),
        ("PUT", "box/", {"Content_Type": "text/plain"}, 415),
        ("PUT", "doc.meta", {"Content_Type": "text/plain"}, 415),
        ("PATCH", "doc", {"Content_Type": "application/json"}, 415),
        ("POST", "doc", {"Content_Type": TURTLE}, 405),
        ("PROPFIND", "doc", {}, 405),
    ],
)
def test_a_bad_write_is_refused_and_changes_nothing(shared, folder, method, path, headers, status):
    shared.store(f"{folder}doc", "<a> <b> <c> .")
    before = shared.get(folder).headers["ETag"]
    refused = shared.send(method, folder + path, "text", **headers)

    assert (refused.status_code, bool(refused.json()["message"])) == (status, True)
    assert shared.get(folder).headers["ETag"] == before


def test_each_spelling_of_a_path_names_one_resource(shared, folder):
    shared.store(f"{folder}%61%c3%a4%20%2f%0A", "kept", "text/plain")

    assert shared.get(f"{folder}a%C3%A4%20%2F%0a?query").text == "kept"
    assert shared.members(folder) == {f"{folder}a%C3%A4%20%2F%0A"}


def test_of_writers_with_one_if_match_exactly_one_wins(shared, folder):
    etag = shared.store(path := f"{folder}doc", "same").headers["ETag"]

    assert statuses(lambda _: shared.put(path, "same", If_Match=etag)) == [204] + [412] * 15


def test_of_concurrent_creations_exactly_one_wins(shared, folder):
    created = statuses(lambda _: shared.put(f"{folder}doc", If_None_Match="*"))

    assert created == [201] + [412] * 15


def test_concurrent_patches_lose_nothing(shared, folder):
    patched = statuses(lambda n: shared.patch(f"{folder}doc", n3(inserts=f"<#a> <#b> {n}")))

    assert patched == [201] + [204] * 15
    assert {o.value for o in shared.graph(f"{folder}doc").objects()} == set(range(16))


def test_conditions_follow_the_resource_and_its_representations(shared, folder):
    shared.store(path := f"{folder}doc", "<a> <b> <c> .")
    stored, converted = shared.get(path), shared.get(path, Accept=JSON_LD)
    etag, listed = stored.headers["ETag"], shared.get(folder).headers["ETag"]
    long_ago = "Sat, 01 Jan 2000 00:00:00 GMT"

    assert shared.get(path, If_None_Match=f'"other", W/{etag}').status_code == 304
    assert shared.get(path, If_Modified_Since=stored.headers["Last-Modified"]).status_code == 304
    assert shared.get(path, If_None_Match=etag, Accept=JSON_LD).status_code == 200
    assert shared.put(path, If_Match=f"W/{etag}").status_code == 412
    assert shared.put(path, If_Unmodified_Since=long_ago).status_code == 412
    assert shared.put(f"{folder}new/doc", If_Match="*").status_code == 412
    assert shared.get(folder, If_None_Match=listed).status_code == 304
    assert shared.put(path, If_Match=converted.headers["ETag"]).status_code == 204
    assert shared.get(folder, If_None_Match=listed).status_code == 200
    assert shared.delete(path, If_Match=etag).status_code == 412
    assert shared.patch(path, n3(inserts="<a> <b> 1"), If_Match=etag).status_code == 412


@pytest.mark.parametrize("size", [100, 3_000_000])
def test_a_range_gives_just_its_bytes(shared, folder, size):
    body = (bytes(range(251)) * 12_000)[:size]
    shared.store(path := f"{folder}doc", body, "video/mp4")

    for asked, first, end in [("2-5", 2, 6), ("90-", 90, size), ("-7", size - 7, size)]:
        part = shared.get(path, Range=f"bytes={asked}")
        assert (part.status_code, part.content) == (206, body[first:end])
        assert part.headers["Content-Range"] == f"bytes {first}-{end - 1}/{size}"
    assert shared.get(path, Range=f"bytes={size}-").status_code == 416
    assert shared.get(path, Range="bytes=0-1,4-5").content == body
    assert shared.get(path, Range="bytes=0-1", If_Range='"older"').content == body


def test_cors_lets_any_app_send_anything_and_read_even_a_refusal(shared):
    origin = "https://app.example"
    asked = {"Access_Control_Request_Method": "PATCH", "Access_Control_Request_Headers": "x-mine"}
    preflight = shared.send("OPTIONS", "/any", by=None, Origin=origin, **asked).headers
    assert preflight["Access-Control-Allow-Methods"] == "PATCH"
    assert preflight["Access-Control-Allow-Headers"] == "x-mine"

    for answer in (shared.get("/", by=None, Origin=origin), shared.get("/", Origin=origin)):
        assert answer.headers["Access-Control-Allow-Origin"] == origin
        assert "Origin" in answer.headers["Vary"]
        exposed = answer.headers["Access-Control-Expose-Headers"].lower().split(", ")
        hidden = {h for h in answer.headers if h not in exposed and "access-control" not in h}
        assert hidden == {"content-type", "cache-control"}  # Browsers always show these.


@pytest.mark.parametrize("media_type", ["text/html", "image/svg+xml"])
def test_a_stored_page_cannot_run_with_the_boxs_origin(shared, folder, media_type):
    shared.store(f"{folder}page", "<script>1</script>", media_type)
    headers = shared.get(f"{folder}page").headers

    assert headers["Content-Security-Policy"] == "sandbox"
    assert headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize("size", [10, 200_000])
def test_a_body_that_was_not_signed_is_not_stored(shared, folder, size):
    url = shared.url(f"{folder}doc")
    token = nip98.authorization(shared.box.operator, "PUT", url, sha256(b"other").hexdigest())

    assert shared.put(url, b"x" * size, by=None, Authorization=token).status_code == 401
    assert shared.get(url).status_code == 404


def test_a_token_is_good_once_and_its_replay_says_so(shared):
    token = nip98.authorization(shared.box.operator, "GET", shared.url("/"))

    assert shared.get("/", by=None, Authorization=token).status_code == 200
    assert "replay" in shared.get("/", by=None, Authorization=token).json()["message"]


@pytest.mark.parametrize("sent", [10, 200_000])
def test_an_upload_that_breaks_off_leaves_the_old_body(shared, folder, sent):
    shared.store(path := f"{folder}doc", "old")
    shared.share(path, rule("acl:agentClass foaf:Agent", "W"))
    target = shared.url(path).removeprefix(shared.box.url)
    head = (
        f"PUT {target} HTTP/1.1\r\nHost: x\r\nContent-Type: a/b\r\nContent-Length: 999999\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", shared.box.port)) as connection:
        connection.sendall(head.encode() + b"x" * sent)
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)

    assert shared.get(path).text == "old"
