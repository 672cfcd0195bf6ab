"""Daily use of a real `agentbox up`, on a clock that moves on by a day each evening."""

import os
import random
import sysconfig
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from agentbox.agents.files.workspace import FOLDER
from agentbox.api.access import CreateToken
from agentbox.api.agents import AddAgent, Chat
from agentbox.api.disk import GetDiskUse
from agentbox.api.harness import KernelExec
from agentbox.api.notices import ListNotices
from agentbox.api.triggers import AddTrigger
from agentbox.api.work import GetTask, PostTask
from agentbox.cli.work import snapshot
from agentbox.client import Client
from agentbox.config.agents import AgentSettings
from agentbox.storage.connection import opened
from tests.disk.support import DAY
from tests.soak.clock import Clock
from tests.support.box import BoxProcess, eventually
from tests.support.http_server import serving
from tests.work.support import git

CONFIG = """
[agents.assistant]
endpoint = "{url}/v1"
model = "scripted"
[work.checks.done]
command = ["grep", "-q", "done", "STATE"]
[disk]
keep_days = {keep_days}
"""
WORKER = AgentSettings(command=("sh", "-c", "cat > /dev/null; echo done >> STATE"))


@contextmanager
def household(folder, keep_days):
    """The clock of this process moves too, since its requests are signed with the time."""
    clock = Clock(folder / "clock")
    prose = Prose()

    def answer(request):
        message = {"content": prose.text(80)}
        return 200, {"choices": [{"message": message, "finish_reason": "stop"}]}

    with ExitStack() as stack:
        stack.enter_context(patch("time.time", clock.now))
        model = stack.enter_context(serving(answer))
        box = BoxProcess(folder / "home", CONFIG.format(url=model.url, keep_days=keep_days))
        box.command = clock.command
        stack.callback(box.start().stop)
        yield Household(box, clock, prose, folder)


class Prose:
    """Words of Python's own library, which are about as varied as people's."""

    def __init__(self):
        self.sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:60]
        words = (word for path in self.sources for word in path.read_text().split())
        self.words = [word for word in words if word.isalpha()]
        self.chance = random.Random(1)

    def text(self, count):
        start = self.chance.randrange(len(self.words) - count)
        return " ".join(self.words[start : start + count])


class Household:
    def __init__(self, box, clock, prose, folder):
        self.box, self.clock, self.prose = box, clock, prose
        self.repo, self.attachment = folder / "repo", folder / "scan.bin"
        self.day = 0
        self.dated = set()
        self.given_bytes = 0
        """What the user and the model said, and the files that the user sent."""
        self.repo.mkdir()
        for path in prose.sources:
            (self.repo / path.name).write_bytes(path.read_bytes())
        (self.repo / "STATE").write_text("to do\n")
        git(self.repo, "init")
        git(self.repo, "add", "--all")
        box.call(AddAgent("coder", WORKER))
        box.call(AddTrigger("assistant", "Brief me on the day.", every="1d"))

    def live_a_day(self, chats=20, cells=10):
        self.work(chats, cells)
        self.sleep()

    def work(self, chats, cells):
        """Gives the day's task, once it is accepted."""
        self.day += 1
        with Client(self.box.url, self.box.operator) as client:
            task = self._post_a_task(client)
            client(CreateToken("assistant", seconds=3600))
            for number in range(chats):
                self._chat(client, with_a_file=number == 0)
            for number in range(cells):
                cell = client(KernelExec(f"print({self.day} * {number}, 'x' * 200 * {number})"))
                assert cell.stdout, cell
            eventually(lambda: client(GetTask(task)).status == "accepted", 100)
        return task

    def _post_a_task(self, client):
        edited = self.repo / self.prose.chance.choice(self.prose.sources).name
        edited.write_text(f"{edited.read_text()}# {self.prose.text(200)}\n")
        taken, _ = snapshot.take(client, self.repo)
        order = PostTask(
            f"Day {self.day}", artifacts=(taken,), checks=("done",), workers=("coder",)
        )
        return client(order).id

    def _chat(self, client, with_a_file):
        files = ()
        if with_a_file:
            self.given_bytes += self.attachment.write_bytes(self.prose.chance.randbytes(200_000))
            files = (client.upload("assistant", self.attachment).id,)
        question = self.prose.text(20)
        self.given_bytes += len(question) + len(client(Chat("assistant", question, files)).text)

    def sleep(self):
        """Until the morning's trigger has spoken, and the day's pruning is done."""
        # An accepted task is still owed its stamp, which would otherwise be dated tomorrow.
        eventually(lambda: not self._due_jobs(), 100)
        for copy in set(self.box.home.workspaces.glob(f"*/{FOLDER}/*")) - self.dated:
            os.utime(copy, (time.time(), time.time()))  # The file system has the true clock.
            self.dated.add(copy)
        self.clock.jump(DAY)
        today = time.time() - 3600
        eventually(lambda: any(one.at > today for one in self.box.call(ListNotices(limit=1))), 100)
        eventually(lambda: not self._due_jobs(), 100)

    def _due_jobs(self):
        with opened(self.box.home.database) as db:
            return db.execute("SELECT kind FROM jobs WHERE due_at <= ?", (time.time(),)).fetchall()

    def bytes_by_kind(self):
        return {kind.name: kind.bytes for kind in self.box.call(GetDiskUse()).kinds}
