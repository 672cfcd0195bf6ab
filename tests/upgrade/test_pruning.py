"""Pruning a home that the released version made."""

import time

import pytest

from agentbox.storage.connection import opened
from tests.disk.support import DAY
from tests.soak.clock import Clock
from tests.support.box import eventually
from tests.support.long import long
from tests.upgrade.checks import assert_whole

pytestmark = [long, pytest.mark.timeout(600)]
PROMISED = ("traces", "work_artifacts", "work_records", "ledger_entries", "activity")


def rows(box, table):
    with opened(box.home.database) as db:
        column = "sha256" if table == "work_artifacts" else "*"
        return set(db.execute(f"SELECT {column} FROM {table}"))


def test_what_it_promised_to_keep_goes_only_when_asked(old, tmp_path, monkeypatch, request):
    clock = Clock(tmp_path / "clock")
    monkeypatch.setattr(time, "time", clock.now)
    alice = old.alice.copied(clock.command, tmp_path / "alice")
    request.addfinalizer(alice.stop)

    alice.start().cli("prune")
    assert_whole(alice, old)
    sizes = {kind["name"]: kind["bytes"] for kind in alice.cli_json("disk")["kinds"]}
    assert sizes["other"] == 0 < sizes["task-files"]
    eventually(lambda: alice.task(old.unchecked_task)["paid"], 100)
    alice.stop()
    before = {table: rows(alice, table) for table in PROMISED}

    clock.jump(400 * DAY)
    alice.start().cli("prune")
    assert all(rows(alice, table) >= before[table] for table in PROMISED)
    assert all(alice.read(path).is_success for path in old.documents)

    gone = alice.cli_json("prune", "--stored", "--evidence", "--older-than", "30d", "--yes")
    assert {"activity", "conversations"} <= {kind["name"] for kind in gone["kinds"]}
    chain = alice.get("/v1/system/audit-chain")
    assert chain["ok"]
    assert chain["pruned"] >= len(old.activity.splitlines())
    assert all(rows(alice, table) >= before[table] for table in ("work_records", "ledger_entries"))
    assert sum(account["balance_sats"] for account in alice.get("/v1/ledger/accounts")) == 0
    assert alice.balance("bob") == 70
    for path, document in old.documents.items():
        if path.startswith(("/files/", "/shared/", "/notes/", "/work/records/")):
            assert alice.read(path).content == document.content
    alice.cli("trace", old.offered_task, "--packet", packet := tmp_path / "packet.jsonl")
    alice.cli("verify", packet)
