"""Getting the file that a message points to, as a stream of its plain bytes."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass

import aiohttp

from agentbox.api.files import MAX_FILE_BYTES, PendingFile
from agentbox.core.core import Core
from agentbox.core.outbound import DIAL_SECONDS, http_url
from agentbox.errors import Forbidden, Invalid, NotFound, TooLarge, Unavailable
from agentbox.identity.rights import Right
from agentbox.mesh.blossom.links import blossom_link
from agentbox.mesh.blossom.store import SharedFile, SharedFiles
from agentbox.mesh.peers import Peers
from agentbox.nostr.file_cipher import ALGORITHM, TAG_BYTES, FileCipher
from agentbox.storage.blobs import chunks_of

DOWNLOAD_SECONDS = 1800
SILENCE_SECONDS = 60


@dataclass
class Downloads:
    core: Core
    files: SharedFiles
    peers: Peers

    async def download(self, sender: str, file: PendingFile) -> AsyncGenerator[bytes, None]:
        """The bytes are proven only once it has ended without an error."""
        source = file.source
        async with aclosing(self._stored_bytes(sender, source["url"])) as stored:
            if source.get("algorithm") or source.get("key"):
                plain = _cipher(source).decrypt(stored)
            else:
                plain = _matching(source.get("sha256", ""), stored)
            async for chunk in plain:
                yield chunk

    def _stored_bytes(self, sender: str, link: str) -> AsyncGenerator[bytes, None]:
        """The box never dials itself, since its own address may well be a private one."""
        if (own := blossom_link(self.core.addresses.bases, link)) is None:
            return self._fetch(link, self._trusted(sender, link))
        if own["secret"]:
            return self._read(self.files.by_link(own["secret"], own["sha256"]))
        return self._read(self.files.by_digest(sender, own["sha256"]))

    def _trusted(self, sender: str, link: str) -> list[str]:
        """A peer chooses its own URLs, so they are good for Blossom links and nothing else."""
        if self.core.grants.allows(sender, Right.COMMAND):
            return list(self.core.settings.blossom.trusted_servers)
        bases = peer.urls if (peer := self.peers.of(sender)) else []
        return [base for base in bases if blossom_link([base], link)]

    async def _read(self, file: SharedFile | None) -> AsyncGenerator[bytes, None]:
        if file is None:
            raise NotFound("this box no longer has it")
        with self.core.blobs.open(file.sha256, "The file") as opened:
            async for chunk in chunks_of(opened, file.size):
                yield chunk

    async def _fetch(self, link: str, trusted: list[str]) -> AsyncGenerator[bytes, None]:
        """An error names only the server, since the rest of a link may be its secret."""
        server = http_url(link).origin()
        limits = aiohttp.ClientTimeout(
            total=DOWNLOAD_SECONDS, sock_connect=DIAL_SECONDS, sock_read=SILENCE_SECONDS
        )
        headers = {"Accept-Encoding": "identity"}
        try:
            async with self.core.outbound.stream(
                "GET", link, headers=headers, trusted=trusted, limits=limits
            ) as response:
                if response.status != 200:
                    raise Unavailable(f"{server} answered HTTP {response.status}")
                if (response.content_length or 0) > MAX_FILE_BYTES + TAG_BYTES:
                    raise TooLarge(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
                try:
                    async for chunk in response.content.iter_any():
                        yield chunk
                except aiohttp.ClientPayloadError:
                    raise Unavailable(f"the download from {server} broke off") from None
        except TimeoutError:
            raise Unavailable(f"{server} is too slow") from None
        except Forbidden:
            raise Forbidden(
                f"its link, at {server}, leads to a private network. Upload it to this box "
                "instead, or have the operator list that server in blossom.trusted_servers"
            ) from None


def _cipher(source: dict[str, str]) -> FileCipher:
    if (algorithm := source["algorithm"]).lower() != ALGORITHM:
        raise Invalid(f"it is encrypted with {algorithm!r:.40}, and the box reads {ALGORITHM}")
    return FileCipher(source["key"], source["nonce"])


async def _matching(sha256: str, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    digest = hashlib.sha256()
    async for chunk in chunks:
        await asyncio.to_thread(digest.update, chunk)
        yield chunk
    if sha256 and sha256.lower() != digest.hexdigest():
        raise Invalid("the server gave other bytes than the message describes")
