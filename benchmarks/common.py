"""What the benchmarks share."""

import shlex
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from agentbox.api.relay import ImportEvents
from agentbox.nostr.event import encode, sign
from agentbox.nostr.keys import SecretKey
from tests.support.box import BoxProcess


def timed(action, times):
    """The median in milliseconds."""
    waits = []
    for _ in range(times):
        started = time.perf_counter()
        action()
        waits.append(time.perf_counter() - started)
    return 1000 * median(waits)


@contextmanager
def fresh_box(config=None):
    with tempfile.TemporaryDirectory() as folder:
        box = BoxProcess(Path(folder, "home"), config).start()
        try:
            yield box
        finally:
            box.stop()


def notes(count):
    """Signed notes by a new author, as JSON lines."""
    key = SecretKey.generate()
    events = (sign(key, 1, f"note {n} " * 20, [["t", f"topic{n % 100}"]]) for n in range(count))
    return "\n".join(encode(event).decode() for event in events)


def store_notes(box, count):
    for first in range(0, count, 1000):
        box.call(ImportEvents(notes(min(1000, count - first))))


@contextmanager
def serving(command, path="/", environment=None):
    """Run a server's command, with {port} and {folder} filled in, until the block ends.

    Gives its process, its port, and the seconds until it first answered a GET of the path.
    """
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        words = shlex.split(command.replace("{port}", str(port)).replace("{folder}", folder))
        started = time.perf_counter()
        with subprocess.Popen(words, env=environment, stdout=log, stderr=log) as process:
            try:
                while not _answers(port, path):
                    if process.poll() is not None or time.perf_counter() - started > 60:
                        log.seek(0)
                        raise SystemExit(f"{command} did not start:\n{log.read().decode()}")
                    time.sleep(0.005)
                yield process, port, time.perf_counter() - started
            finally:
                process.terminate()


def _answers(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path)
        return connection.getresponse().status < 500
    except ConnectionRefusedError:
        return False
    except ConnectionError:  # A relay may hang up on what is no WebSocket.
        return True
    finally:
        connection.close()
