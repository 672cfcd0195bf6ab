"""Tasks whose results are handed in ready, and a real Ray cluster on this machine."""

import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from agentbox.api import work as api
from tests.support.box import eventually
from tests.work.support import BROKEN, FIXED, git, post_repo, steps, upload

SECONDS = 240
RAY = str(Path(sys.executable).with_name("ray"))
UNITTEST = (
    "import unittest\nfrom dates import parse\n\n\nclass Dates(unittest.TestCase):\n"
    "    def test_day_first(self):\n        assert parse('31.01.2024')[1] == '01'\n\n"
    "    def test_year(self):\n        assert parse('31.01.2024')[0] == '2024'\n"
)
WORSE = BROKEN.replace("return year,", "return day,")


def patch_for(repo, text=FIXED):
    (repo / "dates.py").write_text(text)
    patch = git(repo, "diff", "dates.py").encode()
    (repo / "dates.py").write_text(BROKEN)
    return patch


def completed(box, repo, worker, text=FIXED, check="quick"):
    task = post_repo(box, repo, checks=(check,), offer=False, attempts=1)
    box.call(api.AssignTask(task, worker.pubkey))
    patch = upload(box, patch_for(repo, text), "patch", worker)
    box.call(api.SubmitResult(task, artifacts=(patch,)), worker)
    return task


def verifications(box, task):
    found = steps(box.call(api.GetTask(task)), "verification")
    return [json.loads(box.call(api.GetRecord(step.id))["content"]) for step in found]


def verdict(box, task):
    return eventually(lambda: verifications(box, task), SECONDS)[0]["verdict"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Machine:
    """One `ray start`, with a home of its own."""

    def __init__(self, home, words, env, hidden=()):
        home.mkdir(exist_ok=True)
        self.cache = home / ".cache/agentbox-node"
        self._log = home / "ray.log"
        command = [RAY, "start", "--block", "--disable-usage-stats", *words]
        command += ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        if hidden:
            mounts = [f"mount -t tmpfs none {shlex.quote(str(folder))}" for folder in hidden]
            script = " && ".join([*mounts, 'exec "$@"'])
            command = ["unshare", "--mount", "sh", "-c", script, "sh", *command]
        usual = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONUNBUFFERED": "1"}
        usual["RAY_USAGE_STATS_ENABLED"] = "0"
        usual["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # As docs/ray.md advises.
        with self._log.open("wb") as log:
            self._process = psutil.Popen(
                command, env=usual | env, cwd=home, stdout=log, stderr=subprocess.STDOUT
            )

    def wait_until_up(self):
        def is_up():
            assert self._process.poll() is None, self._log.read_text()
            return "Ray runtime started" in self._log.read_text()

        eventually(is_up, 180)

    def running(self, word):
        """Its processes that have this word as an argument."""
        found = []
        for process in self._process.children(recursive=True):
            with suppress(psutil.Error):
                found += [process] if word in process.cmdline() else []
        return found

    def kill(self):
        """As when the power fails."""
        if self._process.poll() is None:
            for process in [self._process, *self._process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.wait()


class RayCluster:
    """Its head has no CPUs, and so runs no check."""

    def __init__(self, folder, ray_folder):
        self._folder = folder
        self._ray_folder = ray_folder
        self._machines = []
        self.token = secrets.token_hex(16)
        self.port = free_port()

    def _start(self, words, env=None, hidden=()):
        auth = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self.token}
        env = (auth if self.token else {"RAY_AUTH_MODE": "disabled"}) | (env or {})
        home = self._folder / f"machine{len(self._machines)}"
        self._machines.append(machine := Machine(home, words, env, hidden))
        machine.wait_until_up()
        return machine

    def start_head(self, cpus=0):
        self._join_port = free_port()
        words = ["--head", f"--port={self._join_port}", f"--num-cpus={cpus}"]
        words += [f"--ray-client-server-port={self.port}", "--include-dashboard=false"]
        return self._start([*words, "--memory=8000000000", f"--temp-dir={self._ray_folder}"])

    def add_node(self, cpus=1, *, env=None, hidden=()):
        words = [f"--address=127.0.0.1:{self._join_port}", f"--num-cpus={cpus}"]
        return self._start([*words, "--memory=8000000000"], env, hidden)

    def kill(self):
        for machine in self._machines:
            machine.kill()


class Wiretap:
    """A way to a port on loopback, which keeps all that is sent there."""

    def __init__(self, host, port):
        self.sent = bytearray()
        self._server = socket.create_server((host, 0))
        self.address = f"{host}:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def _accept(self, port):
        with suppress(OSError):
            while near := self._server.accept()[0]:
                far = socket.create_connection(("127.0.0.1", port))
                for ends in ((near, far, self.sent), (far, near, bytearray())):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target, kept):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                kept += data
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
