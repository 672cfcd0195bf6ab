"""Every attempt here is aimed at a listener or a file that the test itself made."""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import landlockpy
import pytest

from agentbox.errors import Unavailable
from agentbox.sandbox.launcher import Policy, Sandbox
from agentbox.sandbox.supervisor.landlock import UNIX_SOCKET_ABI
from agentbox.sandbox.supervisor.plan import Network
from tests.sandbox.test_sandbox import expect
from tests.support.outside import missing

OWN_SERVER = (
    "server = socket.create_server(('127.0.0.1', 0)); "
    "socket.create_connection(('localhost', server.getsockname()[1]))"
)
LOCK = "import multiprocessing; multiprocessing.Lock()"
FORBID_NAMESPACES = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
IN_A_SANDBOX = """
import asyncio, pathlib, sys
from agentbox.sandbox.launcher import Policy, Sandbox
from tests.sandbox.test_sandbox import expect
home = pathlib.Path(sys.argv[1])
policy = Policy(home / "work", local_ipc=True)
asyncio.run(expect(Sandbox(home, "landlock"), policy, done=sys.argv[2:3], refused=sys.argv[3:]))
"""


@pytest.fixture(params=["landlock", "bubblewrap"])
async def sandbox(request, tmp_path):
    (tmp_path / "home").mkdir()
    sandbox = Sandbox(tmp_path / "home", request.param)
    try:
        await sandbox.backend()
    except Unavailable as error:
        missing(str(error))
    if subprocess.run(["unshare", "--user", "--map-root-user", "--net", "true"]).returncode:
        missing("this system forbids namespaces")
    return sandbox


@pytest.fixture
def outside_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()


async def test_a_test_suite_has_a_loopback_and_shared_memory_that_are_only_its_own(
    sandbox, tmp_path, outside_server
):
    done = [
        OWN_SERVER,
        LOCK,
        f"socket.create_server({outside_server}).close()",
        "socket.socket(type=socket.SOCK_DGRAM).bind(('127.0.0.1', 0))",
    ]
    if await sandbox.backend() == "bubblewrap" or landlockpy.abi_version() >= UNIX_SOCKET_ABI:
        done.append(
            "own = socket.create_server('own', family=socket.AF_UNIX); "
            "socket.socket(socket.AF_UNIX).connect('own')"
        )
    with (
        tempfile.NamedTemporaryFile(dir="/dev/shm") as shared,
        socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX),
    ):
        refused = [
            f"socket.create_connection({outside_server})",
            f"open({shared.name!r})",
            f"socket.socket(socket.AF_UNIX).connect({str(tmp_path / 's')!r})",
        ]
        await expect(sandbox, Policy(tmp_path / "work", local_ipc=True), done=done, refused=refused)


async def test_a_program_with_a_network_keeps_it_and_gains_shared_memory(
    sandbox, tmp_path, outside_server
):
    policy = Policy(tmp_path / "work", network=Network([outside_server], ""), local_ipc=True)
    done = [OWN_SERVER, LOCK, f"socket.create_connection({outside_server})"]
    await expect(sandbox, policy, done=done, refused=["socket.socket(socket.AF_UNIX)"])


@pytest.mark.parametrize("sandbox", ["landlock"], indirect=True)
def test_where_namespaces_are_forbidden_it_still_reaches_its_own_servers_and_no_others(
    sandbox, tmp_path, outside_server
):
    inside = ["unshare", "--user", "--map-root-user", "sh", "-c", FORBID_NAMESPACES, "sh"]
    attempts = [OWN_SERVER, f"socket.create_connection({outside_server})", LOCK]
    command = [*inside, sys.executable, "-c", IN_A_SANDBOX, tmp_path / "home", *attempts]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])

    assert done.returncode == 0, done.stderr
