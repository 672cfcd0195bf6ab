"""A pod as a folder of plain files, beside a manifest of what files cannot say."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Iterator
from hashlib import sha256
from io import BufferedReader
from pathlib import Path
from urllib.parse import quote, unquote

import apsw
import msgspec
from msgspec import Struct

from agentbox.api.pod import Transfer
from agentbox.errors import AgentboxError, Conflict, Invalid, NotFound
from agentbox.identity.did import did
from agentbox.pod import acl, media, paths
from agentbox.pod.conditions import Conditions
from agentbox.pod.paths import Location
from agentbox.pod.store import Resource, Store
from agentbox.pod.upload import INLINE_BYTES, Upload
from agentbox.pod.wac import Caller
from agentbox.pod.writer import Writer
from agentbox.storage.blobs import chunks_of

MANIFEST = ".agentbox-pod.json"

_CONTAINER_FILE = ".container.ttl"
_WRITERS = 32


class Entry(Struct, omit_defaults=True):
    path: str
    content_type: str
    file: str | None = None
    """Relative to the folder. A container has one only for statements of its own."""
    bases: tuple[str, ...] = ()


class Manifest(Struct):
    owner: str
    resources: list[Entry]


def export(store: Store, reader: apsw.Connection, pod: str, folder: Path) -> Transfer:
    """Runs on a thread, against one snapshot. The manifest comes last, as the mark of success."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise Conflict(f"{folder} is not empty. Export into a new or empty folder.")
    (folder / MANIFEST).touch()
    folders, entries, size = {"/": folder}, [], 0
    for path, resource in store.everything(reader, pod):
        parent, file = paths.parent(path), None
        if not paths.is_container(path):
            file = _unused(folders[parent], path[len(parent) :])
        else:
            if parent:
                folders[path] = _unused(folders[parent], path[len(parent) : -1])
                folders[path].mkdir()
            file = _unused(folders[path], _CONTAINER_FILE) if resource.size else None
        if file:
            _save(store, resource, file)
        name = file.relative_to(folder).as_posix() if file else None
        entries.append(Entry(path, resource.content_type, name, tuple(resource.bases.split())))
        size += resource.size
    manifest = msgspec.json.encode(Manifest(pod, entries))
    (folder / MANIFEST).write_bytes(msgspec.json.format(manifest))
    return Transfer(len(entries), size)


async def restore(writer: Writer, operator: str, root: Location, folder: Path) -> Transfer:
    manifest = await asyncio.to_thread(_survey, folder, root.pod)
    caller, size = Caller(did(operator), unrestricted=True), 0

    async def put(entry: Entry) -> None:
        nonlocal size
        where = root.at(paths.canonical(entry.path))
        with (folder / entry.file if entry.file else Path(os.devnull)).open("rb") as file:
            length = os.fstat(file.fileno()).st_size
            names_owner = paths.is_acl(where.path) or where.path == paths.PROFILE
            rekeyed = (manifest.owner, root.pod) if names_owner else None
            chunks = _chunks(file, length, rekeyed)
            upload = Upload(entry.content_type, chunks, length, former_bases=entry.bases)
            await writer.put(caller, where, upload, Conditions())
        size += length

    async def drain(entries: Iterator[Entry]) -> None:
        for entry in entries:
            try:
                await put(entry)
            except AgentboxError as error:
                cure = "What came before it is in the pod; importing again is safe."
                raise type(error)(f"Cannot import {entry.path}: {error} {cure}") from None

    # ACLs go first, the deepest ahead, so nothing is ever under wider rules than it had.
    acls = sorted((e for e in manifest.resources if paths.is_acl(e.path)), key=_depth)
    await drain(reversed(acls))
    rest = (entry for entry in manifest.resources if not paths.is_acl(entry.path))
    outcomes = await asyncio.gather(*(drain(rest) for _ in range(_WRITERS)), return_exceptions=True)
    if failure := next(filter(None, outcomes), None):
        raise failure
    return Transfer(len(manifest.resources), size)


def _depth(entry: Entry) -> int:
    return len(entry.path)


async def _chunks(
    file: BufferedReader, length: int, rekeyed: tuple[str, str] | None
) -> AsyncIterator[bytes]:
    """In another key's pod, the ACLs and the profile must name that key as the owner."""
    if length <= max(INLINE_BYTES, acl.MAX_BYTES):
        body = file.read()
        yield body.replace(rekeyed[0].encode(), rekeyed[1].encode()) if rekeyed else body
    else:
        async for chunk in chunks_of(file, length):
            yield chunk


def _survey(folder: Path, pod: str) -> Manifest:
    """What the manifest lists and is still there, and whatever else the folder holds."""
    if not folder.is_dir():
        raise NotFound(f"There is no folder {folder}. Check the path.")
    manifest = Manifest(pod, [])
    if (folder / MANIFEST).exists():
        try:
            manifest = msgspec.json.decode(
                (folder / MANIFEST).read_text("utf-8-sig"), type=Manifest
            )
        except ValueError as error:
            raise Invalid(
                f"{folder / MANIFEST} is damaged or unfinished ({error}). Export the pod again."
            ) from None
    files = set(_files(folder, "")) - {MANIFEST}
    for entry in manifest.resources:
        if entry.file and entry.file not in files:
            raise NotFound(f"{entry.file!r} is missing. Bring it back, or take it off {MANIFEST}.")
    for file in sorted(files - {entry.file for entry in manifest.resources}):
        fallback = media.TURTLE if paths.is_auxiliary(file) else media.BYTES
        path = "/" + quote(os.fsencode(file))
        manifest.resources.append(Entry(path, media.guess(file) or fallback, file))
    return manifest


def _files(folder: Path, prefix: str) -> Iterator[str]:
    for found in os.scandir(folder):
        if found.is_dir(follow_symlinks=False):
            yield from _files(Path(found.path), f"{prefix}{found.name}/")
        elif found.is_file(follow_symlinks=False):
            yield prefix + found.name
        else:  # Following a link could put a file from anywhere into the pod.
            raise Invalid(f"{found.path} is a link or a device. Put a copy there, or remove it.")


def _unused(folder: Path, escaped: str) -> Path:
    """The name as people read it, unless the file system cannot hold it or has it already."""
    name = unquote(escaped)
    fits = name.isprintable() and "/" not in name and len(name.encode()) <= 255
    if fits and not (folder / name).exists():
        return folder / name
    return folder / f"{sha256(escaped.encode()).hexdigest()[:16]}-{escaped[-100:]}"


def _save(store: Store, resource: Resource, file: Path) -> None:
    if resource.blob is None:
        file.write_bytes(resource.body)
    else:
        with store.blobs.open(resource.blob) as source, file.open("wb") as target:
            shutil.copyfileobj(source, target)
    os.utime(file, (resource.modified, resource.modified))
