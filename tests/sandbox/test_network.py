"""Every attempt here is aimed at a listener of the test's own: on loopback, or in a namespace."""

import os
import select
import socket
import subprocess
import sys

from agentbox.sandbox.launcher import Policy
from agentbox.sandbox.supervisor.plan import Network
from tests.sandbox.test_sandbox import expect, home, python, sandbox, workspace  # noqa: F401
from tests.support.outside import missing

# ruff: noqa: F811


def policy(workspace, *places):
    return Policy(workspace, network=Network(list(places), "allow PLACE"))


async def test_a_place_is_one_address_and_port_however_it_is_written(sandbox, workspace):
    with (
        socket.create_server(("127.0.0.1", 0)) as named,
        socket.create_server(("127.0.0.2", port := named.getsockname()[1])) as neighbour,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        closed = other.getsockname()[1]
        dial = "socket.create_connection(({!r}, {}))".format
        spellings = ("127.0.0.1", "localhost", "::ffff:127.0.0.1", "0.0.0.0")
        await expect(
            sandbox,
            policy(workspace, ("127.0.0.1", port)),
            done=[dial(host, port) for host in spellings],
            refused=[dial("127.0.0.2", port), *(dial(host, closed) for host in spellings)],
        )
        assert select.select([neighbour, other], [], [], 0)[0] == []


async def test_nothing_but_a_tcp_connect_chooses_an_address(sandbox, workspace):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        there = tcp.getsockname()
        await expect(
            sandbox,
            policy(workspace),
            done=["socket.if_nameindex()"],
            refused=[
                f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
                f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {there})",
                f"socket.socket().sendmsg([b'x'], [], socket.MSG_FASTOPEN, {there})",
                "socket.socket(proto=262)",  # MPTCP, which not every build of Python names.
                "socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_TCP)",
                "socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'')",
                "socket.socket().setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, bytes(4))",
            ],
        )
        assert select.select([tcp, udp], [], [], 0)[0] == []


async def test_a_program_reaches_its_own_servers_blocking_or_not(sandbox, workspace):
    code = """
    import asyncio, errno, socket

    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()
    try:
        socket.create_connection(free)
    except ConnectionRefusedError:
        print("not yet")
    with socket.create_server(free) as server, socket.socket() as client:
        client.connect(free)
        server.accept()[0].send(b"blocking")
        print(client.recv(8).decode(), client.get_inheritable())

    async def main():
        both = socket.create_server(("", 0), family=socket.AF_INET6, dualstack_ipv6=True)
        await asyncio.start_server(lambda _, writer: writer.write(b"hi"), sock=both)
        for host in ("127.0.0.1", "::1"):
            reader, _ = await asyncio.open_connection(host, both.getsockname()[1])
            print((await reader.read(2)).decode())
        with socket.create_server(("127.0.0.1", 0), backlog=1) as busy:
            kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
            clients = [socket.socket(type=kind) for _ in "1234"]
            print({errno.errorcode[one.connect_ex(busy.getsockname())] for one in clients})

    asyncio.run(main())
    """
    result = await python(sandbox, policy(workspace), code)
    expected = ["not yet", "blocking False", "hi", "hi", "{'EINPROGRESS'}"]
    assert result.stdout.splitlines() == expected, result.stderr
    assert "Refused" not in result.stderr


async def test_a_server_beside_another_does_not_open_that_one(sandbox, workspace):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as theirs:
        there = theirs.getsockname()
        await expect(
            sandbox,
            policy(workspace),
            done=[
                f"a = socket.create_server(('127.0.0.2', {there[1]}))",
                f"b = socket.create_server({there}, reuse_port=True)",
                "socket.create_connection(a.getsockname())",
            ],
            refused=[f"socket.create_connection({there})"],
        )


async def test_a_refusal_names_the_cure_to_the_caller_and_in_the_errors(sandbox, workspace):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        line = f"bash -c 'echo > /dev/tcp/127.0.0.1/{port}' 2>&1 | cat"
        result = await sandbox.run(["bash", "-c", line], policy(workspace), timeout=60)
    assert f"`allow 127.0.0.1:{port}`" in result.stdout
    assert f"`allow 127.0.0.1:{port}`" in result.stderr


BEYOND_LOOPBACK = """
import asyncio, pathlib, socket, sys
from agentbox.sandbox.launcher import Policy, Sandbox
from agentbox.sandbox.supervisor.plan import Network

INSIDE = '''
import socket, sys
server = socket.create_server(("0.0.0.0", 9000))
print(*(socket.socket().connect_ex(("10.9.9.1", port)) for port in (8000, 8001)), flush=True)
sys.stdin.read()
'''

async def main(home, backend):
    servers = [socket.create_server(("10.9.9.1", port)) for port in (8000, 8001)]
    policy = Policy(home / "workspace", network=Network([("10.9.9.1", 8000)], ""))
    process = await Sandbox(home, backend).spawn([sys.executable, "-c", INSIDE], policy)
    print((await process.stdout.readline()).decode().strip())
    print(*(socket.socket().connect_ex((host, 9000)) for host in ("127.0.0.1", "10.9.9.1")))
    await process.close()

asyncio.run(main(pathlib.Path(sys.argv[1]), sys.argv[2]))
"""


async def test_beyond_loopback_it_reaches_only_the_box_and_cannot_be_reached(sandbox, home):
    network = "ip link set lo up && ip link add v0 type veth peer name v1 && ip link set v0 up"
    network += " && ip address add 10.9.9.1/24 dev v0"
    unshare = ["unshare", "--net"] if os.getuid() == 0 else ["unshare", "-r", "--net"]
    if subprocess.run([*unshare, "sh", "-c", network], capture_output=True).returncode:
        missing("needs `ip`, and the right to make a network namespace")
    script = [sys.executable, "-c", BEYOND_LOOPBACK, home, await sandbox.backend()]
    command = [*unshare, "sh", "-c", f'{network} && exec "$@"', "-", *script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    denied, refused = 13, 111
    assert done.stdout.splitlines() == [f"0 {denied}", f"0 {refused}"], done.stderr
