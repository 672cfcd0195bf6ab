"""The operations with which a person looks at a task's result and files."""

from dataclasses import dataclass
from io import BytesIO

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.api import work_review as api
from agentbox.api.previews import Preview
from agentbox.documents.preview import preview
from agentbox.documents.reader import Documents
from agentbox.nostr.event import decode
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.model.records import read
from agentbox.work.model.state import first
from agentbox.work.part import WorkPart
from agentbox.work.store import queries


@dataclass
class ReviewOperations(WorkPart):
    artifacts: Artifacts
    documents: Documents

    @api.ReviewTask.handler
    async def _review(self, caller: str, wanted: api.ReviewTask) -> api.Review | None:
        db = self.core.db.reader
        attempt = self.access.readable_task(db, caller, wanted.id).latest
        if attempt is None or attempt.result is None:
            return None
        runs = attempt.verifications.values()
        checks = [api.CheckRun(self.names.of(db, run.signer), run.body) for run in runs]
        worker = self.names.of(db, attempt.worker)
        return api.Review(attempt.number, worker, attempt.result.body, checks)

    @api.PreviewArtifact.handler
    async def _preview(self, caller: str, wanted: api.PreviewArtifact) -> Preview:
        data = await self.artifacts.read_as(caller, wanted.sha256)
        return await preview(self.documents, BytesIO(data), wanted.name, "", len(data))

    @api.ListSnapshots.handler
    async def _snapshots(self, caller: str, wanted: api.ListSnapshots) -> list[api.UsedSnapshot]:
        return await self.core.db.read(lambda db: _snapshots(db, caller, wanted.limit))


def _snapshots(db: Connection, requester: str, limit: int) -> list[api.UsedSnapshot]:
    # One task is read for each artifact, so that many tasks on few snapshots cost little.
    latest = (
        "SELECT event FROM work_records WHERE seq IN (SELECT max(seq) FROM work_artifact_scopes "
        "JOIN work_tasks ON id = name WHERE kind = 'task' AND "
        "CAST(summary AS TEXT) ->> 'requester' = ? GROUP BY sha256) ORDER BY seq DESC"
    )
    found: dict[str, api.UsedSnapshot] = {}
    for (event,) in db.execute(latest, (requester,)):
        task = read(decode(event))
        body: wire.Task = task.body
        if (snapshot := first(body.artifacts, "snapshot")) and queries.has_artifact(db, snapshot):
            checks = [check.name for check in body.policy.checks]
            used = api.UsedSnapshot(snapshot, task.id, body.title, task.at, checks)
            found.setdefault(snapshot.sha256, used)
        if len(found) == limit:
            break
    return list(found.values())
