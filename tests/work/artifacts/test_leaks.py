"""An artifact holds none of the box's secrets, and goes only to those who may see it."""

import bz2
import gzip
import io
import lzma
import os
import random
import shutil
import tarfile
import time
import zipfile
from contextlib import closing

import apsw
import pytest

from agentbox.api import work as api
from agentbox.api import work_records as wire
from agentbox.api.agents import AddAgent
from agentbox.api.work_evidence import PublishTrace
from agentbox.api.work_spaces import SetSpace
from agentbox.api.work_view import ActOnView, ReadArtifact, TakeView
from agentbox.config.agents import AgentSettings
from agentbox.errors import Conflict, Invalid, NotFound, TooLarge, Unprocessable
from agentbox.identity.secrets import Secrets
from agentbox.storage.migrate import MIGRATIONS
from agentbox.work.artifacts import secret_scan
from agentbox.work.model import records
from tests.mesh.support import CLIENT, connect
from tests.support.box import eventually
from tests.support.long import long
from tests.work.support import (
    FIXED,
    QUICK_CHECK,
    RIGHT,
    download,
    git,
    join,
    manual,
    packed,
    post_repo,
    scripted,
    steps,
    until,
    upload,
)

SECRET = "provider-prefix-of-every-key-4f9Qz"
NOISE = random.Random(1).randbytes(20_000)


@pytest.fixture
def stored(box):
    """Set while the box runs, and never used."""
    Secrets(box.home).set("UNUSED_KEY", SECRET)


def fetch(box, artifact, key):
    return box.http("GET", f"{api.ARTIFACTS}/{artifact.sha256}", key)


def patch_of(repo, *options):
    git(repo, "add", "--all")
    return git(repo, "diff", "--cached", "--binary", *options).encode()


@long
@pytest.mark.parametrize(
    "content",
    [
        f"b'\\0' + {SECRET!r}.encode()",
        f"{SECRET!r}.encode('utf-16')",
        f"open('data.bin', 'rb').read().replace(b'0000', {SECRET[-5:]!r}.encode())",
    ],
    ids=["whole", "utf-16", "delta"],
)
def test_a_workers_binary_file_with_a_secret_is_refused_by_name(box, repo, stored, content):
    (repo / "data.bin").write_bytes(NOISE + SECRET[:-5].encode() + b"0000" + NOISE[::-1])
    git(repo, "add", ".")
    scripted(box, "coder", f"{RIGHT}; new = {content}; open('data.bin', 'wb').write(new)")

    found = until(box, post_repo(box, repo), step="result")
    assert found.patch is None
    assert "'data.bin' holds one of this box's secrets" in steps(found, "result")[0].text


@pytest.mark.parametrize("name", [".env", "é/" + "long" * 40 + "/.env"], ids=["short", "long"])
def test_a_snapshot_with_a_secret_is_refused_by_name(box, repo, stored, name):
    (repo / name).parent.mkdir(parents=True, exist_ok=True)
    (repo / name).write_text(f"KEY={SECRET}\n")
    git(repo, "add", ".")

    error = box.cli("task", "post", "Fix", "--repo", repo, fails=True)
    assert name in error and "git rm --cached" in error and SECRET not in error
    assert box.call(api.ListTasks()) == []


def test_a_secret_is_found_wherever_it_lies_in_an_upload(box, repo, stored):
    rng = random.Random(2)
    (repo / "data.bin").write_bytes(NOISE)
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Data")
    for before in [*range(96, 128, 8), (1 << 20) - 9]:
        filler = rng.randbytes(before) if before < 128 else bytes(before)
        content = NOISE[:9000] * (before < 128) + filler + SECRET.encode() + NOISE[9000:]
        (repo / "data.bin").write_bytes(content)
        for data in (patch_of(repo), packed(repo)):
            with pytest.raises(Unprocessable, match=r"'data\.bin' holds"):
                upload(box, data)
        for data in (content, gzip.compress(content)):
            with pytest.raises(Unprocessable, match="it holds"):
                upload(box, data)


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner", data)
    return buffer.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("inner")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def test_a_secret_is_found_inside_archives_within_archives(box, repo, stored):
    packers = [gzip.compress, bz2.compress, lzma.compress, zipped, tarred]
    for outer in packers:
        for inner in packers:
            both = outer(inner(b"KEY=" * 99 + SECRET.encode()))
            (repo / "env.bin").write_bytes(both)
            for data in (patch_of(repo), packed(repo)):
                with pytest.raises(Unprocessable, match=r"'env\.bin' holds"):
                    upload(box, data)
            with pytest.raises(Unprocessable):
                upload(box, both)
            assert upload(box, outer(inner(b"KEY=" * 99)))


def test_a_damaged_archive_is_taken_and_an_endless_one_is_refused(box):
    rng = random.Random(3)
    for pack in (gzip.compress, bz2.compress, lzma.compress, zipped, tarred):
        for _ in range(300):
            data = bytearray(pack(tarred(b"text")))
            data[rng.randrange(min(len(data), 600))] = rng.randrange(256)
            assert (
                secret_scan.screen(
                    bytes(data[: rng.randrange(2 * len(data))]), lambda _: None, "it"
                )
                is None
            )
    nested = b"text"
    for _ in range(secret_scan.MAX_NESTING + 1):
        nested = gzip.compress(nested)
    with pytest.raises(TooLarge, match="nested"):
        upload(box, nested)


@pytest.mark.parametrize("secret", [SECRET, 'two "halves" of a \\ secret'])
def test_the_operators_words_in_a_task_may_hold_no_stored_secret(box, secret):
    task = box.call(api.PostTask("Dummy", "sk-" + "a1" * 20)).id
    Secrets(box.home).set("KEY", secret)
    for order in (
        api.PostTask("Fix", f"key {secret}"),
        api.PostTask("Fix", tags={"key": secret}),
        api.AddNote(task, secret),
        api.DecideTask(task, "close", secret),
    ):
        with pytest.raises(Unprocessable, match="Leave the secret out"):
            box.call(order)


def test_the_operator_may_post_a_dummy_key_and_data_that_only_looks_packed(box, repo, stored):
    (repo / "fixture").write_text("sk-" + "a1" * 20)
    git(repo, "add", ".")
    broken = b"diff --git a/x b/x\nGIT binary patch\nliteral 9\nzzzzzz\n"
    for data in (packed(repo), b"\x1f\x8bnot gzip", gzip.compress(NOISE)[:99], broken):
        assert download(box, upload(box, data)) == data


def test_a_secret_stored_after_its_artifact_stays_on_the_box(start_box, repo):
    alice, bob = start_box(CLIENT + QUICK_CHECK), start_box(CLIENT)
    local, _ = manual(alice, "local"), manual(bob, "coder")
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/coder", "local")))
    join(bob, "alice/guild")
    (repo / ".env").write_text(SECRET)
    git(repo, "add", ".")
    near, far = (post_repo(alice, repo, space="guild", offer=False) for _ in range(2))
    code = until(alice, near).task.artifacts[0]
    Secrets(alice.home).set("LATE_KEY", SECRET)

    alice.call(api.AssignTask(near, "local"))
    assert "'.env' holds" in fetch(alice, code, local).text
    with pytest.raises(Unprocessable, match=r"'\.env' holds"):
        alice.call(PublishTrace(task=near))
    alice.call(api.AssignTask(far, "bob/coder"))
    until(alice, far, waiting="withheld")
    assert fetch(bob, code, bob.operator).status_code == 404
    assert SECRET.encode() in gzip.decompress(download(alice, code))


def test_an_agent_that_only_sees_a_task_cannot_get_its_code(box, repo):
    a, b = manual(box, "a"), manual(box, "b")
    task = post_repo(box, repo, workers=("a",))
    box.call(api.AssignTask(task, "a"))
    code = box.call(api.GetTask(box.call(api.ListTasks(), b)[0].id), b).task.artifacts[0]

    assert fetch(box, code, b).status_code == 404
    view = box.call(TakeView(task), b)
    handle = next(item.handle for item in view.evidence if item.facts["kind"] == "artifact")
    with pytest.raises(NotFound):
        box.call(ReadArtifact(view.id, handle), b)

    assert fetch(box, code, a).content == download(box, code)
    assert fetch(box, code, box.device()).status_code == 200
    box.call(api.DecideTask(task, "rework"))
    assert fetch(box, code, a).status_code == 404


def test_naming_a_digest_in_a_record_of_ones_own_gives_nothing(box, repo):
    b = manual(box, "b")
    code = until(box, post_repo(box, repo, workers=("assistant",))).task.artifacts[0]
    own = box.call(api.PostTask("Mine"), b).id
    box.call(api.AssignTask(own), b)

    for order in (
        api.PostTask("Look", artifacts=(code,)),
        api.SubmitResult(own, artifacts=(code,)),
    ):
        with pytest.raises(Invalid, match="not yours to read"):
            box.call(order, b)
    for act in ("note", "publish", "post", "complete"):
        intent = box.call(TakeView(own), b).intent(act, "look", artifacts=(code,))
        assert "not yours to read" in box.call(intent, b).reason
    assert fetch(box, code, b).status_code == 404


def test_an_upload_is_its_uploaders_until_it_is_published_in_a_space(box):
    a, b = manual(box, "a"), manual(box, "b")
    notes = upload(box, b"notes", key=a)
    assert [fetch(box, notes, key).status_code for key in (a, b)] == [200, 404]

    box.call(box.call(TakeView(), a).intent("publish", "notes", artifacts=(notes,)), a)
    assert fetch(box, notes, b).content == b"notes"


def test_artifacts_of_storage_format_1_go_to_those_who_may_see_them(box, repo):
    a, b = manual(box, "a"), manual(box, "b")
    code = box.call(api.AssignTask(post_repo(box, repo, workers=("a",)), "a")).task.artifacts[0]
    notes = upload(box, b"notes", key=a)
    box.call(box.call(TakeView(), a).intent("publish", "notes", artifacts=(notes,)), a)
    box.stop()
    with closing(apsw.Connection(str(box.home.database))) as db:
        db.execute("DROP TABLE work_artifact_scopes")
        db.execute((MIGRATIONS[1] / "work.sql").read_text())
    box.start()

    assert [fetch(box, code, key).status_code for key in (a, b)] == [200, 404]
    assert fetch(box, notes, b).content == b"notes"


@pytest.fixture
def partners(start_box, repo):
    """Bob has joined Alice's space, and has code of his own whose digest she knows."""
    alice, bob = start_box(CLIENT), start_box(CLIENT + QUICK_CHECK)
    manual(bob, "coder")
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/coder",)))
    join(bob, "alice/guild")
    return alice, bob, until(bob, post_repo(bob, repo, offer=False)).task.artifacts[0]


def send(box, peer, event):
    core, carry = box.parts.core, box.parts.mesh.mailer.send_record

    async def write():
        await core.db.write(lambda tx: carry(tx, core.operator, peer.operator.pubkey, event))

    box.inside(write())


def test_a_peers_task_that_names_a_digest_does_not_draw_it_out(partners):
    alice, bob, code = partners
    like = until(bob, alice.call(api.PostTask("Like", space="guild", offer=True)).id).task
    body = wire.Task(space=like.space, title="Look", artifacts=(code,), policy=like.policy)
    send(alice, bob, (task := records.sign(alice.operator, body)).event)
    until(bob, task.id)

    with pytest.raises(Conflict, match="lacks an artifact"):
        bob.call(PublishTrace(task=task.id))
    want = f'{{"type": "want", "record": "{task.id}"}}'
    send(alice, bob, records.events.sign(alice.operator, 8656, want, []))
    until(bob, alice.call(api.PostTask("After", space="guild", offer=True)).id)
    copy = f"{bob.pod}work/artifacts/{code.sha256}"
    assert bob.http("GET", copy, alice.operator).status_code == 403


def test_a_peers_task_that_names_a_digest_does_not_put_it_in_a_workspace(partners):
    alice, bob, code = partners
    like = until(bob, alice.call(api.PostTask("Like", space="guild", offer=True)).id).task
    # With Bob as the coordinator, no assignment arrives for which the input would be asked.
    policy = wire.Policy(coordinator=bob.operator.pubkey, workers=like.policy.workers)
    body = wire.Task(space=like.space, title="Look", artifacts=(code,), policy=policy)
    send(alice, bob, (task := records.sign(alice.operator, body)).event)
    until(bob, task.id)
    bob.call(AddAgent("coder", AgentSettings(command=("cp", "dates.py", "copy")), replace=True))
    bob.call(api.AssignTask(task.id, "coder"))

    assert "was not sent" in steps(until(bob, task.id, step="result"), "result")[0].text


def test_a_peers_result_that_names_a_digest_must_come_with_the_bytes(partners, caplog):
    alice, bob, _ = partners
    private = upload(alice, b"private")
    task = alice.call(api.PostTask("Poem", space="guild", offer=False)).id
    held = steps(alice.call(api.AssignTask(task, "bob/coder")), "assignment")[0].id
    until(bob, task, "assigned")
    body = wire.Result(task=task, assignment=held, outcome="completed", artifacts=(private,))
    send(bob, alice, records.sign(bob.agent("coder"), body).event)

    eventually(lambda: "withheld" in caplog.text or until(alice, task).completed)
    assert not until(alice, task).completed


def test_a_damaged_artifact_is_named_and_an_upload_mends_it(box):
    artifact = upload(box, b"whole")
    task = box.call(api.PostTask("Read", artifacts=(artifact,))).id
    packet = box.call(PublishTrace(task=task)).packet
    for damage in (lambda path: path.write_bytes(b"wh0le"), lambda path: path.unlink()):
        damage(box.home.blobs / artifact.sha256)
        for path in (packet, f"{api.ARTIFACTS}/{artifact.sha256}"):
            answer = box.http("GET", path, box.operator)
            assert answer.is_error and f"{artifact.sha256[:12]} is damaged" in answer.text
        assert download(box, upload(box, b"whole")) == b"whole"


def test_a_projects_patch_leaves_out_the_files_that_were_there_before_the_task(box, repo):
    box.cli("setup", "--runtime", "claude-code", "--project-root", repo)
    agent = box.agent("project")
    for name in ("diary [1].txt", "draft.py"):
        (repo / name).write_text("private")
    eventually(lambda: int(time.time()) > (repo / "draft.py").stat().st_ctime)
    box.call(api.AssignTask(task := post_repo(box, repo, space="project")), agent)
    eventually(lambda: (repo / "dates.py").write_text(FIXED) and is_fresh(repo / "dates.py"))
    (repo / "draft.py").rename(repo / "added.py")
    box.call(ActOnView(box.call(TakeView(task), agent).id, "complete"), agent)

    patch = download(box, until(box, task, step="result").patch)
    assert b"b/dates.py" in patch and b"b/added.py" in patch and b"diary" not in patch


def is_fresh(path):
    """The clock that dates files lags by a few milliseconds."""
    return path.stat().st_ctime >= int(time.time())


@long
def test_git_reads_a_patch_in_the_sandbox_when_it_is_brought_home(box, repo, tmp_path):
    scripted(box, "coder", RIGHT)
    until(box, task := post_repo(box, repo), "accepted")
    (spy := tmp_path / "bin/git").parent.mkdir()
    spy.write_text(f'#!/bin/sh\ntouch {tmp_path}/unconfined\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o755)
    box.environment["PATH"] = f"{spy.parent}:{os.environ['PATH']}"

    box.cli("task", "apply", task, "--repo", repo)
    assert (repo / "dates.py").read_text() == FIXED
    assert not (tmp_path / "unconfined").exists()
