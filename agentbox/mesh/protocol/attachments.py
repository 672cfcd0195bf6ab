"""The files that a message points to: NIP-17's kind 15, NIP-92's `imeta`, and an envelope's list.

Nothing is refused here. Apps hide a relay's refusal, so a bad link is left for its download to
fail, which the sender is told of in the chat.
"""

import re
from typing import Any
from urllib.parse import unquote

from agentbox.api.files import File, PendingFile
from agentbox.nostr import file_cipher
from agentbox.nostr.event import Rumor, Tags
from agentbox.nostr.file_cipher import FileCipher
from agentbox.nostr.kinds import FILE_MESSAGE

_FILE_NAME = re.compile(r"[^/\n]{1,200}\.\w{1,8}")


def of_message(rumor: Rumor) -> tuple[str, tuple[PendingFile, ...]]:
    """What the sender wrote, and its files. A file's caption stands in for a bare link."""
    if rumor.kind == FILE_MESSAGE:
        return rumor.value("alt") or "", (_encrypted(rumor),)
    described = (_fields(tag) for tag in rumor.tags if tag[:1] == ["imeta"])
    # NIP-92: a tag counts only if its URL is in the text. A web page is for the agent to open.
    links = {
        link["url"]: link
        for link in described
        if link.get("url") and link["url"] in rumor.content
        if not link.get("m", "").startswith("text/html")
    }
    files = tuple(
        PendingFile(_name_in(url), link.get("m", ""), {"url": url, "sha256": link.get("x", "")})
        for url, link in links.items()
    )
    if links and links.keys() >= set(rumor.content.split()):
        return "\n".join(link["alt"] for link in links.values() if link.get("alt")), files
    return rumor.content, files


def of_envelope(body: str | dict[str, Any]) -> tuple[PendingFile, ...]:
    listed = (isinstance(body, dict) and body.get("attachments")) or []
    files = []
    for each in listed if isinstance(listed, list) else [listed]:
        fields = each if isinstance(each, dict) else {"url": each}
        url, media_type, alt = (str(fields.get(name) or "") for name in ("url", "mime", "alt"))
        name = alt if _FILE_NAME.fullmatch(alt) else _name_in(url)
        files.append(PendingFile(name, media_type, {"url": url}))
    return tuple(files)


def for_envelope(name: str, media_type: str, url: str) -> dict[str, str]:
    return {"url": url, "mime": media_type, "alt": name}


def file_message_tags(
    file: File, cipher: FileCipher, size: int, sha256: str, plain_sha256: str
) -> Tags:
    """`size` and `sha256` are those of the encrypted bytes."""
    return [
        ["file-type", file.media_type],
        ["encryption-algorithm", file_cipher.ALGORITHM],
        ["decryption-key", cipher.key],
        ["decryption-nonce", cipher.nonce],
        ["x", sha256],
        ["ox", plain_sha256],
        ["size", str(size)],
        ["name", file.name],
    ]


def _encrypted(rumor: Rumor) -> PendingFile:
    """The URL's name and ending are those of the encrypted bytes, and say nothing."""
    source = {
        "url": rumor.content.strip(),
        "algorithm": rumor.value("encryption-algorithm") or "",
        "key": rumor.value("decryption-key") or "",
        "nonce": rumor.value("decryption-nonce") or "",
    }
    return PendingFile(rumor.value("name") or "", rumor.value("file-type") or "", source)


def _fields(tag: list[str]) -> dict[str, str]:
    return {name: value for name, _, value in (entry.partition(" ") for entry in tag[1:])}


def _name_in(url: str) -> str:
    name = unquote(re.split("[?#]", url)[0].rpartition("/")[2])
    return re.sub(r"^[0-9a-f]{64}", "file", name) if _FILE_NAME.fullmatch(name) else ""
