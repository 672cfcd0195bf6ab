"""Put a skill's folder in the workspace, and remove those of skills that are gone.

It runs in the sandbox, since the agent may have made any path there a link to somewhere else.
The arguments are the name of the skill on standard input (or nothing), and NAME=SHA256 for each
skill that the agent has.
"""

import io
import shutil
import sys
import zipfile
from pathlib import Path

FOLDER = ".agentbox/skills"
_MARK = ".agentbox-sha256"


def _is_current(folder: Path, digest: str | None) -> bool:
    try:
        return (folder / _MARK).read_text() == digest
    except (OSError, ValueError):
        return False


def main(wanted: str, *skills: str) -> None:
    digests = dict(skill.split("=") for skill in skills)
    root = Path(FOLDER)
    for folder in root.glob("*"):
        if (folder / _MARK).exists() and not _is_current(folder, digests.get(folder.name)):
            shutil.rmtree(folder)
    if not wanted:
        return
    root.mkdir(parents=True, exist_ok=True)
    (root / ".gitignore").write_text("*\n")  # The workspace may be the operator's project.
    with zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read())) as archive:
        for entry in archive.infolist():
            file = root / wanted / entry.filename
            content = archive.read(entry)
            if not (file.is_file() and file.read_bytes() == content):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
                file.chmod(entry.external_attr >> 16 & 0o700)
    (root / wanted / _MARK).write_text(digests[wanted])


if __name__ == "__main__":
    main(*sys.argv[1:])
