"""A kernel: it answers the box's requests, one at a time, until the box hangs up."""

import contextlib
import faulthandler
import gc
import os
import resource
import socket
import sys

import msgspec

from agentbox.harness import wire
from agentbox.harness.child import streams
from agentbox.harness.child.box import Box, Channel
from agentbox.harness.child.shell import PACKAGES, Shell, failure


def set_up(shell: Shell, setup: wire.Setup, channel: Channel) -> None:
    shell.provide("box", Box(channel, setup.calls, shell.user_ns))
    # The supervisor would end the kernel. This raises MemoryError first, and the state survives.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (setup.memory_mb << 20,) * 2)
    sys.path[:0] = ["", PACKAGES]
    os.environ["PYTHONPATH"] = os.pathsep.join([PACKAGES, *filter(None, [os.getenv("PYTHONPATH")])])
    gc.freeze()


def answer(shell: Shell, request: wire.Request, channel: Channel) -> wire.Answer:
    match request:
        case wire.Execute(code):
            return shell.execute(code)
        case wire.ListVars():
            return shell.list_variables()
        case wire.Inspect(name):
            return shell.inspect(name)
        case wire.Setup():
            set_up(shell, request, channel)
            return wire.Answer()


def main() -> None:
    box = socket.socket(fileno=int(sys.argv.pop()))
    box.set_inheritable(False)
    shell = Shell.make()
    pid = os.getpid()
    channel = Channel(*streams.take_over())
    faulthandler.enable(2)
    decode = msgspec.json.Decoder(wire.Request).decode
    while True:
        header, pipes, _, _ = socket.recv_fds(box, wire.HEADER_BYTES, 2)
        if not header:
            return
        request = decode(box.recv(int.from_bytes(header), socket.MSG_WAITALL))
        streams.switch(pipes)
        try:
            with streams.INTERRUPTS.allowed():
                reply = answer(shell, request, channel)
        except BaseException as error:
            reply = wire.Answer(error=failure(error))
        streams.flush()
        if os.getpid() != pid:  # The cell forked, and this is the copy.
            os._exit(0)
        box.sendall(wire.frame(reply))


if __name__ == "__main__":
    main()
