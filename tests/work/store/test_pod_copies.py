import json
from contextlib import closing

import apsw

from agentbox.api import work as api
from agentbox.api.jobs import ListJobs
from agentbox.storage.migrate import MIGRATIONS
from tests.support.box import eventually
from tests.work.support import hand_in, manual


def test_the_copies_that_storage_format_1_owed_are_those_that_are_made_now(box):
    poet = manual(box, "poet")
    found = box.call(api.DecideTask(hand_in(box, poet), "accept"))
    eventually(lambda: not box.call(ListJobs()))
    made = {}
    for step in found.steps:
        owner = poet if step.signer == poet.pubkey else box.operator
        paths = [f"records/{step.id}.jsonld", *(f"artifacts/{a.sha256}" for a in step.artifacts)]
        for path in paths:
            url = f"/pods/{owner.pubkey}/work/{path}"
            made[url] = owner, box.http("GET", url, owner).content
            assert box.http("DELETE", url, owner).is_success
    box.stop()
    with closing(apsw.Connection(str(box.home.database))) as db:
        for step in found.steps:
            owner = poet if step.signer == poet.pubkey else box.operator
            db.execute(
                "INSERT INTO jobs (kind, subject, lane, created_at, payload) "
                "VALUES ('copy-record', ?, '', 0, ?)",
                (step.id, json.dumps({"owner": owner.pubkey, "record": step.id}).encode()),
            )
        db.execute((MIGRATIONS[1] / "work_copies.sql").read_text())
    box.start()

    eventually(lambda: not box.call(ListJobs()))
    assert b"Roses" in [content for _, content in made.values()]
    assert made == {url: (key, box.http("GET", url, key).content) for url, (key, _) in made.items()}
