"""The one job that copies a document to a pod: mail, an event, a record of work or an artifact."""

import asyncio
from dataclasses import dataclass, field

from agentbox.core.core import Part
from agentbox.core.slots.pods import JSON_LD, Pods
from agentbox.jobs.job import Job
from agentbox.storage.blobs import Blobs


class CopyToPod(Job, frozen=True):
    kind = "copy-to-pod"
    at_once = 100

    owner: str
    path: str
    text: str = ""
    """JSON-LD, unless a blob is named."""
    blob: str | None = None

    @property
    def subject(self) -> str:
        return f"{self.owner} {self.path}"

    @property
    def lane(self) -> str:
        container = self.path.rpartition("/")[0]
        return f"pod {self.owner} {container}"


@dataclass
class PodCopies(Part):
    pods: Pods
    blobs: Blobs
    _one_blob: asyncio.Lock = field(default_factory=asyncio.Lock)
    """A blob is copied through memory, and may be large."""

    @CopyToPod.handler
    async def _copy(self, job: CopyToPod) -> None:
        if job.blob is None:
            await self.pods.write(job.owner, job.owner, job.path, job.text.encode(), JSON_LD)
            return
        async with self._one_blob:
            with self.blobs.open(job.blob, f"The file for {job.path}") as file:
                data = await asyncio.to_thread(file.read)
            await self.pods.write(job.owner, job.owner, job.path, data, "application/octet-stream")
