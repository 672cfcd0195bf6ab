"""A bad day for the home: its database swapped, its files damaged, its commands killed."""

import json
import os
import shutil
import signal
import subprocess
import tarfile
from contextlib import closing
from hashlib import sha256

import apsw
import httpx
import pytest

from agentbox.api.system import GetHealth
from agentbox.errors import AgentboxError
from tests.support.box import AGENTBOX, ThreadedBox, eventually
from tests.support.long import long

BINARY = {"Content-Type": "application/octet-stream"}
JSON = {"Content-Type": "application/json"}
LARGE = sha256(b"large").digest() * 50_000


@pytest.fixture
def second(tmp_path):
    yield (box := ThreadedBox(tmp_path / "second"))
    box.stop()


def put(box, name, body=LARGE):
    assert box.http("PUT", box.pod + name, box.operator, body, BINARY).is_success
    return box.home.blobs / sha256(body).hexdigest()


def get(box, name, **headers):
    return box.http("GET", box.pod + name, box.operator, headers=headers)


def run(box, *arguments):
    done = subprocess.run(
        [*AGENTBOX, *map(str, arguments)], env=box.environment, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def overwrite(path, at, data):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(data)


def names_in(backup):
    with tarfile.open(backup) as archive:
        return set(archive.getnames())


def write_foreign(path):
    path.unlink()
    with closing(apsw.Connection(str(path))) as db:
        db.execute("CREATE TABLE recipes (name)")


@pytest.mark.parametrize("swap", ["moved", "emptied", "older", "another box's", "foreign"])
def test_a_database_that_is_not_the_homes_own_stops_the_start_and_costs_nothing(
    box, second, tmp_path, swap
):
    database = box.home.database
    box.stop()
    older = database.read_bytes()
    blob = put(box.start(), "large")
    box.stop()
    own = database.read_bytes()
    match swap:
        case "moved":
            database.unlink()
        case "emptied":
            database.write_bytes(b"")
        case "older":
            database.write_bytes(older)
        case "another box's":
            second.cli("key", "import", stdin=box.operator.secret.hex())
            second.start().stop()
            shutil.copy(second.home.database, database)
        case "foreign":
            write_foreign(database)
    found = database.exists() and database.read_bytes()

    with pytest.raises(AgentboxError, match=r"agentbox\.db.*backup"):
        box.start()
    assert "agentbox.db" in box.cli("backup", tmp_path / "backup", fails=True)
    assert {f"blobs/{blob.name}", "keys/operator.nsec"} <= names_in(tmp_path / "backup")
    assert blob.exists()
    assert (database.exists() and database.read_bytes()) == found
    database.write_bytes(own)
    assert get(box.start(), "large").content == LARGE


@long
@pytest.mark.parametrize("loss", ["log", "end of the log", "file under the log"])
def test_acknowledged_writes_that_are_lost_after_a_kill_stop_the_start(start_box, tmp_path, loss):
    box = start_box(process=True)
    box.stop()
    older = box.home.database.read_bytes()
    put(box.start(), "small", b"small")
    blob = put(box.restart(), "large")
    box.kill()
    log = box.home.path / "agentbox.db-wal"
    match loss:
        case "log":
            log.unlink()
        case "end of the log":
            os.truncate(log, log.stat().st_size - 5000)
        case "file under the log":
            box.home.database.write_bytes(older)
    assert "agentbox repair" in box.cli("init", fails=True)
    assert blob.exists()
    assert "latest writes" in box.cli("backup", file := tmp_path / "backup", fails=True)
    assert {"agentbox.db", f"blobs/{blob.name}", "keys/operator.nsec"} <= names_in(file)


def test_an_older_database_is_accepted_on_hold_and_later_files_are_only_set_aside(box):
    box.stop()
    older = box.home.database.read_bytes()
    put(box.start(), "large")
    box.stop()
    newer = box.home.database.read_bytes()
    box.home.database.write_bytes(older)
    box.cli("repair")
    assert "agentbox resume" in box.start().cli("status")
    assert get(box, "large").status_code == 404
    box.stop()
    box.home.database.write_bytes(newer)
    box.cli("repair")
    assert get(box.start(), "large").content == LARGE


@long
def test_a_database_that_another_program_wrote_to_is_taken_back_by_repair(box):
    put(box, "small", b"small")
    box.stop()
    with closing(apsw.Connection(str(box.home.database), vfs="unix")) as db:
        db.execute("CREATE TABLE notes_of_mine (text); DELETE FROM spent_tokens")
    assert "agentbox repair" in box.cli("init", fails=True)
    box.cli("repair")
    assert get(box.start(), "small").content == b"small"


@long
def test_a_lost_agent_key_is_not_replaced(box, second, tmp_path):
    box.stop()
    (key := box.home.keys / "agent-assistant.nsec").unlink()
    assert key.name in box.cli("init", fails=True)
    assert key.name in box.cli("backup", tmp_path / "backup", fails=True)
    assert not key.exists()
    restored = run(second, "restore", tmp_path / "backup")
    assert restored.returncode == 1
    assert "is restored, but" in restored.stderr
    assert "agentbox resume" in restored.stdout


@long
@pytest.mark.parametrize("harm", ["zeroed", "cut", "removed"])
def test_a_damaged_blob_is_named_and_the_rest_is_backed_up(box, second, tmp_path, harm):
    blob = put(box, "large")
    put(box, "other", LARGE[1:])
    assert get(box, "large").content == LARGE
    match harm:
        case "zeroed":
            overwrite(blob, 1_200_000, bytes(4096))
        case "cut":
            os.truncate(blob, 1_200_000)
        case "removed":
            blob.unlink()

    ranged = get(box, "large", Range="bytes=1200000-1200009")
    assert (ranged.status_code, ranged.json()["error"]) == (500, "damaged")
    assert "/large is damaged" in box.cli("pod", "get", "/large", fails=True)
    assert "damaged" in box.cli("pod", "export", tmp_path / "export", fails=True)
    file = tmp_path / "backup"
    assert "/large is damaged" in box.cli("backup", file, fails=True)
    assert "/large is damaged" in run(second, "restore", file).stderr
    assert get(second.start(), "other").content == LARGE[1:]
    put(box, "large")
    assert get(box, "large").content == LARGE


def test_a_blob_that_rots_after_it_was_checked_never_looks_whole(box):
    blob = put(box, "large")
    assert get(box, "large", Range="bytes=262100-262199").content == LARGE[262100:262200]
    before = blob.stat()
    overwrite(blob, 1_200_000, b"rot")
    os.utime(blob, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(httpx.TransportError):
        get(box, "large")
    assert "/large is damaged" in get(box, "large").text


def nest(folder, name, depth):
    """By descriptor, as a program does that keeps changing into the new folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir(name, dir_fd=descriptor)
        parent, descriptor = descriptor, os.open(name, os.O_RDONLY, dir_fd=descriptor)
        os.close(parent)
    os.close(descriptor)


@long
@pytest.mark.parametrize(("name", "depth"), [("copy-of-the-project", 250), ("d", 1100)])
def test_folders_too_deep_to_restore_are_left_out_by_name(box, second, tmp_path, name, depth):
    workspace = box.parts.core.workspace(box.agent().pubkey)
    (workspace / "work.txt").write_text("kept")
    nest(workspace, name, depth)
    try:
        saved = run(box, "backup", file := tmp_path / "backup")
    finally:
        subprocess.run(["/bin/rm", "-rf", workspace / name], check=True)  # pytest could not.
    assert saved.returncode == 0
    assert f"workspaces/assistant/{name}/" in saved.stderr
    second.cli("restore", file)
    assert (second.home.workspaces / "assistant/work.txt").read_text() == "kept"


def test_a_huge_sparse_file_does_not_cost_the_backup(box, tmp_path):
    (sparse := box.parts.core.workspace(box.agent().pubkey) / "sparse").touch()
    os.truncate(sparse, 3 << 29)
    assert "assistant/sparse" in box.cli_json("backup", tmp_path / "backup")["left_out"][0]


def test_an_earlier_backup_with_a_path_that_is_too_long_restores_the_rest(box, second, tmp_path):
    box.cli("backup", tmp_path / "backup")
    with tarfile.open(tmp_path / "backup") as old, tarfile.open(tmp_path / "deep", "w:gz") as new:
        for entry in old:
            new.addfile(entry, old.extractfile(entry))
        new.addfile(tarfile.TarInfo("workspaces/assistant/" + "copy-of-the-project/" * 250 + "f"))
    assert "left out" in run(second, "restore", tmp_path / "deep").stderr
    assert second.start().operator.pubkey == box.operator.pubkey


def zero_a_page(box, table):
    with closing(apsw.Connection(str(box.home.database))) as db:
        leaves = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = 'leaf' ORDER BY path"
        pages = db.execute(leaves, (table,)).fetchall()
    overwrite(box.home.database, (pages[len(pages) // 2][0] - 1) * 4096, bytes(4096))


@long
@pytest.mark.parametrize(("table", "most_lost"), [("pod_resources", 4), ("pod_acls", 0)])
def test_a_zeroed_page_costs_a_backup_only_its_own_rows(box, second, tmp_path, table, most_lost):
    bodies = {f"n{n}": f"{n:1000}".encode() for n in range(40)} | {"large": LARGE}
    for name, body in bodies.items():
        put(box, name, body)
    box.stop()
    zero_a_page(box, table)
    file = tmp_path / "backup"
    assert "Restore this backup" in box.cli("backup", file, fails=True)
    assert "agentbox.db is damaged" in run(second, "restore", file).stderr
    second.start()
    lost = [name for name, body in bodies.items() if get(second, name).content != body]
    assert len(lost) <= most_lost


def test_a_zeroed_page_that_a_start_needs_is_named_and_the_files_are_still_saved(box, tmp_path):
    blob = put(box, "large")
    box.stop()
    zero_a_page(box, "grants")
    assert "damaged" in box.cli("up", "--port", "0", fails=True)
    file = tmp_path / "backup"
    assert "no database" in box.cli("backup", file, fails=True)
    saved = {f"blobs/{blob.name}", "keys/operator.nsec", "damaged-database/agentbox.db"}
    assert saved <= names_in(file)


def test_the_zeroed_end_of_a_small_document_is_not_served(box):
    put(box, "small", b"a" * 20_000 + b"the end")
    box.stop()
    at = box.home.database.read_bytes().index(b"the end")
    overwrite(box.home.database, at - at % 4096, bytes(4096))
    assert "/small is damaged" in get(box.start(), "small").text


@long
def test_the_zeroed_end_of_any_long_row_is_named_and_costs_only_that_row(box, second, tmp_path):
    for key, value in (("long", "a" * 40_000 + "the end"), ("other", "kept")):
        box.http("POST", "/v1/memory", box.operator, json.dumps({"key": key, "value": value}), JSON)
    box.stop()
    at = box.home.database.read_bytes().index(b'the end"')
    overwrite(box.home.database, at - at % 4096, bytes(4096))
    for command in ("init", "doctor", "repair"):
        done = run(box, command)
        assert done.returncode == 1
        assert "memory_entries is all zeros" in done.stdout + done.stderr
    file = tmp_path / "backup"
    assert "Rows of memory_entries are lost" in box.cli("backup", file, fails=True)
    second.cli("restore", file)
    second.start()
    assert second.http("GET", "/v1/memory/long", second.operator).status_code == 404
    assert second.http("GET", "/v1/memory/other", second.operator).json()["value"] == "kept"


def test_a_document_of_zeros_is_no_damage(box):
    put(box, "zeros", bytes(20_000))
    assert get(box.restart(), "zeros").content == bytes(20_000)


def test_repair_does_not_offer_itself_for_what_it_cannot_mend(box):
    box.stop()
    os.truncate(box.home.database, 100_000)
    assert "agentbox repair" not in box.cli("repair", fails=True)


def test_repair_says_where_it_put_the_log_of_a_lost_database(box):
    box.stop()
    box.home.database.unlink()
    box.home.database_log.write_bytes(b"frames")
    assert "agentbox.db-wal-unclaimed" in run(box, "repair").stderr


def test_a_database_that_is_moved_under_a_running_box_takes_no_writes_until_it_is_back(box):
    moved = box.home.database.rename(box.home.path / "moved")
    assert box.call(GetHealth()).status == "degraded"
    refused = box.http("PUT", box.pod + "small", box.operator, b"small", BINARY)
    assert "Put it back" in refused.text
    moved.rename(box.home.database)
    put(box, "small", b"small")
    assert box.call(GetHealth()).status == "ok"


@long
def test_removing_the_lock_and_the_address_lets_no_second_box_in(box):
    (box.home.path / "agentbox.lock").unlink()
    assert "already running" in box.cli("repair", fails=True)
    (address := box.home.path / "agentbox.url").write_text("garbage")
    assert "agentbox.url" in box.cli("status", fails=True)
    address.unlink()
    for command in ("status", "init"):
        assert "start it again" in box.cli(command, fails=True)
    assert box.restart().cli("status")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("then", ["start", "backup"])
def test_a_backup_that_is_stopped_leaves_nothing_behind(box, tmp_path, stop, then):
    (own := box.home.path / ".backup-20260101").mkdir()
    (slow := box.parts.core.workspace(box.agent().pubkey) / "slow").touch()
    os.truncate(slow, 900 << 20)
    (folder := tmp_path / "backups").mkdir()
    with subprocess.Popen([*AGENTBOX, "backup", folder / "first"], env=box.environment) as saving:
        eventually(lambda: list(folder.glob("*/first")))
        saving.send_signal(stop)
    slow.unlink()
    if then == "start":
        box.restart()
    else:
        box.cli("backup", folder / "second")
        assert [path.name for path in folder.iterdir()] == ["second"]
    assert list(box.home.path.glob(".*")) == [own]


@long
def test_a_restore_that_was_killed_can_be_run_again(box, second, tmp_path):
    box.cli("backup", file := tmp_path / "backup", "--encrypt", stdin="word\n")
    command = [*AGENTBOX, "restore", file]
    with subprocess.Popen(command, env=second.environment, stdin=subprocess.PIPE) as restoring:
        eventually(lambda: list(second.home.path.glob(".restore-*")))
        restoring.kill()
    second.cli("restore", file, stdin="word\n")
    assert not list(second.home.path.glob(".*"))


def test_settings_that_are_changed_at_once_all_hold(new_home):
    names = [f"agent{n}" for n in range(6)]
    commands = [
        subprocess.Popen(
            [*AGENTBOX, "config", "set", f"agents.{name}.instructions", name],
            env=new_home.environment,
        )
        for name in names
    ]
    assert [command.wait() for command in commands] == [0] * 6
    assert set(new_home.cli_json("config", "get", "agents")) >= set(names)
