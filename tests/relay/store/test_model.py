"""The store and the live matcher beside a naive relay, which shares no code with them."""

import random
import time

import pytest

from agentbox.api.access import AddMember, PairDevice
from agentbox.nostr.keys import SecretKey
from agentbox.relay.store import index_terms, queries
from tests.relay.client import make

KEYS = [SecretKey(bytes([number]) * 32) for number in range(1, 7)]
PUBKEYS = [key.pubkey for key in KEYS]
DEVICE = PUBKEYS[0]
KINDS = [1, 1, 1, 7, 0, 3, 4, 1059, 10000, 20001, 30023, 30023, 30840, 5, 5]
WORDS = ["tide", "pool", "rock", "crab"]
START = 1_700_000_000


def values(event, name):
    return [tag[1] for tag in event["tags"] if len(tag) > 1 and tag[0] == name]


def address(event):
    kind, pubkey = event["kind"], event["pubkey"]
    if kind in (0, 3) or 10000 <= kind < 20000:
        return f"{kind}:{pubkey}:"
    return f"{kind}:{pubkey}:{[*values(event, 'd'), ''][0]}" if 30000 <= kind < 40000 else None


def rank(event):
    return -event["created_at"], event["id"]


def removes(request, event):
    signer, in_time = request["pubkey"], event["created_at"] <= request["created_at"]
    addressed = event["kind"] == 1059 and signer in values(event, "p")
    if request["kind"] == 62:
        return in_time and event["pubkey"] == signer
    by_id = event["id"] in values(request, "e") and (event["pubkey"] == signer or addressed)
    by_address = address(event) in values(request, "a") and event["pubkey"] == signer and in_time
    return event["kind"] not in (5, 62) and (by_id or by_address)


def may_see(reader, event):
    if event["kind"] == 1059:
        return reader in values(event, "p")
    return event["kind"] not in (4, 30840) or reader in (
        DEVICE,
        event["pubkey"],
        *values(event, "p"),
    )


def matches(filter, event):
    checks = {
        "ids": lambda wanted: event["id"] in wanted,
        "authors": lambda wanted: event["pubkey"] in wanted,
        "kinds": lambda wanted: event["kind"] in wanted,
        "since": lambda at: event["created_at"] >= at,
        "until": lambda at: event["created_at"] <= at,
        "limit": lambda _: True,
        "search": lambda text: (
            event["kind"] not in (4, 1059) and set(text.split()) <= set(event["content"].split())
        ),
    }
    return all(
        set(wanted) & set(values(event, name[1])) if name[0] == "#" else checks[name](wanted)
        for name, wanted in filter.items()
    )


class NaiveRelay:
    def __init__(self):
        self.events, self.requests, self.vanished_wraps = [], [], []

    def offer(self, event):
        """Whether it is accepted, and whether it is news."""
        if event["kind"] == 20001:
            return True, True
        if event in self.events:
            return True, False
        rivals = [e for e in self.events if address(e) and address(e) == address(event)]
        deleted = event in self.vanished_wraps or any(removes(r, event) for r in self.requests)
        if deleted or any(rank(rival) < rank(event) for rival in rivals):
            return False, False
        if event["kind"] == 62:
            self.vanished_wraps += [
                e
                for e in self.events
                if e["kind"] == 1059
                and event["pubkey"] in values(e, "p")
                and e["created_at"] <= event["created_at"]
            ]
        if event["kind"] in (5, 62):
            self.requests.append(event)
            self.events = [e for e in self.events if not removes(event, e)]
        gone = rivals + self.vanished_wraps
        self.events = [e for e in self.events if e not in gone] + [event]
        return True, True

    def find(self, reader, filter):
        return sorted(
            (e for e in self.events if matches(filter, e) and may_see(reader, e)), key=rank
        )


def random_event(rng, earlier):
    key, kind = rng.choice(KEYS), 62 if rng.random() < 0.01 else rng.choice(KINDS)
    tags = [["t", word] for word in rng.choices(WORDS, k=rng.randrange(3))]
    tags += [["p", p] for p in rng.sample(PUBKEYS, rng.randrange(kind == 1059, 3))]
    tags += rng.choice([[], [["d", rng.choice(["", "a", "a:b"])]], [["T", "tide"], ["t"]]])
    for target in rng.sample(earlier, min(len(earlier), 8 if kind == 5 else 1)):
        tags.append(
            ["a", a] if (a := address(target)) and rng.random() < 0.3 else ["e", target["id"]]
        )
    tags += [["relay", "ALL_RELAYS"]] * (kind == 62)
    tags += [["expiration", "4000000000"]] * (rng.random() < 0.1)
    at = START + rng.randrange(10 if kind == 62 else 30)
    return make(key, kind, " ".join(rng.choices(WORDS, k=2)), tags, at)


def random_filter(rng, events):
    def some(options):
        return rng.sample(options, min(len(options), rng.choice([0, 1, 1, 1, 1, 2, 2, 3, 5, 60])))

    ids = [event["id"] for event in events]
    fields = {
        "ids": some(ids),
        "#e": some(ids),
        "authors": some(PUBKEYS),
        "kinds": some(KINDS),
        "#p": some(PUBKEYS),
        "#t": some(WORDS),
        "#T": some(WORDS),
        "since": START + rng.randrange(30),
        "until": START + rng.randrange(30),
        "search": " ".join(rng.sample(WORDS, rng.randint(1, 2))),
    }
    odds = {"ids": 0.12, "#e": 0.08, "#T": 0.05, "search": 0.1}
    filter = {name: value for name, value in fields.items() if rng.random() < odds.get(name, 0.3)}
    filter.setdefault("until", START + 99)  # Leaves out what the box itself publishes.
    limited = "search" not in filter and rng.random() < 0.5
    return filter | ({"limit": rng.choice([0, 1, 3, 20])} if limited else {})


def compare_answers(reader, peer, naive, filters):
    found = [naive.find(reader, filter) for filter in filters]
    wanted = {
        e["id"]: e for f, all in zip(filters, found, strict=True) for e in all[: f.get("limit")]
    }
    got = peer.query(*filters)
    if len(filters) > 1 or "search" in filters[0]:
        got.sort(key=rank)
    assert got == sorted(wanted.values(), key=rank), filters
    assert peer.count(*filters) == len({e["id"] for all in found for e in all}), filters
    return len(got)


@pytest.mark.parametrize("seed", range(6))
def test_the_relay_agrees_with_a_naive_one(box, connect, monkeypatch, seed):
    if seed % 2:  # As if every id began alike, which proof of work or an attacker can arrange.
        monkeypatch.setattr(
            index_terms, "sort_key", lambda event: index_terms.first_sort_key(event.created_at)
        )
    if seed >= 4:  # So that most queries count as long.
        monkeypatch.setattr(queries, "_INLINE_HITS", 3)
    rng, naive, events = random.Random(seed), NaiveRelay(), []
    for _ in range(300):
        events.append(random_event(rng, events))
    # Shuffled, with repeats: a deletion can come before its target, and the target can come back.
    offered = rng.sample(events, len(events)) + rng.sample(events, 100)
    box.call(PairDevice(DEVICE))
    for pubkey in PUBKEYS[1:]:
        box.call(AddMember(pubkey))
    writer, readers = connect(box, KEYS[5]), {k.pubkey: connect(box, k) for k in KEYS[:3]}
    watches = {
        (reader, f"w{n}"): [random_filter(rng, events) for _ in range(1 + n % 2)]
        for reader in readers
        for n in range(12)
    }
    for (reader, name), filters in watches.items():
        assert readers[reader].subscribe(name, *filters) == []

    news, results = [], 0
    for at in range(0, len(offered), 100):
        batch = offered[at : at + 100]
        verdicts = [naive.offer(event) for event in batch]
        news += [event for event, (_, is_news) in zip(batch, verdicts, strict=True) if is_news]
        expected = [(event["id"], ok) for event, (ok, _) in zip(batch, verdicts, strict=True)]
        assert sorted(tuple(ok[1:3]) for ok in writer.offer_all(batch)) == sorted(expected)
        for _ in range(60):
            reader = rng.choice(list(readers))
            filters = [random_filter(rng, events) for _ in range(rng.choice([1, 1, 1, 3]))]
            results += compare_answers(reader, readers[reader], naive, filters)

    for (reader, name), filters in watches.items():
        heard = [e for e in news if may_see(reader, e) and any(matches(f, e) for f in filters)]
        assert sorted(readers[reader].live(name), key=rank) == sorted(heard, key=rank), filters
    assert results > 1000


def test_an_event_that_races_a_req_arrives_exactly_once(box, alice, peer, connect):
    now = int(time.time())
    notes = [make(alice, at=now - n) for n in range(600)]
    reader, stored = connect(box, alice), {}

    for at in range(0, len(notes), 20):
        for note in notes[at : at + 20]:
            peer.send("EVENT", note)
        stored[f"s{at}"] = reader.subscribe(f"s{at}", {"authors": [alice.pubkey]})
    peer.count({})

    for name, events in stored.items():
        assert sorted(events + reader.live(name), key=rank) == notes
