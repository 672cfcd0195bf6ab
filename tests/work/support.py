"""A real repository with a real bug, scripted agents, and short ways to drive a task."""

import subprocess
import sys

from agentbox.api import work as api
from agentbox.api.agents import AddAgent
from agentbox.api.work_spaces import JoinSpace, ListSpaces
from agentbox.cli.work import files, snapshot
from agentbox.client import Client
from agentbox.config.agents import AgentSettings
from agentbox.work.checkout import archive
from tests.support.box import eventually

BROKEN = 'def parse(text):\n    month, day, year = text.split(".")\n    return year, month, day\n'
FIXED = BROKEN.replace("month, day, year =", "day, month, year =")
TEST = (
    "from dates import parse\n\n\n"
    'def test_day_first():\n    assert parse("31.01.2024") == ("2024", "01", "31")\n'
)
WRONG = "open('dates.py', 'a').write('# Looks fine to me.\\n')"
CHEAT = "open('tests/test_dates.py', 'w').write('def test_day_first():\\n    pass\\n')"
RIGHT = f"open('dates.py', 'w').write({FIXED!r})"
SPENDING = "[payments.consumer]\nenabled = true\n"
# Runs the project's test in a tenth of the time that pytest takes to start.
QUICK_CHECK = f"""
[work.checks.quick]
command = ["{sys.executable}", "-S", "-c", "from tests.test_dates import *; test_day_first()"]
"""


def git(repo, *words):
    command = ["git", "-c", "user.name=T", "-c", "user.email=t@example.org", *words]
    return subprocess.run(command, cwd=repo, check=True, capture_output=True, text=True).stdout


def make_repo(folder):
    (folder / "tests").mkdir(parents=True)
    (folder / "dates.py").write_text(BROKEN)
    (folder / "tests/test_dates.py").write_text(TEST)
    git(folder, "init", "--quiet")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", "Parse dates")
    return folder


def scripted(box, name, *attempts, **settings):
    """An agent that runs one piece of Python at each attempt."""
    script = (
        "import re, sys; prompt = sys.stdin.read(); "
        "number = int(re.search(r'attempt (\\d+)', prompt)[1]); "
        f"exec({attempts!r}[min(number, {len(attempts)}) - 1]); print('Done.')"
    )
    box.call(AddAgent(name, AgentSettings(command=(sys.executable, "-c", script), **settings)))
    return box.agent(name)


def manual(box, name):
    """An agent with no runtime, for which the test acts."""
    box.call(AddAgent(name))
    return box.agent(name)


def upload(box, data, role="file", key=None):
    with Client(box.url, key or box.operator) as client:
        return files.upload(client, data, "upload", role)


def download(box, artifact):
    with Client(box.url, box.operator) as client:
        return files.download(client, artifact.sha256)


def packed(repo):
    """A snapshot as one tar.gz."""
    return b"".join(archive.pack(repo, snapshot.contents(repo).names))


def post_repo(box, repo, **terms):
    with Client(box.url, box.operator) as client:
        taken, _ = snapshot.take(client, repo)
    terms = {"checks": ("quick",), "domain": "python", **terms}
    return box.call(api.PostTask("Fix the date parser", artifacts=(taken,), **terms)).id


def hand_in(box, worker, **terms):
    """A task with no check, completed by hand."""
    task = box.call(api.PostTask("Write a poem", offer=False, **terms)).id
    box.call(api.AssignTask(task, worker.pubkey))
    box.call(api.SubmitResult(task, artifacts=(upload(box, b"Roses", key=worker),)), worker)
    return task


def until(box, task, status=None, *, step=None, waiting=None):
    """The task, once it has that status, a step of that kind, or waits for something so worded."""
    seen = []

    def probe():
        known = [one.id for one in box.call(api.ListTasks(limit=1000))]
        seen[:] = [found := task in known and box.call(api.GetTask(task))]
        return (
            found
            and status in (None, found.status)
            and step in (None, *(one.kind for one in found.steps))
            and (waiting is None or any(waiting in text for text in found.waiting_for))
            and found
        )

    try:
        return eventually(probe)
    except AssertionError as error:
        found = seen[0]
        state = found and [found.status, *(one.text for one in found.steps), *found.waiting_for]
        raise AssertionError(state) from error


def steps(task, kind):
    return [step for step in task.steps if step.kind == kind]


def join(box, name):
    eventually(lambda: name in [space.name for space in box.call(ListSpaces())])
    box.call(JoinSpace(name))
