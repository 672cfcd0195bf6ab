"""Moving artifacts between the user's machine and the box."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from agentbox.api.work import ARTIFACTS
from agentbox.api.work_records import MAX_ARTIFACT_BYTES, Artifact
from agentbox.api.work_snapshots import BATCH_BYTES, BATCH_PIECES, PIECES, StoreSnapshot
from agentbox.cli.shared.progress import progress
from agentbox.client import Client
from agentbox.errors import Invalid, TooLarge, Unavailable, Unprocessable

_Places = dict[str, tuple[int, int]]
"""Where each piece starts in a file, and its size."""


def upload(box: Client, data: bytes, name: str, role: str = "file") -> Artifact:
    try:
        with (
            progress(f"Uploading {name}", len(data)) as meter,
            box.request("POST", ARTIFACTS, BytesIO(data), on_sent=meter.add) as response,
        ):
            stored = msgspec.json.decode(response.read(), type=Artifact)
    except Unprocessable as refusal:
        raise Unprocessable(f"{name}: {refusal}") from None
    return replace(stored, name=name, role=role)


def upload_file(box: Client, path: Path, role: str = "file") -> Artifact:
    if path.stat().st_size > MAX_ARTIFACT_BYTES:
        raise TooLarge(f"{path} is over {MAX_ARTIFACT_BYTES >> 20} MiB, the limit for an artifact.")
    return upload(box, path.read_bytes(), path.name, role)


def upload_pieces(box: Client, pieces: Iterable[bytes]) -> Artifact:
    """A snapshot, of which only the pieces that the box lacks are sent."""
    whole = hashlib.sha256()
    digests = []
    places: _Places = {}
    with tempfile.TemporaryFile() as kept, progress("Taking a snapshot") as meter:
        for piece in pieces:
            meter.add(len(piece))
            whole.update(piece)
            digests.append(hashlib.sha256(piece).hexdigest())
            places[digests[-1]] = kept.tell(), kept.write(piece)
        order = StoreSnapshot(whole.hexdigest(), digests)
        # The second answer names the pieces that the box had, and has found damaged.
        for _ in range(3):
            stored = box(order)
            if stored.artifact:
                return stored.artifact
            meter.doing = "Sending the snapshot"
            meter.reach(0, sum(places[digest][1] for digest in stored.missing))
            for batch in _batches(kept, places, stored.missing):
                with box.request("POST", PIECES, msgspec.msgpack.encode(batch)) as response:
                    response.read()
                meter.add(sum(map(len, batch)))
    raise Unavailable("The box does not keep what it is sent. Run `agentbox doctor` there.")


def _batches(kept: IO[bytes], places: _Places, digests: list[str]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    for start, size in map(places.__getitem__, digests):
        if len(batch) == BATCH_PIECES or sum(map(len, batch)) >= BATCH_BYTES:
            yield batch
            batch = []
        kept.seek(start)
        batch.append(kept.read(size))
    yield batch


def download(box: Client, digest: str) -> bytes:
    return b"".join(stream(box, digest))


def stream(box: Client, digest: str) -> Iterator[bytes]:
    """`digest` may be just the first digits. Damage shows only after the last bytes."""
    if not (digest := digest.strip().lower()).isalnum() or not digest.isascii():
        raise Invalid("An artifact is named by its SHA-256, as `agentbox task show` prints it.")
    whole = hashlib.sha256()
    with box.request("GET", f"{ARTIFACTS}/{digest}") as response:
        while chunk := response.read(1 << 20):
            whole.update(chunk)
            yield chunk
    if not whole.hexdigest().startswith(digest):
        raise Unavailable("The artifact was damaged on its way. Try again.")
