"""Real boxes for tests, each with its own home and a free port on loopback."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from hashlib import sha256

import httpx
import uvloop

from agentbox import box
from agentbox.api.access import AddMember, PairDevice
from agentbox.client import Client
from agentbox.home import Home
from agentbox.identity.keystore import KeyStore
from agentbox.nostr import nip98
from agentbox.nostr.keys import SecretKey

AGENTBOX = [sys.executable, "-m", "agentbox"]
_HTTP = httpx.Client(timeout=30, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


def eventually(probe, seconds=20):
    """The probe's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.01)
    return result


class BoxHome:
    """A home, and the ways in which users reach the box in it."""

    command = AGENTBOX

    def __init__(self, path, config=None):
        self.home, self.port = Home(path), 0
        self.environment = os.environ | {"AGENTBOX_HOME": str(path)}
        if config is not None:
            self.home.make()
            self.home.config.write_text(config)

    def _found_at(self, url):
        """A restart takes the same port again."""
        self.url, self.port = url, int(url.rpartition(":")[2])
        self.relay = f"ws://127.0.0.1:{self.port}/"
        self.operator = KeyStore(self.home).operator
        self.pod = f"{url}/pods/{self.operator.pubkey}/"
        return self

    def agent(self, name="assistant"):
        return KeyStore(self.home).agent(name)

    def call(self, operation, credential=None):
        """Through the Python client, as the operator unless a key or token is given."""
        with Client(self.url, credential or self.operator) as client:
            return client(operation)

    def member(self):
        self.call(AddMember((key := SecretKey.generate()).pubkey))
        return key

    def device(self, seconds=3600):
        self.call(PairDevice((key := SecretKey.generate()).pubkey, seconds))
        return key

    def http(self, method, url, key=None, content=b"", headers=None):
        """Through httpx, signed with NIP-98 if a key is given. The URL may be just a path."""
        url, headers = self.url + url if url.startswith("/") else url, dict(headers or {})
        content = content.encode() if isinstance(content, str) else content
        if key:
            digest = sha256(content).hexdigest()
            headers["Authorization"] = nip98.authorization(key, method, url, digest)
        return _HTTP.request(method, url, content=content, headers=headers)

    def cli(self, *arguments, stdin="", fails=False):
        """Through the real command. Gives its output, or its error if it is meant to fail."""
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            env=self.environment,
            timeout=100,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert bool(done.returncode) == fails, done.stderr or done.stdout
        return done.stderr if fails else done.stdout

    def cli_json(self, *arguments, stdin=""):
        return json.loads(self.cli(*arguments, "--json", stdin=stdin))

    def restart(self):
        self.stop()
        return self.start()


class ThreadedBox(BoxHome):
    """Starts in milliseconds, and shares the test's clock."""

    _thread = None

    def start(self):
        started = Future()

        async def main():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            try:
                async with box.running(self.home, self.port) as self.parts:
                    started.set_result(self.parts.core.addresses.local)
                    await self._stop.wait()
            except Exception as error:
                if started.done():
                    raise
                started.set_exception(error)

        thread = threading.Thread(target=lambda: uvloop.run(main()), daemon=True)
        thread.start()
        self._found_at(started.result())
        self._thread = thread
        return self

    def inside(self, coroutine):
        """Await something on the box's own loop, such as a call of one of `self.parts`."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(100)

    def stop(self):
        if self._thread:
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()
            self._thread = None


class BoxProcess(BoxHome):
    """`agentbox up` itself, for signals and crashes."""

    process = None

    def start(self):
        self._log = self.home.path.with_suffix(".log")
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, "up", "--port", str(self.port)],
                env=self.environment,
                cwd=self.home.path.parent,
                stdout=log,
                stderr=log,
            )
        eventually(lambda: self.home.running_url() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output()
        self._found_at(self.home.running_url())
        assert self.http("GET", "/ready").status_code == 200
        return self

    def output(self):
        return self._log.read_text()

    def stop(self, signal_number=signal.SIGTERM):
        if self.process:
            self.process.send_signal(signal_number)
            return self.process.wait(30)
        return None

    def kill(self):
        self.stop(signal.SIGKILL)
