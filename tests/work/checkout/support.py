"""Short ways to make trees, and to take one through a worker's hands with no box."""

import io
import shutil
import subprocess
import tempfile
from pathlib import Path

from agentbox.cli.work import applying
from agentbox.work.checkout import archive, workspace
from tests.work.support import git, packed


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(root, files):
    """Tracks the files, even those that git ignores."""
    write(root, files)
    git(root, "init", "--quiet")
    git(root, "add", "--force", "--", *files)
    git(root, "commit", "--quiet", "--message", "Files")
    return root


def entries(snapshot):
    return archive.entries(io.BytesIO(snapshot))


def worked_on(repo, work):
    """The result of a shell command, or of a function, in a check-out of the repository."""
    snapshot = packed(repo)
    folder = Path(tempfile.mkdtemp(dir=repo.parent))
    workspace.check_out(folder, entries(snapshot), b"")
    if isinstance(work, str):
        subprocess.run(["sh", "-ec", work], cwd=folder, check=True, capture_output=True)
    else:
        work(folder)
    patch = workspace.diff(folder, entries(snapshot), b"", 0)
    shutil.rmtree(folder)
    return applying.Result([snapshot], [patch], "The work")
