"""The outside servers that .ci/servers installs, each on a free port of loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.box import eventually
from tests.support.outside import missing


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def installed(variable, what):
    return os.environ.get(variable) or missing(f"set {variable} to {what}")


class Postgres:
    def __init__(self):
        self._programs = Path(installed("AGENTBOX_POSTGRES", "PostgreSQL's bin, with pgvector"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._folder, self._port = tempfile.mkdtemp(), free_port()
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", self._folder, "-U", "box", "-E", "UTF8", "--no-sync")
        self.url = f"postgresql://box@127.0.0.1:{self._port}/postgres"

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -F"
        self._run("pg_ctl", "start", "-D", self._folder, "-l", "log", "-o", options)
        return self

    def stop(self):
        self._run("pg_ctl", "stop", "-D", self._folder, "-m", "fast")

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def query(self, sql):
        return self._run("psql", self.url, "-Atc", sql).strip()

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        done = subprocess.run(
            command, user=self._user, cwd=self._folder, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


class CommunitySolidServer:
    """With one account, whose pod and client credentials are made as its manual says."""

    def __init__(self, folder):
        program = installed("AGENTBOX_SOLID", "the community-solid-server program")
        self.url = f"http://localhost:{(port := free_port())}"  # Its WebIDs need HTTPS otherwise.
        # It has no setting for the address, and would listen on all of them.
        (loopback := folder / "loopback.cjs").write_text(
            "const {prototype} = require('net').Server, {listen} = prototype;"
            "prototype.listen = function (port) { return listen.call(this, port, '127.0.0.1') };"
        )
        self.files = folder / "files"
        options = ["-p", str(port), "-c", "@css:config/file.json", "-f", self.files, "-l", "warn"]
        with (folder / "log").open("w") as log:
            command = ["node", "-r", loopback, program, *options]
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def sign_up(self):
        def answers():
            assert self._process.poll() is None, "the Solid server has ended"
            with suppress(httpx.TransportError):
                return http.get(f"{self.url}/.account/").is_success

        with httpx.Client(trust_env=False, timeout=60) as http:
            eventually(answers, 100)
            token = http.post(f"{self.url}/.account/account/").json()["authorization"]
            http.headers["Authorization"] = f"CSS-Account-Token {token}"
            controls = http.get(f"{self.url}/.account/").json()["controls"]
            login = {"email": "op@example.org", "password": "only for this test"}
            http.post(controls["password"]["create"], json=login).raise_for_status()
            pod = http.post(controls["account"]["pod"], json={"name": "op"}).json()
            wanted = {"name": "agentbox", "webId": pod["webId"]}
            made = http.post(controls["account"]["clientCredentials"], json=wanted).json()
        self.container = f"{pod['pod']}agentbox/"
        self.secrets = {"SOLID_CLIENT_ID": made["id"], "SOLID_CLIENT_SECRET": made["secret"]}

    def stop(self):
        self._process.send_signal(signal.SIGKILL)
        self._process.wait()
