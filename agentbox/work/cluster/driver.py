"""The only program that imports Ray. It relays between `link.py` and the nodes.

Ray unpickles what a cluster sends, so this runs in the sandbox. A request is a number, a verb and
its arguments. Its reply is that number, how it went, and a value or the cause.
"""

import os
import sys
import threading
from concurrent.futures import Future
from functools import partial
from typing import Any, NoReturn

import msgspec
import ray
from ray.exceptions import AuthenticationError, RayError

from agentbox.work.cluster.frames import framed

_NODE_ID = "ray.io/node-id"


def seat_class() -> Any:
    """Ray sends a local class by value. So it loads on any node, with any agentbox or none."""

    class Seat:
        """Holds a check's share of a node, and the pipes of the program that runs there."""

        def start(self) -> str:
            import subprocess
            import tempfile

            self.errors = tempfile.TemporaryFile()  # noqa: SIM115
            self.program: Any = subprocess.Popen(
                [sys.executable, "-P", "-m", "agentbox.work.cluster.node"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.errors,
                start_new_session=True,
            )
            return str(ray.get_runtime_context().get_node_id())

        def exchange(self, data: bytes) -> bytes | str:
            """Gives the program's next message, or its last words as text."""
            from contextlib import suppress

            with suppress(BrokenPipeError):
                self.program.stdin.write(data)
                self.program.stdin.flush()
            size = int.from_bytes(self.program.stdout.read(8))
            if 0 < size < 1 << 32 and len(message := self.program.stdout.read(size)) == size:
                return bytes(message)
            self.program.kill()
            self.errors.seek(0)
            return self.errors.read().decode(errors="replace").strip().rpartition("\n")[2]

    return ray.remote(Seat)


class Driver:
    def __init__(self, replies: int) -> None:
        self._replies = os.fdopen(replies, "wb")
        self._writing = threading.Lock()
        self._seat_class = seat_class()
        self._seats: dict[int, Any] = {}

    def connect(self, address: str) -> None:
        ray.init(address, log_to_driver=False)

    def nodes(self) -> list[tuple[str, str, float, int]]:
        return [
            (
                node["NodeID"],
                node["NodeManagerHostname"],
                node["Resources"].get("CPU", 0),
                int(node["Resources"].get("memory", 0)) >> 20,
            )
            for node in ray.nodes()  # type: ignore[no-untyped-call]
            if node["Alive"]
        ]

    def open(self, seat: int, cpus: int, memory_mb: int, where: str) -> Any:
        """`where` selects among the nodes' ids, in Ray's syntax."""
        self._seats[seat] = self._seat_class.options(
            num_cpus=cpus,
            memory=memory_mb << 20,
            label_selector={_NODE_ID: where} if where else None,
            scheduling_strategy="SPREAD",
        ).remote()
        return self._seats[seat].start.remote().future()

    def exchange(self, seat: int, data: bytes) -> Any:
        return self._seats[seat].exchange.remote(data and framed(data)).future()

    def close(self, seat: int) -> None:
        if seat in self._seats:
            ray.kill(self._seats.pop(seat))

    def serve(self) -> None:
        verbs: list[Any] = [self.connect, self.nodes, self.open, self.exchange, self.close]
        by_name = {verb.__name__: verb for verb in verbs}
        requests = sys.stdin.buffer
        while size := int.from_bytes(requests.read(8)):
            number, verb, arguments = msgspec.msgpack.decode(requests.read(size))
            try:
                result = by_name[verb](*arguments)
            except Exception as error:
                self._give_up(error)
            if isinstance(result, Future):
                result.add_done_callback(partial(self._finished, number))
            else:
                self._reply(number, "done", result)
        ray.shutdown()

    def _finished(self, number: int, result: Future[Any]) -> None:
        try:
            self._reply(number, "done", result.result())
        except RayError as error:
            self._reply(number, "lost", type(error).__name__)
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> NoReturn:
        kind = "refused" if isinstance(error, AuthenticationError) else "broken"
        self._reply(0, kind, " ".join(str(error).split())[-400:] or type(error).__name__)
        os._exit(1)  # Ray's threads would hold it up.

    def _reply(self, number: int, outcome: str, value: object) -> None:
        with self._writing:
            self._replies.write(framed(msgspec.msgpack.encode((number, outcome, value))))
            self._replies.flush()


if __name__ == "__main__":
    replies = os.dup(1)
    os.dup2(2, 1)  # Ray prints.
    Driver(replies).serve()
