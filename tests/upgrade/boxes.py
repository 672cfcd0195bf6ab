"""A box of either version, driven only as its users drive it: by command, HTTP and relay."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import httpx

from agentbox.nostr.keys import SecretKey
from tests.support.box import BoxHome, eventually

ROOT = Path(__file__).parents[2]
RELEASE = "a36cc62"
CURRENT = [sys.executable, "-m", "agentbox"]

# Keeps its last prompt, and a line for each turn, in its workspace. "hang" never gets an answer.
LISTENER = """
said=$(tee prompt | tail -n 1)
echo "$said" >> turns
case "$said" in *hang) sleep 600;; esac
echo "Heard $said, and the password has ${#PASSWORD} letters."
"""
FIXER = "cat > /dev/null; echo fixed > state.txt; echo Done."
CHECK = ["grep", "-q", "fixed", "state.txt"]


def git(folder, *words):
    command = ["git", "-c", "user.name=T", "-c", "user.email=t@example.org", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def reserve_port(stack):
    """A bound socket that does not listen keeps the port from other tests, but not from a box."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


class Box(BoxHome):
    def __init__(self, command, path, port, operator):
        super().__init__(path)
        self.command, self.path, self.port, self.operator = command, path, port, operator
        self.url = f"http://127.0.0.1:{port}"
        self.relay = f"ws://127.0.0.1:{port}/"
        self.pod = f"/pods/{operator.pubkey}"
        self.process = None

    @classmethod
    def new(cls, command, path, port, settings=""):
        box = cls(command, path, port, SecretKey.generate())
        box.cli("key", "import", stdin=box.operator.secret.hex())
        (path / "agentbox.toml").write_text(f'[federation]\nmode = "client"\n{settings}')
        return box

    def moved(self, command, path):
        """The same box, by key and address, in a home that does not exist yet."""
        return Box(command, path, self.port, self.operator)

    def copied(self, command, path):
        shutil.copytree(self.path, path, symlinks=True)
        return self.moved(command, path)

    def start(self):
        def is_ready():
            assert self.process.poll() is None, self.log()
            try:
                return self.http("GET", "/ready").is_success
            except httpx.TransportError:
                return False

        with self.path.with_suffix(".log").open("a") as log:
            up = [*self.command, "up", "--port", str(self.port)]
            self.process = subprocess.Popen(up, env=self.environment, stdout=log, stderr=log)
        eventually(is_ready, 60)
        return self

    def stop(self, signal_number=signal.SIGTERM):
        if self.process:
            self.process.send_signal(signal_number)
            self.process.wait(30)

    def log(self):
        return self.path.with_suffix(".log").read_text()

    def api(self, method, target, body=None, token=None):
        """As the operator, or as the agent whose token is given."""
        headers = {"Content-Type": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        content = b"" if body is None else json.dumps(body)
        answer = self.http(method, target, None if token else self.operator, content, headers)
        assert answer.is_success, f"{method} {target}: {answer.text}"
        return answer.json() if answer.content else None

    def get(self, target):
        return self.api("GET", target)

    def agent(self, name="assistant"):
        did = next(agent["did"] for agent in self.get("/v1/agents") if agent["name"] == name)
        return SimpleNamespace(pubkey=did.removeprefix("did:nostr:"))

    def add_agent(self, name, script, **settings):
        settings["command"] = ["sh", "-c", script]
        self.api("PUT", f"/v1/agents/{name}", {"settings": settings})

    def token(self, agent="assistant"):
        return self.api("POST", "/v1/tokens", {"agent": agent})

    def workspace_file(self, agent, name):
        """From the agent's own workspace, and from those in which it works for guests."""
        workspaces = self.path / "workspaces"
        paths = [*workspaces.glob(f"{agent}/{name}"), *workspaces.glob(f"{agent}@guest-*/{name}")]
        return "".join(path.read_text() for path in paths)

    def put(self, path, body, content_type):
        headers = {"Content-Type": content_type}
        answer = self.http("PUT", self.pod + path, self.operator, body, headers)
        assert answer.is_success, answer.text

    def read(self, path):
        return self.http("GET", self.pod + path, self.operator)

    def documents(self, container="/"):
        """The path of every document in a container of the operator's pod, or below it."""
        for member in self.get(f"/v1/pod/members?path={container}"):
            if member["path"].endswith("/"):
                yield from self.documents(member["path"])
            else:
                yield member["path"]

    def activity(self):
        return self.http("GET", "/v1/events.jsonl", self.operator).raise_for_status().text

    def send(self, to, text, wait=20):
        return self.api("POST", "/v1/messages", {"to": to, "body": text, "wait": wait})

    def inbox(self):
        return [mail["text"] for mail in self.get("/v1/inbox?limit=1000")]

    def buy(self, url, key, token=None):
        return self.api("POST", "/v1/pay/fetch", {"url": url, "key": key, "wait_seconds": 0}, token)

    def outcomes(self, key):
        return [receipt["outcome"] for receipt in self.get(f"/v1/pay/receipts?key={key}")]

    def balance(self, account):
        return self.get(f"/v1/ledger/accounts/{quote(account, safe='')}")["balance_sats"]

    def post_task(self, title, *options):
        """A task to fix a repository, in which `FIXER` succeeds."""
        repository = self.path.with_suffix(".project")
        if not repository.exists():
            repository.mkdir()
            (repository / "state.txt").write_text("broken\n")
            git(repository, "init")
            git(repository, "add", ".")
            git(repository, "commit", "--message", "Begin")
        return self.cli_json("task", "post", title, "--repo", repository, *options)["id"]

    def task(self, task_id):
        return self.get(f"/v1/work/tasks/{task_id}")

    def steps(self, task_id):
        return Counter(step["kind"] for step in self.task(task_id)["steps"])


def selling(upstream, **prices):
    return "".join(
        f'[[payments.routes]]\npath = "/{name}"\nupstream = "{upstream.url}"\nprice_sats = {sats}\n'
        for name, sats in prices.items()
    )


def enrol(**boxes):
    """Make two boxes peers, under the names that they have here."""
    (first_name, first), (second_name, second) = boxes.items()
    first.api("PUT", f"/v1/peers/{second_name}", {"card": second.get("/v1/mesh/card")})
    second.api("PUT", f"/v1/peers/{first_name}", {"card": first.get("/v1/mesh/card")})
