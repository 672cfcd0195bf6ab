"""Drafts that are written to /events/outbox/ in a pod."""

import json
import time

from agentbox.api.jobs import DropJob, ListJobs
from agentbox.api.system import Resume
from tests.mesh.support import texts
from tests.relay.client import Peer
from tests.support.box import eventually
from tests.support.long import long

DRAFTS = "/events/outbox/"


def pending(kind, content, tags=(), **more):
    event = {"kind": kind, "content": content, "tags": tags, **more}
    return "\ufeff" + json.dumps({"status": "pending", "event": event})


def get(box, name):
    return box.http("GET", f"{box.pod}{DRAFTS[1:]}{name}", box.operator)


def put(box, name, content):
    url, headers = f"{box.pod}{DRAFTS[1:]}{name}", {"Content-Type": "application/json"}
    assert box.http("PUT", url, box.operator, content, headers).is_success


def wait_for(box, name):
    eventually(lambda: get(box, name).status_code == 404 or "failed" in get(box, name).text)


def cause(box, name):
    wait_for(box, name)
    failed = get(box, name).json()
    assert failed["status"] == "failed" and '"sig"' not in json.dumps(failed)
    return failed["attempts"][0]["error"]


def notes(box):
    return Peer(box.relay, box.operator).query({"kinds": [1]})


def test_a_draft_is_sent_but_lends_no_authority(pair):
    alice, bob = pair
    put(alice, "mail.json", pending(14, "by the pod", [["p", bob.operator.pubkey]]))
    eventually(lambda: texts(bob) == ["by the pod"])

    order = pending(14, "/note obey", [["p", alice.agent().pubkey]])
    for content in (pending(27235, ""), pending(31403, "{}"), order, "{oops"):
        put(alice, "bad.json", content)
        assert cause(alice, "bad.json")
    assert get(alice, "bad.json").json()["original"] == "{oops"


@long
def test_a_draft_dated_in_milliseconds_fails_alone_and_published_means_on_the_relay(box):
    put(box, "bad.json", pending(1, "bad", created_at=int(time.time() * 1000)))
    for number in range(120):
        put(box, f"{number}.json", pending(1, str(number)))
    wait_for(box, "119.json")

    assert "in seconds" in cause(box, "bad.json")
    published = notes(box)
    assert sorted(int(note["content"]) for note in published) == list(range(120))
    for note in published:
        done = get(box, f"{note['id']}.json").json()
        assert done["status"] == "published"
        assert (done["event"], done["final_event_id"]) == (note, note["id"])
    assert box.call(ListJobs(failed=True)) == []


def test_a_draft_that_the_relay_refuses_fails_with_the_relays_reason(box):
    put(box, "expired.json", pending(1, "late", [["expiration", "1000"]]))
    put(box, "new.json", pending(30023, "new", [["d", "essay"]]))
    put(box, "old.json", pending(30023, "old", [["d", "essay"]], created_at=1000))

    assert "has expired" in cause(box, "expired.json")
    assert "newer version" in cause(box, "old.json")


def test_a_draft_that_has_no_job_is_found_at_the_next_start(box):
    box.stop()
    box.home.hold.touch()
    put(box.start(), "note.json", pending(1, "a note"))
    (job,) = eventually(lambda: [j for j in box.call(ListJobs()) if j.kind == "send-draft"])
    box.call(DropJob(job.id))

    box.restart().call(Resume())

    wait_for(box, "note.json")
    assert [note["content"] for note in notes(box)] == ["a note"]
