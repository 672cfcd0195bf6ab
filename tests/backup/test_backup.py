import gzip
import io
import json
import os
import tarfile
import threading
import zlib
from contextlib import suppress

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from agentbox.api.access import ListGrants
from agentbox.api.agents import Chat
from agentbox.api.governance import DecideApproval, GetApproval
from agentbox.api.memory import GetMemory, StoreMemory
from agentbox.api.system import CheckAuditChain, GetStatus
from agentbox.backup.restoring import restore
from agentbox.backup.saving import save
from agentbox.cli.doctor import checks
from agentbox.errors import Invalid
from agentbox.home import Home
from tests.governance.test_gate import ask
from tests.support.box import BoxHome, ThreadedBox
from tests.support.long import long

BINARY = {"Content-Type": "application/octet-stream"}


@pytest.fixture
def second(tmp_path):
    yield (box := ThreadedBox(tmp_path / "second"))
    box.stop()


def ignore(_):
    pass


@pytest.mark.parametrize("options", [[], pytest.param(["--encrypt"], marks=long)])
@long
def test_a_running_box_comes_back_whole_under_another_host_name(box, second, tmp_path, options):
    friend, big = box.member(), os.urandom(3 << 20)
    box.http("PUT", box.pod + "shared/big.bin", box.operator, big, BINARY)
    box.cli("pod", "grant", friend.pubkey, "/shared/", "--modes", "read")
    box.cli("secret", "set", "TOKEN", stdin="abc")
    note = box.call(Chat("assistant", "/note buy milk")).text.split()[-1]
    (workspace := box.parts.core.workspace(box.agent().pubkey) / "deep").mkdir()
    (workspace / "draft.txt").write_text("half done")
    (workspace / "link").symlink_to(box.home.keys)
    box.cli("backup", file := tmp_path / "box.backup", *options, stdin="a password\n")
    assert file.stat().st_mode & 0o777 == 0o600

    assert "mandate" in second.cli("restore", file, stdin="a password\n")
    second.cli("config", "set", "server.public_urls", "https://moved.example")
    second.start()
    assert second.call(GetStatus()).agents == box.call(GetStatus()).agents
    assert second.call(ListGrants()) == box.call(ListGrants())
    assert second.http("GET", second.pod + "shared/big.bin", friend).content == big
    assert "buy milk" in second.cli("pod", "get", note)
    assert second.call(CheckAuditChain()).ok
    assert second.parts.core.secret("TOKEN") == "abc"
    restored = second.home.workspaces / "assistant/deep"
    assert (restored / "draft.txt").read_text() == "half done"
    assert (restored / "link").is_symlink()


def test_a_copy_taken_while_blobs_come_and_go_has_each_blob_that_it_names(box, tmp_path):
    def churn():
        while not done.is_set():
            box.http("PUT", box.pod + "big.bin", box.operator, os.urandom(2 << 20), BINARY)

    done = threading.Event()
    (writer := threading.Thread(target=churn)).start()
    try:
        for n in range(5):
            save(box.home, tmp_path / f"{n}.backup", None, ignore)
    finally:
        done.set()
        writer.join()
    for n in range(5):
        restore(
            tmp_path / f"{n}.backup", (copy := BoxHome(tmp_path / f"copy{n}")).home, str, ignore
        )
        assert checks.storage(copy.home)


def test_a_key_that_is_linked_from_elsewhere_is_in_the_backup(box, second, tmp_path):
    key = box.home.keys / "operator.nsec"
    key.symlink_to(key.rename(tmp_path / "vault.nsec"))
    save(box.home, file := tmp_path / "box.backup", None, ignore)
    (tmp_path / "vault.nsec").unlink()
    restore(file, second.home, str, ignore)
    assert second.start().operator.pubkey == box.operator.pubkey


def test_a_folder_that_cannot_be_read_is_left_out_by_name(box, tmp_path, monkeypatch):
    def deny(name, *arguments, real=os.open, **options):
        if name == "locked":
            raise PermissionError(13, "Permission denied", name)
        return real(name, *arguments, **options)

    (box.parts.core.workspace(box.agent().pubkey) / "locked").mkdir()
    monkeypatch.setattr(os, "open", deny)  # Root, who may run the tests, can read any folder.
    gaps = save(box.home, tmp_path / "box.backup", None, ignore)
    assert gaps.left_out == ["workspaces/assistant/locked is left out: Permission denied."]


def test_a_pipe_is_left_out_by_name(box, tmp_path):
    os.mkfifo(box.parts.core.workspace(box.agent().pubkey) / "fifo")
    (gap,) = save(box.home, tmp_path / "box.backup", None, ignore).left_out
    assert "workspaces/assistant/fifo" in gap


def test_what_was_deleted_is_not_in_a_new_backup(box, tmp_path):
    box.http("PUT", box.pod + "file", box.operator, b"deletedfile\n" * 900, BINARY)
    entry = json.dumps({"key": "car", "value": "zzyzxq"})
    box.http("POST", "/v1/memory", box.operator, entry, {"Content-Type": "application/json"})
    for target in (box.pod + "file", "/v1/memory/car"):
        assert box.http("DELETE", target, box.operator).is_success
    save(box.home, file := tmp_path / "box.backup", None, ignore)
    saved = gzip.decompress(file.read_bytes())
    assert b"deletedfile" not in saved
    assert b"zzyzxq" not in saved


@long
def test_neither_command_overwrites_anything(box, tmp_path):
    box.cli("backup", file := tmp_path / "box.backup")
    assert "exists" in box.cli("backup", file, fails=True)
    box.stop()
    assert "not empty" in box.cli("restore", file, fails=True)


@long
def test_approvals_in_a_backup_expire_and_the_box_holds_until_it_is_resumed(box, second, tmp_path):
    waiting, approved = ask(box, "one"), ask(box, "two")
    box.call(DecideApproval(approved.code, "approve"))
    box.cli("backup", file := tmp_path / "box.backup")
    second.cli("restore", file)
    second.start()
    assert {second.call(GetApproval(a.code)).status for a in (waiting, approved)} == {"expired"}
    assert "agentbox resume" in second.restart().cli("status")
    second.cli("resume")
    assert not second.restart().call(GetStatus()).on_hold


@long
def test_a_wrong_password_is_named_and_leaves_the_home_new(box, second, tmp_path):
    box.cli("backup", file := tmp_path / "box.backup", "--encrypt", stdin="right\n")
    assert "password" in second.cli("restore", file, stdin="wrong\n", fails=True)
    file.write_bytes(file.read_bytes()[:-20])
    assert "damaged" in second.cli("restore", file, stdin="right\n", fails=True)
    assert second.home.is_new()


def test_a_backup_that_is_cut_or_changed_anywhere_is_refused(box, tmp_path):
    save(box.home, good := tmp_path / "good", None, ignore)
    whole, home = good.read_bytes(), Home(tmp_path / "copy")

    @settings(max_examples=40)
    @given(
        st.integers(10, len(whole) - 1), st.booleans()
    )  # gzip checks none of its first 10 bytes.
    def check(at, cut):
        rest = b"" if cut else bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]
        (bad := tmp_path / "bad").write_bytes(whole[:at] + rest)
        with suppress(EOFError, OSError, zlib.error):
            # A changed distance within a run of equal bytes unpacks to the very same backup.
            assume(gzip.decompress(bad.read_bytes()) != gzip.decompress(whole))
        with pytest.raises(Invalid, match="damaged"):
            restore(bad, home, str, ignore)
        assert home.is_new()

    check()


@pytest.mark.parametrize(
    "entries",
    [
        [("../escape", None)],
        [("/escape", None)],
        [("keys", "..")],
        [("workspaces/a", "../../.."), ("workspaces/a/escape", None)],
    ],
)
def test_a_crafted_backup_writes_nothing_outside_the_home(tmp_path, entries):
    with tarfile.open(file := tmp_path / "crafted", "w:gz") as archive:
        for name, link in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = (tarfile.SYMTYPE, link) if link else (tarfile.REGTYPE, "")
            archive.addfile(entry, io.BytesIO())
    with pytest.raises(Invalid):
        restore(file, Home(tmp_path / "home"), str, ignore)
    assert list(tmp_path.rglob("escape")) == []


@long
def test_a_busy_database_that_is_larger_than_sqlites_cache_is_backed_up_whole(
    box, second, tmp_path
):
    """Its latest pages are still in the log, where they have no checksums of their own."""
    for number in range(30):
        box.call(StoreMemory(f"key{number}", f"{number} " + "x" * 200_000))
    box.cli("backup", file := tmp_path / "box.backup")
    second.cli("restore", file)
    assert second.start().call(GetMemory("key29")).value.startswith("29 x")
