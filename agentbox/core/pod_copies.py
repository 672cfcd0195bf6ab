"""The one job that copies a document to a pod, such as mail or a signed record of work."""

from dataclasses import dataclass

from agentbox.core.core import Part
from agentbox.core.slots.pods import JSON_LD, Pods
from agentbox.jobs.job import Job
from agentbox.storage.blobs import Blobs


class CopyToPod(Job, frozen=True):
    kind = "copy-to-pod"
    at_once = 100

    owner: str
    path: str
    text: str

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
    blobs: Blobs | None = None

    @CopyToPod.handler
    async def _copy(self, job: CopyToPod) -> None:
        await self.pods.write(job.owner, job.owner, job.path, job.text.encode(), JSON_LD)
