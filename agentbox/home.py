"""The one folder that holds a box: where things are in it, and whether a box is running there."""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agentbox.errors import Conflict, Unavailable

HOME_VARIABLE = "AGENTBOX_HOME"
URL_VARIABLE = "AGENTBOX_URL"
TOKEN_VARIABLE = "AGENTBOX_TOKEN"
"""How an agent's program, which cannot read the home, finds the box."""
DRAFT = ".agentbox-draft-"
_LOCAL_URL = re.compile(r"http://[][\w.:%-]+:\d+")


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def default(cls) -> Self:
        if named := os.environ.get(HOME_VARIABLE, "").strip():
            return cls(Path(named).expanduser().resolve())
        import platformdirs

        return cls(platformdirs.user_data_path("agentbox").resolve())

    @property
    def config(self) -> Path:
        return self.path / "agentbox.toml"

    @property
    def database(self) -> Path:
        return self.path / "agentbox.db"

    @property
    def database_log(self) -> Path:
        return self.path / "agentbox.db-wal"

    @property
    def stamp(self) -> Path:
        return self.path / "agentbox.stamp"

    @property
    def keys(self) -> Path:
        return self.path / "keys"

    @property
    def secrets(self) -> Path:
        return self.path / "secrets"

    @property
    def blobs(self) -> Path:
        return self.path / "blobs"

    @property
    def unclaimed(self) -> Path:
        """Blobs that the database did not know of at a start."""
        return self.path / "unclaimed"

    @property
    def workspaces(self) -> Path:
        return self.path / "workspaces"

    @property
    def hold(self) -> Path:
        """Exists from a restore until the operator resumes."""
        return self.path / "on-hold"

    @property
    def _lock(self) -> Path:
        return self.path / "agentbox.lock"

    @property
    def _address(self) -> Path:
        return self.path / "agentbox.url"

    def is_new(self) -> bool:
        return set(self.path.iterdir()) <= {self.config, self._lock}

    def make(self) -> None:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            # A folder that holds other things, such as /tmp, is not ours to close.
            # What we put in it is owner-only either way.
            if self.is_new():
                self.path.chmod(self.path.stat().st_mode & 0o700)
            self._lock.touch(0o600)
        except OSError as error:
            raise Unavailable(
                f"Cannot write to the home {self.path}: {error.strerror}. "
                f"Fix its permissions, or set {HOME_VARIABLE} to a folder that you own."
            ) from None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Make the home and keep other boxes out. The system frees the lock if we are killed."""
        self.make()
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self._lock.resolve(), wait=False))
            except BlockingIOError:
                raise self._in_use() from None
            if self.is_serving():  # Its lock file has been removed.
                raise self._in_use()
            self.sweep()
            yield

    def _in_use(self) -> Conflict:
        where = self.running_url() or "it is still starting"
        return Conflict(
            f"A box is already running in {self.path} ({where}). "
            f"Stop it first, or set {HOME_VARIABLE} to another folder for a second box."
        )

    def sweep(self) -> None:
        """Remove the scratch folders of commands that were killed."""
        for folder in (self.path, self.keys, self.secrets):
            sweep_scratch(folder)
        sweep_scratch(self.path, ".backup-", holding={"blobs", "agentbox"})
        if not self.database.exists():
            sweep_scratch(self.path, ".restore-")

    @contextmanager
    def announced(self, url: str) -> Iterator[None]:
        """Tell commands where the box listens, for as long as it does."""
        write_private(self._address, url)
        # A lock on a file is lost with the file. Nobody removes keys/ to tidy up.
        with locked(self._address), locked(self.keys.resolve()):
            yield

    def is_serving(self) -> bool:
        return _is_locked(self._address) or _is_locked(self.keys)

    def running_url(self) -> str | None:
        """A stopped box's address is stale, and whatever has that port now must get no requests."""
        if not self.is_serving():
            return None
        with suppress(FileNotFoundError, UnicodeError):
            if _LOCAL_URL.fullmatch(url := self._address.read_text(encoding="utf-8")):
                return url
        raise Unavailable(
            f"A box is running in {self.path}, but its address in {self._address.name} is "
            "missing or altered. Stop the box and start it again, which writes that file anew."
        )


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Against other processes and threads. The system frees the lock if we are killed."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def _is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


@contextmanager
def scratch_folder(parent: Path, prefix: str = DRAFT) -> Iterator[Path]:
    """An owner-only folder for the length of the block. Its lock keeps sweeps away."""
    with ExitStack() as stack:
        while True:
            folder = Path(tempfile.mkdtemp(dir=parent, prefix=prefix))
            with suppress(FileNotFoundError):
                stack.enter_context(locked(folder))
            if folder.exists():  # A sweep may have come before the lock.
                break
        stack.callback(shutil.rmtree, folder)
        yield folder


def sweep_scratch(parent: Path, prefix: str = DRAFT, holding: set[str] | None = None) -> None:
    """A folder that is named by a date, or has files with other stems, is the operator's own."""
    for folder in parent.glob(prefix + "[a-z0-9_]" * 8):
        with suppress(OSError), locked(folder, wait=False):
            stems = {path.stem for path in folder.iterdir()}
            if stems <= (holding or stems) and not folder.name.removeprefix(prefix).isdigit():
                shutil.rmtree(folder)


def write_private(path: Path, text: str) -> None:
    """Put a whole, synced, owner-only file in place, or leave the old one."""
    with scratch_folder(path.parent) as scratch:
        draft = scratch / path.name
        draft.touch(0o600)
        draft.write_text(text, encoding="utf-8")
        sync(draft)
        draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
