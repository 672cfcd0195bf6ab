"""Solid Notifications, WebSocketChannel2023."""

import json
import time

import pytest
import rdflib
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from agentbox.api.pod import CreateMandate, RevokeMandate
from agentbox.pod.http import notifications
from tests.pod.support import JSON_LD, agent, links, rule

NOTIFY = rdflib.Namespace("http://www.w3.org/ns/solid/notifications#")


def subscribe(pod, path, fields=None, **options):
    """Finds the service as an app does, from the storage description."""
    [url] = links(pod.get(path), "http://www.w3.org/ns/solid/terms#storageDescription")
    service = pod.graph(url, JSON_LD).value(None, NOTIFY.channelType, NOTIFY.WebSocketChannel2023)
    asked = {
        "@context": ["https://www.w3.org/ns/solid/notification/v1"],
        "type": NOTIFY.WebSocketChannel2023,
        "topic": pod.url(path),
    }
    return pod.post(str(service), json.dumps(asked | (fields or {})), JSON_LD, **options)


def listen(subscription):
    return connect(subscription.json()["receiveFrom"], proxy=None)


def received(socket, count):
    return [json.loads(socket.recv(10)) for _ in range(count)]


def test_a_document_and_its_container_tell_of_their_changes(shared, folder):
    shared.store(folder)
    url = shared.url(path := f"{folder}doc")
    with (
        listen(subscribe(shared, path)) as document,
        listen(subscribe(shared, folder)) as container,
    ):
        etags = [shared.store(path).headers["ETag"] for _ in range(2)]
        shared.share(path)
        shared.delete(path)

        assert [(m["type"], m["object"], m.get("state")) for m in received(document, 3)] == [
            ("Create", url, etags[0]),
            ("Update", url, etags[1]),
            ("Delete", url, None),
        ]
        assert [(m["type"], m["object"], m["target"]) for m in received(container, 2)] == [
            ("Add", url, shared.url(folder)),
            ("Remove", url, shared.url(folder)),
        ]


def test_a_subscriber_with_an_old_state_hears_of_the_current_one(shared, folder):
    old, new = (shared.store(f"{folder}doc").headers["ETag"] for _ in range(2))

    with listen(subscribe(shared, f"{folder}doc", {"state": old})) as socket:
        assert received(socket, 1)[0]["state"] == new


def test_subscribing_needs_read(shared, bob):
    assert [subscribe(shared, "/", by=key).status_code for key in (None, bob)] == [401, 403]


@pytest.mark.parametrize(
    "fields",
    [{"type": "WebhookChannel2023"}, {"topic": "urn:x"}, {"@context": "urn:x"}, {"endAt": "soon"}],
)
def test_a_subscription_that_cannot_be_served_is_refused(shared, fields):
    assert subscribe(shared, "/", fields).status_code == 422


@pytest.mark.parametrize("then_a_write", [True, False])
@pytest.mark.parametrize("ending", ["acl", "revocation", "expiry", "unsubscribing"])
def test_a_channel_ends_when_access_does(pod, bob, skip_ahead, monkeypatch, ending, then_a_write):
    monkeypatch.setattr(notifications, "RECHECK_SECONDS", 60 if then_a_write else 0.01)
    if ending == "acl":
        pod.share("/work/", rule(agent(bob), "R"))
    else:
        pod.box.call(CreateMandate(bob.pubkey, "/work/", expires_at=int(time.time()) + 100))
    subscription = subscribe(pod, "/work/", by=bob)
    end = {
        "acl": lambda: pod.share("/work/"),
        "revocation": lambda: pod.box.call(RevokeMandate(None, bob.pubkey, "/work/")),
        "expiry": lambda: skip_ahead(101),
        "unsubscribing": lambda: pod.delete(subscription.json()["id"], by=None),
    }[ending]

    with listen(subscription) as socket:
        end()
        if then_a_write:
            pod.store("/work/secret")
        with pytest.raises(ConnectionClosed, match="access has ended"):
            socket.recv(10)
    with pytest.raises(InvalidStatus):
        listen(subscription)


def test_a_stopping_box_closes_its_channels(pod):
    with listen(subscribe(pod, "/")) as socket:
        pod.box.stop()
        with pytest.raises(ConnectionClosed, match="subscribe again"):
            socket.recv(10)
