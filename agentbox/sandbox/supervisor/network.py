"""TCP for a sandbox: to the places in its plan, and to its own servers on loopback.

Landlock knows ports but not addresses, so the supervisor makes each socket. It ties a new one to
the loopback interface, so that no other machine reaches a server inside. For `connect` it puts a
connected socket in the place of the caller's: letting the call continue after a check would leave
time to swap the address, and containers forbid borrowing the caller's socket.
"""

import contextlib
import errno
import os
import socket
import sys
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from seccompy.notify import AddFdFlag

from agentbox.sandbox.supervisor.calls import Call
from agentbox.sandbox.supervisor.plan import Network

Address = IPv4Address | IPv6Address

CALLS = {"socket": ("family", "type"), "connect": ("fd", "address", "length")}
CONNECT_SECONDS = 2
"""Each place is on this machine, so only a server whose backlog is full takes any time."""
SOCKADDR_BYTES = {socket.AF_INET: 16, socket.AF_INET6: 24}
LISTENING = "0A"
_MOST_UNCONNECTED, _MOST_REPORTS = 500_000, 200


class Sockets:
    def __init__(self, network: Network) -> None:
        self._places = {(ip_address(address), port) for address, port in network.places}
        self._cure = network.cure
        self._unconnected: set[int] = set()
        """The inodes of the sockets that were made for the command. Its servers are among them."""
        self._reported: set[str] = set()

    def perform(self, call: Call) -> None:
        if call.name == "socket":
            self._create(call)
        else:
            self._connect(call)

    def _create(self, call: Call) -> None:
        if len(self._unconnected) >= _MOST_UNCONNECTED:  # Each costs the supervisor memory.
            raise OSError(errno.ENOBUFS, "too many sockets")
        flags = call.integer("type")
        with socket.socket(call.integer("family")) as made:
            _tie_to_loopback(made)
            made.setblocking(not flags & os.O_NONBLOCK)
            self._unconnected.add(os.fstat(made.fileno()).st_ino)
            call.listener.addfd(
                call.id, made.fileno(), flags=AddFdFlag.SEND, newfd_flags=flags & os.O_CLOEXEC
            )

    def _connect(self, call: Call) -> None:
        fd = call.integer("fd")
        family, written, port = _destination(call)
        inode = Path(call.process, "fd", str(fd)).stat().st_ino
        if inode not in self._unconnected:
            raise OSError(errno.EISCONN, "connected already")
        address = _plain(written)
        self._check(call, address, port)
        flags = _open_flags(call, fd)
        blocking = not flags & os.O_NONBLOCK
        with socket.socket(family) as made:
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if address.is_loopback:
                _tie_to_loopback(made)
            # An untied socket is handed over only once connected, or it could be made to listen.
            waits = blocking or not address.is_loopback
            made.settimeout(CONNECT_SECONDS if waits else 0)
            error = made.connect_ex((str(written), port))
            if error not in (0, errno.EINPROGRESS):
                raise OSError(errno.ETIMEDOUT if error == errno.EAGAIN else error, "connect")
            made.setblocking(blocking)
            call.listener.addfd(
                call.id,
                made.fileno(),
                flags=AddFdFlag.SETFD,
                newfd=fd,
                newfd_flags=flags & os.O_CLOEXEC,
            )
        self._unconnected.remove(inode)
        call.listener.respond(call.id, error=error)

    def _check(self, call: Call, address: Address, port: int) -> None:
        if self._places & {(address, port), (address, None)}:
            return
        place = f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"
        if not address.is_loopback:
            self._report(call, f"{place} is reached only through the proxy in HTTPS_PROXY.")
            raise OSError(errno.EACCES, "outside the sandbox")
        servers = set(_servers(address, port))
        if servers and servers <= self._unconnected:
            return
        if servers and self._cure:
            cure = self._cure.replace("PLACE", place if address.version == 4 else f"'{place}'")
            self._report(call, f"{place} is not its own. The operator can allow it with `{cure}`.")
        # As on a loopback of its own. Code that waits for its server to start expects this error.
        raise OSError(errno.ECONNREFUSED, "no server of its own")

    def _report(self, call: Call, message: str) -> None:
        """To the command's errors, which the operator sees, and to the caller's if they differ."""
        line = f"Refused by the sandbox: {message}\n".encode()
        ours = Path("/proc/self/fd/2")
        theirs = Path(call.process, "fd/2")
        if message not in self._reported and len(self._reported) < _MOST_REPORTS:
            self._reported.add(message)
            _write_to_pipe(ours, line)
        with contextlib.suppress(OSError):
            if not theirs.samefile(ours):
                _write_to_pipe(theirs, line)


def _tie_to_loopback(made: socket.socket) -> None:
    """Undoing this takes a capability, which the command lacks."""
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


def _destination(call: Call) -> tuple[int, Address, int]:
    raw = call.memory("address", max(0, min(call.integer("length"), 24)))
    family = int.from_bytes(raw[:2], sys.byteorder)
    if family not in SOCKADDR_BYTES or len(raw) < SOCKADDR_BYTES[socket.AddressFamily(family)]:
        raise OSError(errno.EACCES, "not an internet address")
    address = ip_address(raw[4:8] if family == socket.AF_INET else raw[8:24])
    if address.is_unspecified:  # The kernel takes it for loopback.
        address = ip_address("127.0.0.1" if family == socket.AF_INET else "::1")
    return family, address, int.from_bytes(raw[2:4])


def _plain(address: Address) -> Address:
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _open_flags(call: Call, fd: int) -> int:
    words = Path(call.process, "fdinfo", str(fd)).read_text().split()
    return int(words[words.index("flags:") + 1], 8)


def _servers(address: Address, port: int) -> Iterator[int]:
    """The inode of each socket on this machine that might take such a connection."""
    for table in Path("/proc/net").glob("tcp*"):
        with table.open() as rows:
            next(rows)
            for row in map(str.split, rows):
                if row[3] != LISTENING:  # Those come first.
                    break
                words, _, their_port = row[1].partition(":")
                if int(their_port, 16) == port and _takes(_from_table(words), address):
                    yield int(row[9])


def _takes(bound: Address, address: Address) -> bool:
    return bound == address or (bound.is_unspecified and bound.version >= address.version)


def _from_table(words: str) -> Address:
    """The table prints an address as 32-bit words in the machine's byte order."""
    values = (int(words[start : start + 8], 16) for start in range(0, len(words), 8))
    return _plain(ip_address(b"".join(value.to_bytes(4, sys.byteorder) for value in values)))


def _write_to_pipe(link: Path, line: bytes) -> None:
    """Never to a file, which the caller may have opened only to read."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        pinned = os.open(link, os.O_PATH)
        opened.callback(os.close, pinned)
        target = Path(f"/proc/self/fd/{pinned}")
        if str(target.readlink()).startswith("pipe:"):
            pipe = os.open(target, os.O_WRONLY | os.O_NONBLOCK)
            opened.callback(os.close, pipe)
            os.write(pipe, line)
