"""What expires by itself, what goes only when asked, and that the space really comes back."""

import os
import time

import pytest

from agentbox.api.access import CreateToken, RemoveMember
from agentbox.api.agents import AllowCaller, Chat, DisallowCaller, GetConversation
from agentbox.api.attention import ListHappenings
from agentbox.api.cells import ListCells
from agentbox.api.disk import Prune
from agentbox.api.harness import GetTrace, KernelExec
from agentbox.api.harness_learning import SubmitLesson
from agentbox.api.jobs import ListJobs
from agentbox.api.memory import SearchRemembered, StoreMemory
from agentbox.api.notices import ListNotices, Notify
from agentbox.api.settings import ApplySettings
from agentbox.api.system import CheckAuditChain
from agentbox.config.file import set_value
from agentbox.core.workspaces import guest_side
from agentbox.disk.operations import Disk
from agentbox.errors import Invalid, NotFound
from agentbox.identity.rights import Role
from agentbox.recall.index import Index
from agentbox.recall.origins import Reader
from agentbox.storage.connection import opened
from tests.agents.files.support import upload, workspace
from tests.disk.support import DAY, count, files_with, later, prune
from tests.support.box import eventually
from tests.support.long import long

BINARY = {"Content-Type": "application/octet-stream"}


def notices(box):
    return [notice.text for notice in box.call(ListNotices())]


def test_working_state_expires_unasked_and_a_dry_run_only_says_so(box, skip_ahead):
    box.call(Notify("old"))
    ended, lasting = (box.call(CreateToken("assistant", seconds)) for seconds in (60, 400 * DAY))
    box.call(StoreMemory(key="car", value="level 3"), box.agent())
    box.stop()
    skip_ahead(91 * DAY)
    box.start().call(Notify("new"))

    assert prune(box, dry_run=True) == {"notices": 1, "grants": 1}
    assert notices(box) == ["new", "old"]
    box.stop()
    skip_ahead(-DAY * 91)
    box.start()
    skip_ahead(91 * DAY)
    eventually(lambda: notices(box) == ["new"] and count(box, "grants WHERE role = 'token'") == 1)
    tokens = [grant.scope for grant in box.parts.core.grants.ever(Role.TOKEN)]
    assert tokens == [lasting.id] != [ended.id]
    assert box.call(SearchRemembered("level")).results
    assert box.call(ListJobs()) == []


def test_with_keep_days_0_working_state_goes_only_when_named(start_box, skip_ahead):
    box = start_box("[disk]\nkeep_days = 0")
    box.call(Notify("old"))
    skip_ahead(900 * DAY)
    box.call(Notify("new"))
    assert prune(box) == {}
    assert prune(box, " Notices", older_than=DAY) == {"notices": 1}


def test_an_order_that_could_remove_more_than_was_meant_is_refused(box):
    for cure, order in {
        "--older-than": Prune(stored=True, confirm=True),
        "Say what goes": Prune(older_than=DAY, confirm=True),
        "with confirm": Prune(evidence=True, older_than=DAY),
        "at least 1h": Prune(stored=True, older_than=0, confirm=True),
        "These can: conversations": Prune(kinds=("ledger",), older_than=DAY, confirm=True),
    }.items():
        with pytest.raises(Invalid, match=cure):
            box.call(order)


def test_the_database_shrinks_by_what_was_deleted_and_opens_again(box):
    paths = [f"{box.pod}{number}" for number in range(40)]
    for path in paths:
        box.http("PUT", path, box.operator, os.urandom(60_000), BINARY).raise_for_status()
    box.restart()
    before = box.home.database.stat().st_size
    for path in paths[:-1]:
        box.http("DELETE", path, box.operator).raise_for_status()

    assert box.call(Prune()).bytes > 2_200_000
    assert box.home.database.stat().st_size < before - 2_200_000
    assert box.home.database_log.stat().st_size == 0
    assert len(box.restart().http("GET", paths[-1], box.operator).content) == 60_000


def test_the_chain_verifies_from_where_it_was_cut_and_still_shows_a_gap(box, skip_ahead):
    for number in range(3):
        box.call(Notify(f"old {number}"))
    old = box.call(CheckAuditChain())
    skip_ahead(10 * DAY)
    box.call(Notify("new"))

    assert "activity" not in prune(box)
    assert prune(box, evidence=True, older_than=DAY)["activity"] == old.checked
    chain = box.call(CheckAuditChain())
    assert (chain.ok, chain.pruned, chain.checked) == (True, old.checked, 2)
    first, last = box.parts.core.activity.page(10)
    assert (first["prev_hash"], last["kind"]) == (old.tail_hash, "prune")
    box.stop()
    with opened(box.home.database) as db:
        db.execute("DELETE FROM activity WHERE seq = ?", (first["seq"],))
    assert box.start().call(CheckAuditChain()).broken_at == first["seq"]


@long
def test_lately_goes_on_from_where_the_log_was_cut(box, skip_ahead):
    box.member()
    assert box.call(ListHappenings()).total
    skip_ahead(DAY / 2)
    box.member()
    prune(box, "activity", older_than=3600)
    assert box.call(ListHappenings()).total == box.call(ListHappenings(query="you")).total == 1


@long
def test_a_changed_age_applies_at_once(box, skip_ahead):
    box.call(Notify("old"))
    later(box, skip_ahead, 3)
    box.call(Notify("new"))
    assert prune(box) == {}
    set_value(box.home.config, "disk.keep_days", "2")
    assert box.call(ApplySettings()).need_restart == []
    assert prune(box) == {"notices": 1}


def test_a_long_read_is_not_cut_off_and_the_log_that_it_holds_is_named(box, monkeypatch):
    monkeypatch.setattr("agentbox.disk.shrinking._TRIES_AT_THE_LOG", 1)
    with opened(box.home.database) as backup:
        backup.execute("BEGIN; SELECT * FROM grants").fetchall()
        box.call(Notify("meanwhile"))
        assert "Prune again" in box.call(Prune()).kinds[-1].error
    assert prune(box) == {}


@long
def test_a_deleted_file_leaves_none_of_its_words_in_the_home(start_box, model):
    from openai import NotFoundError, OpenAI

    box = start_box(model.config)
    model.usual = lambda asked: {"content": "Done."}
    token = box.call(CreateToken("assistant", chat=True)).token
    others = upload(box, "mine.txt", b"the operator's own")
    with OpenAI(base_url=f"{box.url}/v1", api_key=token) as openai:
        file = openai.files.create(file=("a.txt", b"xylophone " * 900), purpose="user_data")
        box.call(Chat("assistant", "Read it.", (file.id,)))
        assert files_with(box, b"xylophone")
        with pytest.raises(NotFoundError):
            openai.files.delete(others.id)
        assert openai.files.delete(file.id).deleted
        with pytest.raises(NotFoundError):
            openai.files.content(file.id)
    [copy] = [said.files[0] for said in box.call(GetConversation("assistant"))[:1]]
    box.http("DELETE", f"/v1/files/{copy.id}", box.operator).raise_for_status()

    prune(box)
    assert files_with(box, b"xylophone") == []
    assert box.call(Chat("assistant", "And now?")).text == "Done."


@long
def test_old_chats_go_only_when_asked_and_an_edited_copy_stays(start_box, model, skip_ahead):
    box = start_box(model.config)
    files = [upload(box, name, b"as it was sent") for name in ("same.txt", "edited.txt")]
    box.call(Chat("assistant", "My zeppelin is blue.", tuple(file.id for file in files)))
    box.call(Chat("assistant", "/new"))
    box.call(Chat("assistant", "/note Buy milk."))
    box.call(Chat("assistant", "/new"))
    assert box.call(SearchRemembered("zeppelin")).results
    next(workspace(box).rglob("edited.txt")).write_bytes(b"as it was left")
    box.stop()
    skip_ahead(100 * DAY)
    box.start().call(Chat("assistant", "Today it rains."))

    assert prune(box) == {"file-copies": 1, "runs": 1}
    assert [path.name for path in workspace(box).rglob("*.txt")] == ["edited.txt"]
    assert box.call(SearchRemembered("zeppelin")).results
    planned = prune(box, stored=True, older_than=30 * DAY, dry_run=True)
    done = prune(box, stored=True, older_than=30 * DAY)
    assert planned["conversations"] == done["conversations"]
    assert files_with(box, b"zeppelin") == files_with(box, b"as it was sent") == []
    assert box.call(SearchRemembered("milk")).results
    assert box.call(GetConversation("assistant"))[0].text == "Today it rains."
    assert count(box, "pod_resources WHERE parent GLOB '*/files/*/'") == 0


@long
def test_a_conversation_that_goes_on_keeps_what_its_model_is_given(start_box, model, skip_ahead):
    box = start_box(model.config)
    box.call(Chat("assistant", "My name is Ada."))
    skip_ahead(DAY / 2)
    assert "conversations" not in prune(box, stored=True, older_than=3600)
    assert box.call(GetConversation("assistant"))[0].text == "My name is Ada."


@long
def test_a_trace_stays_while_a_lesson_cites_it(box, skip_ahead):
    cited, other, _ = (box.call(KernelExec(f"print('{word}' * 900)")) for word in "abc")
    box.call(SubmitLesson("Print less.", [cited.trace_urn]))
    box.stop()
    skip_ahead(91 * DAY)

    assert prune(box.start()) == {"traces": 1}
    assert box.call(GetTrace(cited.trace_urn)).stdout_short
    with pytest.raises(NotFound):
        box.call(GetTrace(other.trace_urn))
    assert box.call(ListCells()).total == count(box, "blobs") == 2


@long
def test_a_guests_workspace_and_index_go_once_the_guest_has_left(start_box, model, skip_ahead):
    box = start_box(model.config)
    core, agent = box.parts.core, box.agent().pubkey
    [index] = [part for part in box.parts.parts if isinstance(part, Index)]
    staying, leaving = guests = box.member(), box.member()
    for guest in guests:
        box.call(AllowCaller("assistant", guest.pubkey))
        (core.workspace(agent, guest_side(guest.pubkey)) / "draft").write_text("theirs")
        prefix = f"guest:{guest.pubkey[:24]}:"
        box.call(StoreMemory(key="pet", value="a cat", namespace=f"{prefix}default"), box.agent())
        shelf = box.inside(index.shelf(Reader(agent, prefix)))
        box.inside(shelf.catch_up(10))
    (core.workspace(agent, guest_side("unknown")) / "draft").write_text("of a chat token")
    box.call(DisallowCaller("assistant", leaving.pubkey))
    box.call(RemoveMember(leaving.pubkey))

    assert prune(box) == {"recall": 1}
    box.stop()
    skip_ahead(91 * DAY)
    assert prune(box.start()) == {"guest-workspaces": 1}
    left = {path.name for path in box.home.workspaces.iterdir()}
    assert left == {f"assistant@{guest_side(guest)}" for guest in (staying.pubkey, "unknown")}


@long
def test_a_zeroed_record_is_found_within_a_day_and_the_operator_is_told(box, skip_ahead):
    box.call(StoreMemory(key="long", value="a" * 40_000 + "the end"))
    box.stop()
    with box.home.database.open("r+b") as file:
        at = file.read().index(b'the end"')
        file.seek(at - at % 4096)
        file.write(bytes(4096))
    box.start()
    skip_ahead(DAY + 1)
    [job] = eventually(lambda: box.call(ListJobs(failed=True)))
    assert "memory_entries is all zeros" in job.error
    assert "check-for-zeros" in eventually(lambda: notices(box))[0]


@long
def test_the_command_asks_before_it_removes_what_was_stored(box, monkeypatch):
    assert "activity" in {kind["name"] for kind in box.cli_json("disk")["kinds"]}
    assert "WORKING STATE" in box.cli("disk")
    assert "None of that is older than 30d" in box.cli("prune", "--stored", "--older-than", "30d")
    assert "Nothing has expired" in box.cli("prune", "--dry-run")
    box.call(Notify("old"))
    box.call(Notify("newest"))
    with monkeypatch.context() as patched:
        patched.setattr(Disk, "_cutoff", lambda *_: time.time() + 1)
        assert "add --yes" in box.cli("prune", "notices", "--older-than", "30d", fails=True)
    assert notices(box) == ["newest", "old"]
    assert "would free" in box.cli("prune", "relay", "--older-than", "30d", "--dry-run")
    assert not box.cli_json("prune", "--evidence", "--older-than", "4w", "--yes")["dry_run"]
    assert "Freed" in box.cli("prune")
