"""A pod as a folder of plain files on this machine, beside a manifest of what files cannot say."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote, unquote, urlencode

import msgspec
from msgspec import Struct

from agentbox.api import pod as api
from agentbox.api.system import GetStatus
from agentbox.client import solid_account
from agentbox.client.blocking import Client
from agentbox.errors import AgentboxError, Conflict, Damaged, Invalid, NotFound, Unavailable
from agentbox.identity.did import parse_key
from agentbox.pod import media, paths

MANIFEST = ".agentbox-pod.json"

_CONTAINER_FILE = ".container.ttl"
_SENDERS = 8
_SMALL_BYTES = 32 * 1024
_CHUNK_BYTES = 1 << 20


class Entry(Struct, omit_defaults=True):
    path: str
    content_type: str
    file: str | None = None
    """Relative to the folder. A container has one only for statements of its own."""
    bases: tuple[str, ...] = ()


class Manifest(Struct):
    owner: str
    resources: list[Entry]


class Transfer(Struct, omit_defaults=True):
    resources: int
    bytes: int
    skipped: list[str] = []
    """Each names what was left out, and why."""


OnMoved = Callable[[int], object]
"""Is told of each further number of bytes that has been copied."""


def unwatched(_: int) -> None:
    pass


def counted(sizes: Iterable[int], on_moved: OnMoved) -> int:
    total = 0
    for size in sizes:
        on_moved(size)
        total += size
    return total


def export_pod(
    box: Client, folder: Path, owner: str | None = None, on_moved: OnMoved = unwatched
) -> Transfer:
    """Write a whole pod into a new or empty folder. `owner` is a key, by default the operator's.

    Raises `Damaged`, naming what the box could not give, once all the rest has been written.
    """
    pod = parse_key(owner or box(GetStatus()).operator)
    if folder.exists() and any(folder.iterdir()):
        raise Conflict(f"{folder} is not empty. Export into a new or empty folder.")
    folders = {"": folder}
    entries = []
    faults = []
    size = 0
    with box.request("GET", f"{api.EXPORT}?owner={pod}") as stream:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / MANIFEST).touch()  # Empty, it marks the export as unfinished.
        for resource in _resources(stream):
            if resource.fault:
                faults.append(resource.fault)
                continue
            file: Path | None = place(resource.path, folders)
            if paths.is_container(resource.path):
                file = _unused(folders[resource.path], _CONTAINER_FILE) if resource.size else None
            if file:
                _save(resource, stream, file, on_moved)
            name = file.relative_to(folder).as_posix() if file else None
            entries.append(Entry(resource.path, resource.content_type, name, resource.bases))
            size += resource.size
    manifest = msgspec.json.encode(Manifest(pod, entries))
    (folder / MANIFEST).write_bytes(msgspec.json.format(manifest))
    if faults:
        raise Damaged("\n".join([f"All was exported to {folder}, except for this:", *faults]))
    return Transfer(len(entries), size)


def import_pod(
    box: Client, folder: Path, owner: str | None = None, on_moved: OnMoved = unwatched
) -> Transfer:
    """Read an export, a Solid account, or any folder into a pod. Equal paths are overwritten."""
    pod = parse_key(owner or box(GetStatus()).operator)
    if (folder / MANIFEST).exists() or not solid_account.is_in(folder):
        return _send_all(box, folder, pod, list_folder(folder, pod), on_moved)
    with TemporaryDirectory() as staging:
        account = solid_account.Account(box, pod, folder, Path(staging))
        entries = [Entry(*resource) for resource in account.resources()]
        return _send_all(box, folder, pod, Manifest(pod, entries), on_moved, account.skipped)


def _send_all(
    box: Client,
    folder: Path,
    pod: str,
    manifest: Manifest,
    on_moved: OnMoved,
    skipped: Iterable[str] = (),
) -> Transfer:
    send = partial(_send, box, folder, manifest.owner, pod, on_moved)
    acls, rest = acls_first(manifest.resources)
    size = sum(map(send, acls))
    small = [entry for entry in rest if _is_small(folder, entry)]
    large = [entry for entry in rest if not _is_small(folder, entry)]
    step = api.FILES_PER_IMPORT
    batches = [small[at : at + step] for at in range(0, len(small), step)]
    with ThreadPoolExecutor(_SENDERS) as senders:
        size += counted(senders.map(partial(_send_batch, box, folder, pod), batches), on_moved)
        size += sum(senders.map(send, large))
    return Transfer(len(manifest.resources), size, list(skipped))


def acls_first(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The ACLs, deepest first, and the rest. In that order nothing is ever under wider rules."""
    acls = [entry for entry in entries if paths.is_acl(entry.path)]
    acls.sort(key=lambda entry: len(entry.path), reverse=True)
    return acls, [entry for entry in entries if not paths.is_acl(entry.path)]


def _resources(stream: HTTPResponse) -> Iterator[api.Exported]:
    try:
        while (line := stream.readline(_CHUNK_BYTES)) != api.END_OF_EXPORT:
            yield msgspec.json.decode(line, type=api.Exported)
    except (HTTPException, OSError, msgspec.DecodeError):
        raise Unavailable("The export broke off. Export again, into an empty folder.") from None


def place(path: str, folders: dict[str, Path]) -> Path:
    """Where a resource goes. A container's folder is made and noted."""
    path = paths.canonical(path)
    parent = paths.parent(path)
    name = path.removeprefix(parent).removesuffix("/")
    if not paths.is_container(path):
        return _unused(folders[parent], name)
    folders[path] = _unused(folders[parent], name) if name else folders[parent]
    folders[path].mkdir(exist_ok=True)
    return folders[path]


def _unused(folder: Path, escaped: str) -> Path:
    """The name as people read it, unless the file system cannot hold it or has it already."""
    name = unquote(escaped)
    fits = name.isprintable() and "/" not in name and len(name.encode()) <= 255
    if fits and not (folder / name).exists():
        return folder / name
    return folder / f"{hashlib.sha256(escaped.encode()).hexdigest()[:16]}-{escaped[-100:]}"


def _save(resource: api.Exported, stream: HTTPResponse, file: Path, on_moved: OnMoved) -> None:
    digest = hashlib.sha256()
    left = resource.size
    try:
        with file.open("wb") as target, suppress(HTTPException, ConnectionError):
            while left and (chunk := stream.read(min(left, _CHUNK_BYTES))):
                digest.update(chunk)
                left -= target.write(chunk)
                on_moved(len(chunk))
        if digest.hexdigest() != resource.sha256:
            raise Unavailable(
                f"{resource.path} did not arrive whole. Export again, into an empty folder."
            )
    except BaseException:
        file.unlink(missing_ok=True)
        raise
    os.utime(file, (resource.modified, resource.modified))


def _is_small(folder: Path, entry: Entry) -> bool:
    """Whether it can go in a batch. The profile cannot, since `_send` rewrites its owner."""
    size = (folder / entry.file).stat().st_size if entry.file else 0
    return size <= _SMALL_BYTES and entry.path != paths.PROFILE


def _send_batch(box: Client, folder: Path, pod: str, entries: list[Entry]) -> int:
    files = []
    for entry in entries:
        body = (folder / entry.file).read_bytes() if entry.file else b""
        files.append(api.SmallFile(entry.path, entry.content_type, body, entry.bases))
    return box(api.ImportFiles(pod, files))


def _send(
    box: Client, folder: Path, former_owner: str, pod: str, on_moved: OnMoved, entry: Entry
) -> int:
    query = urlencode({"owner": pod, "path": entry.path, "bases": " ".join(entry.bases)})
    names_owner = paths.is_acl(entry.path) or entry.path == paths.PROFILE
    with (folder / entry.file if entry.file else Path(os.devnull)).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        body = file.read() if size <= _CHUNK_BYTES else file
        if names_owner and isinstance(body, bytes):
            body = body.replace(former_owner.encode(), pod.encode())
        try:
            media.essence(entry.content_type)
            headers = {"Content-Type": entry.content_type}
            with box.request("PUT", f"{api.IMPORT}?{query}", body, headers, on_moved) as answer:
                answer.read()
        except AgentboxError as error:
            raise api.import_failed(entry.path, error) from None
    return size


def list_folder(folder: Path, pod: str) -> Manifest:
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
    files = set(_files(folder)) - {MANIFEST}
    for entry in manifest.resources:
        if entry.file and entry.file not in files:
            raise NotFound(f"{entry.file!r} is missing. Bring it back, or take it off {MANIFEST}.")
    for file in sorted(files - {entry.file for entry in manifest.resources}):
        fallback = media.TURTLE if paths.is_auxiliary(file) else media.BYTES
        path = "/" + quote(os.fsencode(file))
        manifest.resources.append(Entry(path, media.guess(file) or fallback, file))
    return manifest


def _files(folder: Path) -> Iterator[str]:
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        for found in list(os.scandir(folder / prefix)):
            if found.is_dir(follow_symlinks=False):
                prefixes.append(f"{prefix}{found.name}/")
            elif found.is_file(follow_symlinks=False):
                yield prefix + found.name
            else:  # Following a link could put a file from anywhere into the pod.
                raise Invalid(
                    f"{found.path} is a link or a device. Put a copy there, or remove it."
                )
