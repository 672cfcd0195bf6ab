"""A peer's pod to and from a folder of plain files, as far as the peer has opened it."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import msgspec

from agentbox.api import pod as api
from agentbox.client import pod_folder
from agentbox.client.blocking import Client
from agentbox.client.pod_folder import (
    MANIFEST,
    Entry,
    Manifest,
    OnMoved,
    Transfer,
    counted,
    unwatched,
)
from agentbox.errors import AgentboxError, Conflict, Forbidden, NotFound, Unavailable
from agentbox.identity.mandate import scope
from agentbox.pod import media, paths

_SENDERS = 4


def export_from_peer(
    box: Client, peer: Client, folder: Path, owner: str, on_moved: OnMoved = unwatched
) -> Transfer:
    """`box` lists, and `peer` is a client of the peer's own box. What it refuses is named."""
    if folder.exists() and any(folder.iterdir()):
        raise Conflict(f"{folder} is not empty. Export into a new or empty folder.")
    waiting = box(api.ListContainer("/", owner))[::-1]
    folder.mkdir(0o700, parents=True, exist_ok=True)
    (folder / MANIFEST).touch()  # Empty, it marks the export as unfinished.
    folders = {"": folder, "/": folder}
    entries: dict[str, Entry] = {}
    done = Transfer(0, 0)
    while waiting:
        member = waiting.pop()
        if member.path in entries:  # One mandate may lie inside another.
            continue
        try:
            if paths.is_container(member.path):
                waiting += box(api.ListContainer(member.path, owner))[::-1]
                _make_folders(member.path, folders)
                entries[member.path] = Entry(member.path, media.TURTLE)
            else:
                entries[member.path] = entry = _download(peer, owner, member.path, folders)
                size = (folder / str(entry.file)).stat().st_size
                done.bytes += size
                on_moved(size)
        except (Forbidden, NotFound) as refusal:
            done.skipped.append(f"{member.path}: {refusal}")
    manifest = msgspec.json.encode(Manifest(owner, list(entries.values())))
    (folder / MANIFEST).write_bytes(msgspec.json.format(manifest))
    done.resources = len(entries)
    return done


def import_to_peer(
    peer: Client, folder: Path, owner: str, on_moved: OnMoved = unwatched
) -> Transfer:
    """Each file is an ordinary write, so the peer decides on it. Equal paths are overwritten."""
    entries = pod_folder.list_folder(folder, owner).resources
    # A container is made by what is written in it, and may lie above all that is open.
    parents = {above for entry in entries for above in paths.ancestors(entry.path)}
    needed = [entry for entry in entries if entry.file or entry.path not in parents]
    upload = partial(_upload, peer, folder, owner)
    acls, rest = pod_folder.acls_first(needed)
    size = sum(map(upload, acls))
    with ThreadPoolExecutor(_SENDERS) as senders:
        size += counted(senders.map(upload, rest), on_moved)
    return Transfer(len(entries), size)


def _make_folders(container: str, folders: dict[str, Path]) -> None:
    for path in reversed([container, *paths.ancestors(container)]):
        if path not in folders:
            pod_folder.place(path, folders)


def _download(peer: Client, owner: str, path: str, folders: dict[str, Path]) -> Entry:
    with peer.request("GET", scope(owner, path)) as answer:
        _make_folders(paths.parent(path), folders)
        file = pod_folder.place(path, folders)
        with file.open("wb") as target:
            shutil.copyfileobj(answer, target)
        if answer.length:
            raise Unavailable(f"{path} did not arrive whole. Export again, into an empty folder.")
        content_type = answer.headers.get("Content-Type", media.BYTES)
    return Entry(path, content_type, file.relative_to(folders["/"]).as_posix())


def _upload(peer: Client, folder: Path, owner: str, entry: Entry) -> int:
    with (folder / entry.file if entry.file else Path(os.devnull)).open("rb") as file:
        try:
            media.essence(entry.content_type)
            target = scope(owner, paths.canonical(entry.path))
            with peer.request("PUT", target, file, {"Content-Type": entry.content_type}) as answer:
                answer.read()
        except AgentboxError as error:
            raise api.import_failed(entry.path, error) from None
        return os.fstat(file.fileno()).st_size
