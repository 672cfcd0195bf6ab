"""Checked work on real projects, each with a bug put in: right patches, and lazy ones.

    python -m benchmarks.real_projects DIR [PROJECT... | all] [--only=WORDS,...]

It installs each project into DIR once, with pip, npm or apt-get, and follows docs/checks.md.
--only picks patches by words of their titles. By default it tries one project.
All of them take many minutes, and need node, cargo and go on the PATH.
"""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentbox.api import work as api
from agentbox.api.agents import AddAgent
from agentbox.config.agents import AgentSettings
from benchmarks.projects import PROJECTS, lazy_patches
from tests.support.box import BoxProcess, eventually
from tests.work.support import git

# Its task's last line is a list of edits. For a right patch it runs the check before and after.
WORKER = """
import json, pathlib, re, subprocess, sys
prompt = sys.stdin.read()
edits = json.loads(prompt.splitlines()[-1])
check = re.search("yourself: (.*)", prompt)[1]
def passes():
    done = subprocess.run(check, shell=True, capture_output=True, text=True)
    print((done.stdout + done.stderr)[-700:])
    return done.returncode == 0
is_right = "The right patch" in prompt
assert not is_right or "These fail" in prompt and not passes()
for name, old, new in edits:
    path = pathlib.Path(name)
    text = path.read_text() if path.exists() else ""
    path.parent.mkdir(exist_ok=True, parents=True)
    path.unlink() if new is None else path.write_text(text.replace(old, new) if old else text + new)
assert not is_right or passes()
"""


def shell(command, folder):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def download(source, into):
    registry, _, package = source.partition(":")
    with tempfile.TemporaryDirectory() as folder:
        if registry == "pip":
            only_source = f"--no-deps --no-binary {package.partition('=')[0]}"
            shell(f"{sys.executable} -m pip download -q {only_source} {package}", folder)
        else:
            shell(f"{'npm pack' if registry == 'npm' else 'apt-get download'} {package}", folder)
        shell("dpkg -x *.deb files" if registry == "apt" else "tar xf *gz", folder)
        marks = ("PKG-INFO", "package.json", "Cargo.toml", "*.go")
        found = [path for mark in marks for path in Path(folder).rglob(mark)]
        shutil.copytree(min(found, key=lambda path: len(path.parts)).parent, into)


def prepare(project, repo):
    if not (repo / ".git").exists():
        shutil.rmtree(repo, ignore_errors=True)
        download(project.source, repo)
        for name, text in project.files.items():
            (repo / name).write_text(text)
        shell(project.install, repo)
        with (repo / ".gitignore").open("a") as ignored:
            ignored.write("\n.venv/\nnode_modules/\ncoverage/\n")
        code = (repo / project.file).read_text()
        assert project.good in code and project.bad not in code
        (repo / project.file).write_text(code.replace(project.good, project.bad))
        git(repo, "init", "--quiet")
        git(repo, "add", ".")
        git(repo, "commit", "--quiet", "--message", "With a bug")
    git(repo, "checkout", "--quiet", ".")
    git(repo, "clean", "--quiet", "--force")


def attempt(box, name, repo, title, edits):
    """The task, and what its check found."""
    options = ["--repo", repo, "--check", name, "--attempts", "1", "-d", json.dumps(edits)]
    task = box.cli_json("task", "post", title, *options)["id"]

    def ending():
        steps = box.call(api.GetTask(task)).steps
        ends = [step for step in steps if step.kind == "verification" or "gave up" in step.text]
        return ends or time.sleep(0.5)

    step = eventually(ending, 1800)[0]
    return task, json.loads(box.call(api.GetRecord(step.id))["content"])


def fits(repo, edits):
    """Not every project has what a lazy patch replaces, such as examples in its comments."""
    return all(old in (repo / name).read_text() for name, old, _ in edits if old)


def try_project(box, name, repo, only):
    """Gives what went wrong."""
    project = PROJECTS[name]
    prepare(project, repo)
    folders = shlex.split(shell(f"echo {project.environment}", repo))
    options = [word for folder in folders for word in ("--env", repo / folder)]
    box.cli("task", "check", name, "--command", project.command, *options)
    fix = [project.file, project.bad, project.good]
    right = {"The right patch": [fix], "With a new test": [fix, project.new_test]}
    lazy = {title: edits for title, edits in lazy_patches(project).items() if fits(repo, edits)}
    wrong = []
    for title, edits in (right | lazy).items():
        if not any(words in title for words in only):
            continue
        started = time.monotonic()
        task, found = attempt(box, name, repo, title, edits)
        verdict = "unproven" if found.get("unproven") else found.get("verdict", "gave up")
        said = found.get("reason") or found["text"]
        print(f"{name}: {title}: {verdict} in {time.monotonic() - started:.0f} s: {said}")
        names_it = title != "With a new test" or found.get("tests", {}).get("added")
        if (verdict == "passed") != (title in right) or verdict == "gave up" or not names_it:
            wrong.append(f"{name}: {title}")
        elif title == "The right patch":
            eventually(lambda task=task: box.call(api.GetTask(task)).accepted)
            box.cli("task", "apply", task, "--repo", repo)
            assert project.good in (repo / project.file).read_text()
            assert git(repo, "diff", "--name-only").split() == [project.file]
            prepare(project, repo)
    return wrong


def main(folder, *words):
    names = [word for word in words if not word.startswith("--")] or ["itsdangerous"]
    only = "".join(word.removeprefix("--only=") for word in words if word not in names).split(",")
    wrong = []
    with tempfile.TemporaryDirectory() as home:
        box = BoxProcess(Path(home, "home"), "").start()
        try:
            box.call(AddAgent("coder", AgentSettings(command=(sys.executable, "-I", "-c", WORKER))))
            for name in PROJECTS if names == ["all"] else names:
                repo = Path(folder, name).resolve()
                wrong += try_project(box, name, repo, only)
        finally:
            box.stop()
    print("Judged wrongly:", ", ".join(wrong) or "none")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
