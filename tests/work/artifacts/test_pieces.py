"""Snapshots share their pieces, and that gives nobody another's files."""

import gzip
import random
from hashlib import sha256

import msgspec
import pytest

from agentbox.api import work as api
from agentbox.api.jobs import ListJobs
from agentbox.api.work_snapshots import StoreSnapshot
from agentbox.api.work_spaces import JoinSpace, SetSpace
from agentbox.cli.work import files, snapshot
from agentbox.client import Client
from agentbox.errors import Forbidden, Invalid, NotFound, Unprocessable
from agentbox.identity.secrets import Secrets
from agentbox.work.checkout import archive
from agentbox.work.sync.artifact_transfer import PEERS_PIECES
from tests.mesh.support import CLIENT, connect
from tests.support.box import eventually
from tests.support.long import long
from tests.work.checkout.support import commit, write
from tests.work.support import (
    QUICK_CHECK,
    RIGHT,
    download,
    join,
    manual,
    packed,
    post_repo,
    scripted,
    steps,
    until,
)

SECRET = "provider-prefix-of-every-key-4f9Qz"
SIZE = 2_000_000


@pytest.fixture
def repo(repo):
    rng = random.Random(1)
    return commit(repo, {f"data/{n}": rng.randbytes(SIZE // 40) for n in range(40)})


def on_disk(box):
    return sum(path.stat().st_size for path in box.home.blobs.glob("[!.]*"))


def pieces_of(repo):
    return list(archive.pack(repo, snapshot.contents(repo).names))


def digests(pieces):
    return [sha256(piece).hexdigest() for piece in pieces]


def take(box, repo, key=None):
    with Client(box.url, key or box.operator) as client:
        return snapshot.take(client, repo)[0]


def test_an_edit_costs_about_a_piece_and_no_snapshot_counts_against_the_pod(start_box, repo):
    box = start_box(QUICK_CHECK + f"[pod]\nquota_bytes = {SIZE // 2}\n")
    first = until(box, post_repo(box, repo, offer=False)).task.artifacts[0]
    original = packed(repo)
    before = on_disk(box)
    write(repo, {"dates.py": "# Edited"})
    second = until(box, post_repo(box, repo, offer=False)).task.artifacts[0]

    eventually(lambda: not box.call(ListJobs()))
    assert on_disk(box) - before < archive.LARGEST_CUT + 10_000
    assert (download(box, first), download(box, second)) == (original, packed(repo))


def test_the_digests_of_anothers_pieces_give_no_bytes_and_no_hint(box, repo):
    nosy = manual(box, "nosy")
    theirs = take(box, repo)
    known = digests(pieces_of(repo))

    assert box.call(StoreSnapshot(theirs.sha256, known), nosy).missing == known
    for digest in (theirs.sha256, known[1]):
        assert box.http("GET", f"{api.ARTIFACTS}/{digest}", nosy).status_code == 404
    with pytest.raises(Invalid, match="do not make up"):
        box.call(StoreSnapshot(theirs.sha256, []), nosy)


def test_a_secret_is_found_across_pieces_and_among_known_ones_and_is_not_kept(box, repo):
    Secrets(box.home).set("KEY", SECRET)
    take(box, repo)
    kept = on_disk(box)
    for before in (0, archive.LARGEST_CUT - 512 - 9, (1 << 20) - 9):
        write(repo, {"data/7": bytes(before) + SECRET.encode() + bytes(99)})
        with pytest.raises(Unprocessable, match=r"'data/7' holds.*--leave-out"):
            take(box, repo)
    eventually(lambda: on_disk(box) == kept)

    write(repo, {"data/7": "a secret only from later on"})
    take(box, repo)
    Secrets(box.home).set("LATE_KEY", "a secret only from later on")
    with pytest.raises(Unprocessable, match="'data/7' holds"):
        take(box, repo)


def test_pieces_that_cannot_be_checked_one_by_one_are_refused(box, repo):
    whole = gzip.compress(gzip.decompress(packed(repo)), 1)
    with Client(box.url, box.operator) as client:
        for cuts in ([whole], [whole[:10], whole[10:5000], whole[5000:]], []):
            with pytest.raises(Unprocessable, match="Upload any other"):
                files.upload_pieces(client, cuts)


def test_a_damaged_piece_is_named_and_posting_again_mends_it(box, repo):
    taken = take(box, repo)
    (box.home.blobs / digests(pieces_of(repo))[2]).write_bytes(b"damaged")
    answer = box.http("GET", f"{api.ARTIFACTS}/{taken.sha256}", box.operator)
    assert answer.is_error and f"{taken.sha256[:12]} is damaged" in answer.text

    assert download(box, take(box, repo)) == packed(repo)


@long
def test_a_snapshot_of_70_mb_is_checked_packed_for_audit_backed_up_and_restored(
    box, repo, tmp_path
):
    commit(repo, {"large": random.Random(2).randbytes(70_000_000)})
    scripted(box, "coder", RIGHT)
    task = box.cli_json("task", "post", "Fix", "--repo", repo, "--check", "quick")["id"]
    taken = until(box, task, "accepted").task.artifacts[0]
    box.cli("trace", task, "--packet", packet := tmp_path / "packet")
    assert box.cli_json("verify", packet)["tasks"][task]["verified"]
    lines = packet.read_bytes().splitlines(keepends=True)
    packet.write_bytes(b"".join(line for line in lines if not line.endswith(b'"more":true}\n')))
    assert "is damaged" in box.cli("verify", packet, fails=True)

    box.cli("backup", tmp_path / "backup")
    box.stop()
    box.home.path.rename(tmp_path / "lost")
    box.cli("restore", tmp_path / "backup")
    assert download(box.start(), taken) == packed(repo)


def partners(start_box, settings=""):
    alice, bob = start_box(CLIENT + QUICK_CHECK), start_box(CLIENT + settings)
    manual(bob, "coder")
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/coder",)))
    join(bob, "alice/guild")
    return alice, bob


def assign(alice, repo):
    return alice.call(
        api.AssignTask(post_repo(alice, repo, space="guild", offer=False), "bob/coder")
    )


@long
@pytest.mark.parametrize("way", ["directly", "by mail"])
def test_a_peer_gets_only_the_pieces_that_it_was_not_sent_before(start_box, repo, way):
    async def no_way(*_, **__):
        raise Forbidden("no route")

    async def counting(source, batch):
        received.append(sum(map(len, batch)))
        await put(source, batch)

    alice, bob = partners(start_box)
    if way == "by mail":
        bob.parts.core.outbound.request = no_way
    store = next(part.pieces for part in bob.parts.parts if hasattr(part, "pieces"))
    take(bob, repo)  # That Bob has the same files must not show.
    put, store.put = store.put, counting
    for least, most in ((SIZE, 2 * SIZE), (1, archive.LARGEST_CUT + 10_000)):
        received = []
        task = assign(alice, repo)
        until(bob, task.id, "assigned")
        assert least < sum(received) < most
        assert download(bob, task.task.artifacts[0]) == packed(repo)
        write(repo, {"dates.py": "# Edited"})


@long
def test_a_peer_cannot_ask_for_the_pieces_of_another_task(start_box, repo):
    def ask(record, pieces, key):
        body = msgspec.json.encode({"type": "want-pieces", "record": record, "pieces": pieces})
        return alice.http("POST", PEERS_PIECES, key, body).status_code

    alice, bob = partners(start_box)
    write(repo, {"data/7": "Only for the first task"})
    withheld = post_repo(alice, repo, space="guild")
    earlier = digests(pieces_of(repo))
    write(repo, {"data/7": "For Bob"})
    task = assign(alice, repo)
    until(bob, task.id, "assigned")
    record = steps(task, "assignment")[0].id
    given = digests(pieces_of(repo))

    assert ask(record, given, bob.operator) == 200
    assert ask(withheld, given, bob.operator) == 404
    for piece in set(earlier) - set(given):
        assert ask(record, [piece], bob.operator) == 404
    for key in (bob.agent("coder"), alice.agent(), alice.member()):
        assert ask(record, given, key) == 403
    with pytest.raises(NotFound):
        download(bob, until(alice, withheld).task.artifacts[0])


@long
def test_a_peers_artifacts_have_a_bounded_share(start_box, repo):
    alice, bob = partners(start_box, f"[work]\npeer_bytes = {SIZE // 2}\n")
    task = assign(alice, repo).id
    until(alice, task, waiting="work.peer_bytes")
    assert on_disk(bob) <= SIZE // 2

    bob.cli("config", "set", "work.peer_bytes", 2 * SIZE)
    bob.restart().call(JoinSpace("alice/guild"))
    until(bob, task, "assigned")
