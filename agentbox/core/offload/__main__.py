"""The process that `worker.py` starts. It ends when the box closes the pipe or dies.

Jobs come by pickle, since the worker trusts the box. The box does not trust the worker, so an
answer is an HTTP status, a length, and the job's result or its error's text in MessagePack.
"""

import contextlib
import os
import pickle
import resource
import signal
import sys

import msgspec

from agentbox.core.offload import cost
from agentbox.errors import AgentboxError


def main() -> None:
    cost.in_worker = True
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    memory_bytes = int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Parsers' warnings would quote documents.
    os.write(answers.fileno(), b"\n")  # Tells the box that it has started.
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        job, args, kwargs, seconds = pickle.load(sys.stdin.buffer)
        signal.alarm(seconds)  # Unhandled, so it ends even a call into Rust.
        try:
            status = 200
            result = job(*args, **kwargs)
        except AgentboxError as error:
            status = error.status
            result = str(error).encode(errors="replace").decode()
        answer = msgspec.msgpack.encode(result)
        signal.alarm(0)
        answers.write(status.to_bytes(2) + len(answer).to_bytes(4) + answer)
        answers.flush()


if __name__ == "__main__":
    main()
