import json
import time

import pytest

from agentbox.api.access import CreateToken
from agentbox.api.pod import CreateMandate, ListMandates, RevokeMandate
from agentbox.errors import Forbidden, Invalid, NotFound, PreconditionFailed
from agentbox.identity.did import did
from agentbox.identity.mandate import Mandate
from agentbox.nostr import event
from agentbox.nostr.nip19 import npub
from tests.pod.support import agent, graph, n3, rule


def test_a_mandates_urn_is_the_one_that_peers_mint():
    mandate = Mandate.issue("a" * 64, "b" * 64, "/kg/", ["Read", "Append"], 1_800_000_000)

    assert mandate.urn == f"urn:agentbox:mandate:{'a' * 64}:sha256-12-29b5b1174ec4"


def test_the_routes_give_a_signed_mandate_and_its_newer_revocation(box, bob):
    def post(path, **fields):
        return box.http("POST", path, box.operator, json.dumps(fields))

    until = int(time.time()) + 60
    answer = post("/v1/mandate", agent=did(bob.pubkey), container="/kg/", expires_at=until)
    issued = answer.json()
    revoked = post("/v1/mandate/revoke", urn=issued["urn"]).json()
    first, second = (event.decode(json.dumps(m["signed_event"])) for m in (issued, revoked))

    assert answer.status_code == 201
    assert issued["record"]["modes"] == ["Read", "Write", "Append"]
    assert len(graph(issued["acl_turtle"], box.pod)) == 7
    for signed, mandate in ((first, issued), (second, revoked)):
        event.verify(signed)
        assert (signed.kind, signed.pubkey) == (30078, box.operator.pubkey)
        assert json.loads(signed.content) == mandate["record"]
        assert dict(signed.tags) == {
            "d": issued["urn"],
            "p": bob.pubkey,
            "t": "agent-mandate",
            "expiration": str(until),
        }
    assert revoked["record"] == issued["record"] | {"revoked": True}
    assert second.created_at > first.created_at
    assert post("/v1/mandate/revoke", urn=issued["urn"]).status_code == 404


def test_a_mandate_covers_its_container_and_nothing_else(pod, bob):
    pod.box.call(CreateMandate(bob.pubkey, "/work/notes/"))

    assert pod.post("/work/notes/", by=bob).status_code == 201
    assert pod.put("/work/notes/a/b", by=bob).status_code == 201
    assert pod.get("/work/notes/", by=bob).status_code == 200
    assert pod.delete("/work/notes/a/b", by=bob).status_code == 204
    for path in ("/work/", "/work/notes-2", "/work/notes/.acl", "/work/notes.acl"):
        assert pod.get(path, by=bob).status_code == pod.put(path, by=bob).status_code == 403
    other = pod.url("/work/notes/").replace(pod.box.operator.pubkey, pod.box.agent().pubkey)
    assert pod.put(f"{other}a", by=bob).status_code == 403


def test_an_agents_token_has_that_agents_access(pod):
    bearer = {"by": None, "Authorization": f"Bearer {pod.box.call(CreateToken('assistant')).token}"}
    assert pod.put("/work/a", **bearer).status_code == 403

    pod.box.call(CreateMandate(pod.box.agent().pubkey, "/work/"))
    assert pod.put("/work/a", **bearer).status_code == 201


def test_an_append_mandate_adds_but_neither_reads_nor_replaces(pod, bob):
    pod.box.call(CreateMandate(bob.pubkey, "/log/", ("append",)))
    entry = pod.post("/log/", by=bob).headers["Location"]

    assert pod.patch(entry, n3(inserts="<a> <b> <c>"), by=bob).status_code == 204
    assert {pod.send(m, entry, by=bob).status_code for m in ("GET", "PUT", "DELETE")} == {403}


def test_a_mandate_still_works_after_its_container_was_deleted(pod, bob):
    pod.box.call(CreateMandate(bob.pubkey, "/work/"))
    pod.delete("/work/")

    assert pod.put("/work/a", by=bob).status_code == 201


def test_revocation_and_expiry_hold_at_the_next_request_and_say_why(pod, bob, carol, skip_ahead):
    pod.box.call(CreateMandate(bob.pubkey, "/work/"))
    pod.box.call(CreateMandate(carol.pubkey, "/work/", expires_at=int(time.time()) + 100))
    pod.box.call(RevokeMandate(agent=npub(bob.pubkey), container="work"))

    assert "was revoked" in pod.put("/work/a", by=bob).json()["message"]
    assert pod.put("/work/a", by=carol).status_code == 201
    pod.box.restart()
    assert [pod.get("/work/a", by=key).status_code for key in (bob, carol)] == [403, 200]
    skip_ahead(101)
    assert "expired" in pod.get("/work/a", by=carol).json()["message"]
    assert did(carol.pubkey) not in {mandate.agent for mandate in pod.box.call(ListMandates())}


def test_mandates_and_acls_add_up_and_never_remove_each_other(pod, bob, carol):
    pod.box.call(CreateMandate(bob.pubkey, "/work/", ("Read",)))
    pod.share("/work/", rule(agent(carol), "R"))
    assert [pod.get("/work/", by=key).status_code for key in (bob, carol)] == [200, 200]

    pod.box.call(RevokeMandate(agent=bob.pubkey, container="/work/"))
    assert [pod.get("/work/", by=key).status_code for key in (bob, carol)] == [403, 200]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a", "/a/"),
        ("a/b.txt", "/a/b.txt"),
        ("doc", "/doc"),
        (" v1.2", "/v1.2/"),
        ("ä b/", "/%C3%A4%20b/"),
    ],
)
def test_a_path_without_slashes_means_what_a_user_expects(shared, bob, typed, meant):
    shared.store("/doc")
    shared.store("/v1.2/")

    assert shared.box.call(CreateMandate(bob.pubkey, typed)).record.container == meant
    assert shared.put(meant, by=bob).is_success
    assert shared.put(meant.rstrip("/") + "2", by=bob).status_code == 403
    assert shared.box.call(RevokeMandate(None, bob.pubkey, typed)).record.container == meant


@pytest.mark.parametrize(
    "fields",
    [
        {"modes": ("Read", "Control")},
        {"modes": ()},
        {"modes": ("Fly",)},
        {"expires_at": 5},
        {"container": ""},
        {"container": "/a/../b/"},
        {"container": "/a/.acl"},
        {"agent": "nobody"},
    ],
)
def test_a_mandate_that_makes_no_sense_is_refused(shared, bob, fields):
    with pytest.raises(Invalid):
        shared.box.call(CreateMandate(**{"agent": bob.pubkey, "container": "/a/", **fields}))


def test_only_the_operator_gives_mandates_and_only_in_their_own_name(box, bob):
    with pytest.raises(Forbidden):
        box.call(CreateMandate(box.agent().pubkey, "/"), box.agent())
    with pytest.raises(Forbidden):
        box.call(CreateMandate(bob.pubkey, "/", issuer=bob.pubkey))


def test_the_slot_checks_access_and_conditions_as_http_does(pod, bob):
    box, slot = pod.box, pod.box.parts.pods
    mine = (bob.pubkey, box.operator.pubkey)
    with pytest.raises(Forbidden):
        box.inside(slot.write(*mine, "/work/a", b"{}"))
    box.call(CreateMandate(bob.pubkey, "/work/"))

    etag = box.inside(slot.write(*mine, "/work/a", b"{}", create_only=True))
    assert pod.get("/work/a").headers["ETag"] == etag
    with pytest.raises(PreconditionFailed):
        box.inside(slot.write(*mine, "/work/a", b"{}", create_only=True))
    box.inside(slot.write(*mine, "/work/a", large := b"1" * 200_000, "text/plain", if_match=etag))
    assert box.inside(slot.read(*mine, "/work/a")).body == large
    assert box.inside(slot.members(*mine, "/work/")) == ["/work/a"]
    box.inside(slot.delete(*mine, "/work/a"))
    with pytest.raises(NotFound):
        box.inside(slot.read(*mine, "/work/a"))


def test_a_write_is_logged_under_the_key_that_made_it(pod, bob):
    pod.box.call(CreateMandate(bob.pubkey, "/work/"))
    pod.put("/work/a", by=bob)
    [entry] = pod.box.parts.core.activity.page(1)

    assert entry["payload"]["subject_did"] == did(bob.pubkey)
    assert pod.url("/work/a").endswith(entry["payload"]["object_urn"])
