"""Putting a file on the box's Blossom server, for a message to a peer."""

import hashlib
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from agentbox.client.blocking import Client
from agentbox.errors import Invalid
from agentbox.mesh.protocol.attachments import for_envelope
from agentbox.nostr import blossom
from agentbox.nostr.keys import Signer
from agentbox.pod import media


def attachment(box: Client, path: Path) -> dict[str, str]:
    """Upload a file, and give its entry for a chat envelope's `attachments`."""
    if not isinstance(key := box.credential, Signer):
        raise Invalid("An upload is signed with a key, so a token will not do.")
    media_type = media.guess(path.name) or media.BYTES
    with path.open("rb") as file, Client(box.url) as unsigned:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        token = blossom.authorization(key, "upload", sha256, urlsplit(box.url).hostname or "")
        headers = {"Authorization": token, "Content-Type": media_type, "X-SHA-256": sha256}
        with unsigned.request("PUT", "/upload", file, headers) as answer:
            url = msgspec.json.decode(answer.read())["url"]
    return for_envelope(path.name, media_type, url)
