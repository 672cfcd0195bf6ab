"""A short life of daily use. `python -m benchmarks.year` lives a longer one, and times it."""

import pytest

from agentbox.api.disk import Prune
from agentbox.api.system import CheckAuditChain
from tests.disk.support import DAY, count, use
from tests.disk.year import household
from tests.support.long import long

WORKING_ROWS = ("runs", "traces", "cells", "notices", "grants WHERE role = 'token'", "jobs")


@long
@pytest.mark.timeout(600)
def test_working_state_stops_growing_and_the_rest_goes_when_asked(tmp_path):
    with household(tmp_path, keep_days=2) as home:
        box = home.box
        rows = []
        for _ in range(10):
            home.live_a_day(chats=2, cells=2)
            rows.append([count(box, table) for table in WORKING_ROWS])
        assert rows[-1] == rows[-2]
        box.call(Prune())  # The daily one leaves an agent's copies alone during its trigger's turn.
        taken = use(box)
        assert taken["other"] == 0
        assert taken["file-copies"] < 3 * 220_000 < 10 * 200_000 < taken["chat-files"]
        assert taken["task-files"] < 3 * sum(path.stat().st_size for path in home.prose.sources) / 4
        assert sum(taken.values()) < 2 * home.given_bytes + 4_000_000

        box.call(Prune(stored=True, evidence=True, older_than=DAY // 2, confirm=True))
        left = use(box)
        assert max(left[kind] for kind in ("chat-files", "task-files", "activity")) < 100_000
        assert box.restart().call(CheckAuditChain()).ok
        home.live_a_day(chats=1, cells=1)
        box.cli("doctor")
        assert "ERROR" not in box.output()
