"""Showing and mending the job queue."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from agentbox.api import jobs as api
from agentbox.core.core import Core, Part
from agentbox.identity.urn import Urn
from agentbox.jobs import store
from agentbox.jobs.store import Row
from agentbox.storage.database import Transaction


@dataclass
class JobOperations(Part):
    core: Core

    @api.ListJobs.handler
    async def _list(self, caller: str, wanted: api.ListJobs) -> list[api.JobInfo]:
        rows = store.page(
            self.core.db.reader,
            only_failed=wanted.failed,
            unless_failed=self.core.jobs.routine_kinds(),
            after=wanted.after,
            limit=wanted.limit,
        )
        return [self._info(row) for row in rows]

    @api.RetryJob.handler
    async def _retry(self, caller: str, order: api.RetryJob) -> api.JobInfo:
        return await self._change(caller, "retry", self.core.jobs.retry, order.id)

    @api.DropJob.handler
    async def _drop(self, caller: str, order: api.DropJob) -> api.JobInfo:
        return await self._change(caller, "drop", self.core.jobs.drop, order.id)

    async def _change(
        self, caller: str, verb: str, change: Callable[[Transaction, int], Row], job_id: int
    ) -> api.JobInfo:
        def write(tx: Transaction) -> api.JobInfo:
            row = change(tx, job_id)
            target = str(Urn.named("thing", f"job-{job_id}"))
            self.core.activity.record(tx, caller, verb, target, kind=row.kind)
            return self._info(row)

        return await self.core.db.write(write)

    def _name_of(self, word: str) -> str:
        return "operator" if word == self.core.operator else self.core.agent_name(word) or word

    def _info(self, row: Row) -> api.JobInfo:
        info = api.JobInfo(
            id=row.id,
            kind=row.kind,
            subject=row.subject,
            lane=" ".join(map(self._name_of, row.lane.split())),
            state="queued",
            created_at=row.created_at,
            due_at=int(row.due_at) or None,
            attempts=row.attempts,
            error=row.error,
        )
        if row.failed:
            info.state = "failed"
        elif row.due_at > time.time():
            info.state = "scheduled"
        elif self.core.jobs.is_running(row.id):
            info.state = "retrying" if row.attempts else "running"
        return info
