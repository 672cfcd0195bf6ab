"""What a cell cannot do, tried on keys, listeners and boxes that each test makes."""

import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from agentbox.api.harness import GetTrace, KernelExec
from tests.harness.support import Agent, is_alive, with_sandbox
from tests.support.box import ThreadedBox, eventually
from tests.support.long import long

BACKENDS = ["landlock", "bubblewrap"]


@pytest.fixture(scope="module", params=BACKENDS)
def confined(request, tmp_path_factory):
    config = f'[harness]\nsandbox = "{request.param}"\nmemory_mb = 200'
    box = ThreadedBox(tmp_path_factory.mktemp("confined") / "home", config).start()
    try:
        yield Agent(with_sandbox(box))
    finally:
        box.stop()


def test_a_cell_cannot_read_a_key(confined):
    keys = list(confined.box.home.keys.glob("*.nsec"))
    assert len(keys) == 2
    for secret in (*keys, confined.box.home.database):
        result = confined.cell(f"open({str(secret)!r}, 'rb').read()")
        assert result.exception.type in ("PermissionError", "FileNotFoundError")
        assert "nsec1" not in confined.cell(f"!cat {secret}").stdout
        assert confined.value("1 + 1") == "2"


def test_a_cell_cannot_connect_out(confined):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = confined.cell(f"import socket; socket.create_connection({listener.getsockname()})")
        assert result.exception.type == "PermissionError"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert confined.value("1 + 1") == "2"


@pytest.mark.parametrize("code", ["b'x' * 2**30", "(lambda: [b'x' * n for n in [2**20] * 999])()"])
def test_a_cell_that_wants_too_much_memory_fails_and_the_state_survives(confined, code):
    confined.value("kept = 1")
    assert confined.cell(code).exception.type == "MemoryError"
    assert confined.value("len(b'x' * (50 << 20)) and kept") == "1"


def test_memory_taken_in_other_ways_ends_the_kernel(confined):
    result = confined.cell("""
        import mmap, time
        shared = mmap.mmap(-1, 300 << 20)
        for _ in range(300):
            shared.write(b"x" * 2**20)
        time.sleep(20)
    """)
    assert not result.state_survived
    assert "more than 200 MB of memory" in result.exception.message
    assert confined.value("1 + 1") == "2"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os; os.abort()", "Aborted"),
        ("box.pod._channel._send(['junk'])", "protocol"),
        (
            "for fd in range(3, 30):\n try: os.write(fd, b'\\xff' * 9)\n except OSError: 0",
            "protocol",
        ),
    ],
)
def test_a_kernel_that_crashes_or_talks_nonsense_is_replaced(confined, code, cause):
    result = confined.cell(f"import os, time\nprint('last words')\n{code}\ntime.sleep(20)")
    assert (result.state_survived, result.stdout[:10]) == (False, "last words")
    assert cause in result.exception.message
    assert confined.value("1 + 1") == "2"


@long
def test_a_cell_cannot_outlive_the_box(confined, start_box):
    box = start_box(confined.box.home.config.read_text(), process=True)
    Agent(box).value(
        "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)"
    )
    family = psutil.Process(box.process.pid).children(recursive=True)
    assert "sleep" in [process.name() for process in family]
    box.kill()
    eventually(lambda: not any(map(is_alive, family)))
    assert Agent(box.start()).value("1 + 1") == "2"


def test_a_cell_that_runs_when_the_box_stops_still_leaves_its_trace(new_agent):
    agent = new_agent()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(agent, KernelExec("import time; open('began', 'w'); time.sleep(60)"))
        eventually((agent.workspace / "began").exists)
        agent.box.restart()
    assert "the box is stopping" in agent(GetTrace(running.result().trace_urn)).exception_short
