"""Sending an answer that has files: by kind 15 to an app, and as `attachments` in an envelope."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass

from agentbox.api.files import File
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import OpenDocument, Pods
from agentbox.errors import PASSING, AgentboxError
from agentbox.identity.rights import Terms
from agentbox.jobs.job import Job
from agentbox.mesh.blossom.store import SharedFiles
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.mesh.protocol import attachments
from agentbox.mesh.protocol.message import ReplyTo
from agentbox.nostr.event import Tags
from agentbox.nostr.file_cipher import FileCipher
from agentbox.pod.media import BYTES
from agentbox.storage.blobs import Blob, chunks_of
from agentbox.storage.database import Transaction

_SHOWN_BY_APPS = ("image/", "audio/", "video/")


class SendWithFiles(Job, frozen=True, kw_only=True):
    kind = "send-with-files"
    author: str
    recipient: str
    reply_to: ReplyTo | None = None
    id: str = ""
    """Names a sending that answers no mail."""
    sources: Terms
    """The grants with which the files' links end."""
    text: str
    files: tuple[File, ...]
    notice: bool = False

    @property
    def about(self) -> str:
        return self.reply_to.id if self.reply_to else self.id

    @property
    def in_envelope(self) -> bool:
        return bool(self.reply_to and self.reply_to.in_envelope)

    @property
    def subject(self) -> str:
        return f"{self.author} {self.recipient} {self.about}"

    @property
    def lane(self) -> str:
        return f"files {self.author} {self.recipient}"


@dataclass
class _Copies:
    """What is served of one file."""

    file: File
    plain: Blob | None = None
    encrypted: tuple[Blob, Tags] | None = None


@dataclass
class FileSender(Part):
    core: Core
    pods: Pods
    files: SharedFiles
    mailer: Mailer

    @SendWithFiles.handler
    async def _send(self, job: SendWithFiles) -> None:
        if self.core.jobs.has_acted(job) or not self.core.grants.stand(job.sources):
            return
        text, copies = job.text, []
        async with AsyncExitStack() as held:
            for file in job.files:
                try:
                    copies.append(await self._copy(job, file, held))
                except PASSING:
                    raise
                except AgentboxError as error:
                    text += f"\n\n(I could not send {file.name}: {error})"
            # Not left to the job's last write: a blob lasts only if it is kept while it is held.
            await self.core.db.write(lambda tx: self._post(tx, job, text, copies))

    async def _copy(self, job: SendWithFiles, file: File, held: AsyncExitStack) -> _Copies:
        """Amethyst takes any kind 15 but a picture for a video, so a document gets a link too."""
        copies, receive = _Copies(file), self.core.blobs.receive
        if job.in_envelope or not file.media_type.startswith(_SHOWN_BY_APPS):
            found = await self._open(job, file, held)
            copies.plain = await held.enter_async_context(
                receive(chunks_of(found.file, found.size))
            )
        if not job.in_envelope:
            found = await self._open(job, file, held)
            cipher, digest = FileCipher.generate(), hashlib.sha256()

            async def hashed() -> AsyncIterator[bytes]:
                async for chunk in chunks_of(found.file, found.size):
                    await asyncio.to_thread(digest.update, chunk)
                    yield chunk

            blob = await held.enter_async_context(receive(cipher.encrypt(hashed())))
            tags = attachments.file_message_tags(
                file, cipher, blob.size, blob.sha256, digest.hexdigest()
            )
            copies.encrypted = blob, tags
        return copies

    async def _open(self, job: SendWithFiles, file: File, held: AsyncExitStack) -> OpenDocument:
        found = await self.pods.open(job.author, self.core.operator, file.path)
        held.enter_context(found.file)
        return found

    def _post(self, tx: Transaction, job: SendWithFiles, text: str, copies: list[_Copies]) -> None:
        def share(blob: Blob, media_type: str) -> str:
            shared = self.files.add(tx, job.recipient, job.sources, blob, media_type, job.about)
            return shared.link(self.core.addresses.public)

        self.core.jobs.mark_acted(tx, job)
        links = [
            attachments.for_envelope(
                c.file.name, c.file.media_type, share(c.plain, c.file.media_type)
            )
            for c in copies
            if c.plain
        ]
        if links and not job.in_envelope:
            listed = "\n".join(f"{link['alt']}: {link['url']}" for link in links)
            text = f"{text}\n\n{listed}".lstrip()
        parties = (job.author, job.recipient)
        self.mailer.send(
            tx, *parties, text, reply_to=job.reply_to, notice=job.notice, attachments=links
        )
        for blob, tags in (copy.encrypted for copy in copies if copy.encrypted):
            self.mailer.send_file(tx, *parties, share(blob, BYTES), tags, job.reply_to)
