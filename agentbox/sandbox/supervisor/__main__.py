"""Run one plan. The only argument is a socket to the box, whose closing ends the sandbox."""

import contextlib
import ctypes
import json
import os
import resource
import select
import signal
import socket
import sys
import time
from pathlib import Path
from typing import NoReturn

from seccompy.notify import Listener

from agentbox.sandbox.supervisor import (
    bubblewrap,
    calls,
    landlock,
    metadata,
    namespaces,
    network,
    scratch,
    syscalls,
)
from agentbox.sandbox.supervisor.plan import (
    INTERRUPT,
    SHARED_MEMORY,
    Access,
    Network,
    Plan,
    access_for,
)
from agentbox.sandbox.supervisor.tree import Tree

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
CHECK_SECONDS = 0.1
CANNOT_RUN, SIGNALLED = 127, 128
MAX_FILE_BYTES = 4 << 30

libc = ctypes.CDLL(None)


def brokered_calls(plan: Plan) -> dict[str, tuple[str, ...]]:
    """Those that the supervisor makes for the command, each with the names of its arguments."""
    on_files = metadata.CALLS if plan.backend == "landlock" else {}
    on_sockets = network.CALLS if plan.network and plan.backend != "none" else {}
    return {**on_files, **on_sockets}


def exec_confined(plan: Plan, access: Access, supervisor: socket.socket) -> NoReturn:
    """In the forked child: confine this process, and turn it into the command."""
    try:
        os.setpgid(0, 0)
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        for number in (signal.SIGINT, signal.SIGPIPE):
            signal.signal(number, signal.SIG_DFL)
        for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, MAX_FILE_BYTES)):
            with contextlib.suppress(ValueError):  # It is lower already.
                resource.setrlimit(limit, (most, most))
        os.chdir(plan.workspace)
        if brokered := brokered_calls(plan):
            listener = syscalls.broker(brokered, uninterrupted=plan.backend == "landlock")
            socket.send_fds(supervisor, [b"."], [listener.fileno()])
        if plan.backend == "bubblewrap":
            command = bubblewrap.command(plan, access)
            os.execve(command[0], command, {})
        if plan.backend == "landlock":
            landlock.confine(plan, access)
        os.execvpe(plan.command[0], plan.command, plan.env)
    except Exception as error:
        reason = getattr(error, "strerror", None) or error
        print(f"cannot run {plan.command[0]}: {reason}", file=sys.stderr, flush=True)
    finally:
        os._exit(CANNOT_RUN)


def with_local_ipc(plan: Plan) -> Plan:
    """The plan as far as this system allows. Without namespaces, there is only TCP on loopback."""
    plan.shared_memory.mkdir()
    if plan.backend != "landlock" or namespaces.enter(plan):
        return plan
    return plan._replace(local_ipc=False, network=plan.network or Network([], ""))


class Supervisor:
    def __init__(self, plan: Plan, box: socket.socket) -> None:
        self.plan = plan
        self.box = box
        self.tree = Tree()
        self.access = access_for(plan)
        if plan.local_ipc and plan.backend == "landlock":
            self.access.writable.append(SHARED_MEMORY)
        self.calls = calls.by_number(brokered_calls(plan))
        self.sockets = network.Sockets(Network(*plan.network)) if plan.network else None
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1)
        if plan.backend == "landlock":
            landlock.drop_capabilities()
        ours, theirs = socket.socketpair()
        self.child = os.fork()
        if self.child == 0:
            exec_confined(plan, self.access, theirs)
        theirs.close()
        self.listeners = [Listener(fd) for fd in socket.recv_fds(ours, 1, 1)[1]]

    def watch(self) -> int:
        """Serve the sandbox until it has to end, and return the command's exit status."""
        exits, wake = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        sources = select.poll()
        for source in (self.box.fileno(), exits, *map(Listener.fileno, self.listeners)):
            sources.register(source, select.POLLIN)
        next_check = time.monotonic() + CHECK_SECONDS
        while (status := self.reap()) is None:
            ready = dict(sources.poll(CHECK_SECONDS * 1000))
            if exits in ready:
                os.read(exits, 4096)
            if self.box.fileno() in ready and not self.read_order():
                break
            for listener in self.listeners:
                if ready.get(listener.fileno(), 0) & select.POLLIN:
                    calls.answer(listener, self.calls, self.perform)
            if time.monotonic() >= next_check:
                if not self.within_limits():
                    break
                next_check = time.monotonic() + CHECK_SECONDS
        if status is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child, signal.SIGKILL)  # At once, so no fork loop escapes.
            return SIGNALLED + signal.SIGKILL
        return status

    def perform(self, call: calls.Call) -> None:
        if self.sockets and call.name in network.CALLS:
            self.sockets.perform(call)
        else:
            metadata.perform(call, self.access.writable)
            call.listener.respond(call.id)

    def reap(self) -> int | None:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == self.child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else SIGNALLED - code
        return None

    def read_order(self) -> bool:
        """Pass an interrupt on. Gives False once the box has closed its socket."""
        if self.box.recv(1) != INTERRUPT:
            return False
        # bwrap itself would die of the signal, and take the sandbox with it.
        wrapper = self.child if self.plan.backend == "bubblewrap" else None
        self.tree.send(signal.SIGINT, spare=wrapper)
        return True

    def within_limits(self) -> bool:
        excess = self.tree.excess(memory_mb=self.plan.memory_mb, processes=self.plan.processes)
        if excess:
            self.box.sendall(excess.encode())
        return excess is None


def main() -> int:
    box = socket.socket(fileno=int(sys.argv[1]))
    box.set_inheritable(False)
    box.setblocking(True)
    size = int.from_bytes(box.recv(4, socket.MSG_WAITALL))
    plan = Plan(*json.loads(box.recv(size, socket.MSG_WAITALL)))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(SIGNALLED + signal.SIGTERM))
    Path(plan.scratch).mkdir(0o700, parents=True)
    try:
        return Supervisor(with_local_ipc(plan) if plan.local_ipc else plan, box).watch()
    finally:
        Tree().end()
        scratch.remove(plan.scratch)


if __name__ == "__main__":
    os._exit(main())  # Nothing is left to flush, and a tidy exit takes a tenth of the whole run.
