"""An agent may move the dummy keys among a project's tests, and may add none."""

import gzip
import subprocess

import pytest

from agentbox.errors import Unprocessable
from agentbox.identity.secrets import Secrets
from tests.work.support import download, git, upload

DUMMY = "sk-" + "a1" * 20


def pem(letter):
    label = "PRIVATE KEY-----\n"
    return f"-----BEGIN {label}{letter * 64}\n{letter * 30}\n-----END {label}".encode()


FILES = {
    "text": f'import old\nKEY = "{DUMMY}"\n'.encode(),
    "pem": pem("A"),
    "binary": gzip.compress(DUMMY.encode(), mtime=0),
}


def moving(repo, before, after):
    (repo / "old").write_bytes(before)
    git(repo, "add", ".")
    tree = subprocess.check_output(["git", "write-tree"], cwd=repo, text=True).strip()
    (repo / "old").unlink()
    (repo / "new").write_bytes(after)
    git(repo, "add", "--all")
    command = ["git", "diff", "--cached", "--binary", "--no-renames", tree]
    patch = subprocess.check_output(command, cwd=repo)
    (repo / "new").unlink()
    return patch


def test_a_file_with_a_dummy_key_may_be_renamed_and_edited_or_deleted(box, repo):
    changes = [(data, data) for data in FILES.values()]
    changes += [(FILES["text"], FILES["text"].replace(b"old", b"new")), (FILES["binary"], b"")]
    for before, after in changes:
        patch = moving(repo, before, after)
        assert download(box, upload(box, patch, key=box.agent())) == patch


def test_another_key_in_the_dummys_place_is_refused_and_so_is_a_stored_secret_that_moves(box, repo):
    other = DUMMY.replace("a1", "b2").encode()
    Secrets(box.home).set("REAL", "a-real-secret-of-this-box")
    for before, after in [
        (FILES["text"], FILES["text"] + other),
        (pem("A"), pem("B")),
        (FILES["binary"], gzip.compress(other)),
        (b"a-real-secret-of-this-box\n",) * 2,
    ]:
        with pytest.raises(Unprocessable, match="privacy filter"):
            upload(box, moving(repo, before, after), key=box.agent())
