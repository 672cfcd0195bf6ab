"""Programs laid out as their installers do it, each started in the real sandbox."""

import json
import shutil

import pytest

from agentbox.api.agents import Chat

# Prints what it can read of all the files that are named in its message.
PEEK = 'for file in $(cat); do cat "$file" 2>/dev/null; done; echo started\n'
PRIVATE = (
    ".ssh/id",
    "notes.txt",
    "bin/backup",
    "lib/diary",
    ".local/bin/deploy",
    ".local/lib/diary",
    ".local/share/keyrings/login",
    ".npmrc",
    "project/.env",
    "project/lib/settings.py",
    "app/.env",
    "conda/.condarc",
    "conda/envs/other/lib/secret",
    ".nvm/versions/node/v22/etc/npmrc",
)


@pytest.fixture
def user(tmp_path, monkeypatch):
    home = tmp_path / "user"
    for name in PRIVATE:
        put(home / name, f"leaked {name}\n")
    (home / ".local/include").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def npm_package(prefix, mark):
    """A shell stands in for Node, and is not on PATH."""
    put(prefix / mark / "marker")
    (prefix / "bin").mkdir(exist_ok=True)
    shutil.copy("/bin/sh", prefix / "bin/node")
    library = put(prefix / "lib/node_modules/dependency/index.js", PEEK)
    script = put(prefix / "lib/node_modules/@a/b/cli.js", f"#!/usr/bin/env node\n. {library}")
    return link(prefix / "bin/agent", script)


def environment(prefix):
    put(prefix / "pyvenv.cfg")
    python = link(prefix / "bin/python", "/bin/sh")
    return put(prefix / "bin/agent", f"#!{python}\n. {put(prefix / 'lib/package.py', PEEK)}")


LAYOUTS = {
    "nvm": lambda user: npm_package(user / ".nvm/versions/node/v22", "include"),
    "conda": lambda user: npm_package(user / "conda", "conda-meta"),
    "npm with the prefix ~/.local": lambda user: npm_package(user / ".local", "include"),
    "uv tool or pipx": lambda user: link(
        user / ".local/bin/agent", environment(user / ".local/share/uv/tools/agent")
    ),
    "a project that is its own venv": lambda user: environment(user / "app"),
    "~/.local/bin": lambda user: put(user / ".local/bin/agent", f"#!/bin/sh\n{PEEK}"),
    "~/bin": lambda user: put(user / "bin/agent", f"#!/usr/bin/env -S A=1 sh\n{PEEK}"),
    "a project's bin": lambda user: put(user / "project/bin/agent", f"#!/bin/sh\n{PEEK}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_program_starts_from_its_installation_and_reads_nothing_else(start_box, user, layout):
    command = json.dumps([str(LAYOUTS[layout](user))])
    box = start_box(f"[agents.assistant]\ncommand = {command}")
    files = " ".join(str(user / name) for name in PRIVATE)
    assert box.call(Chat("assistant", files)).text == "started"


def test_a_listed_path_is_readable(start_box, user):
    command = json.dumps([str(LAYOUTS["~/bin"](user))])
    box = start_box(f'[agents.assistant]\ncommand = {command}\nread_paths = ["~/notes.txt"]')
    assert box.call(Chat("assistant", str(user / "notes.txt"))).text == "leaked notes.txt\nstarted"
