"""The `box` object of a cell. Each call goes to the box, which checks it as the agent's own."""

import base64
import linecache
import mimetypes
import os
import select
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import msgspec

from agentbox.errors import TooLarge, error_for
from agentbox.harness import wire
from agentbox.harness.child.streams import INTERRUPTS


class Channel:
    """The pipes to the box. One call at a time, from any thread."""

    def __init__(self, replies: int, calls: int) -> None:
        self._replies = replies
        self._calls = calls
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._last = 0
        self._arrivals = select.poll()
        self._arrivals.register(replies, select.POLLIN)

    def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if os.getpid() != self._pid:
            raise RuntimeError("`box` works only in the kernel's own process")
        with self._lock:
            self._last += 1
            self._send(wire.Call(self._last, name, msgspec.Raw(msgspec.json.encode(arguments))))
            while (reply := self._receive()).id != self._last:
                pass  # It answers a call that was interrupted.
        if reply.status != 200:
            raise error_for(reply.status, reply.value)
        return reply.value

    def _send(self, call: wire.Call) -> None:
        rest = memoryview(wire.frame(call))
        if len(rest) > wire.MAX_MESSAGE_BYTES:
            raise TooLarge(f"A call may carry {wire.MAX_MESSAGE_BYTES >> 20} MiB. Send less.")
        with INTERRUPTS.deferred():
            while rest:
                rest = rest[os.write(self._calls, rest) :]

    def _receive(self) -> wire.Reply:
        self._arrivals.poll()
        with INTERRUPTS.deferred():
            body = self._read(int.from_bytes(self._read(wire.HEADER_BYTES)))
        return msgspec.json.decode(body, type=wire.Reply)

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (chunk := os.read(self._replies, min(size - len(data), 1 << 16))):
                raise ConnectionError("the box has hung up")
            data += chunk
        return data


class Pod:
    """Paths start at the pod's root, such as /notes/today.json."""

    def __init__(self, channel: Channel, *, own: bool) -> None:
        self._channel = channel
        self._own = own

    def _call(self, verb: str, **fields: object) -> Any:
        return self._channel.call(f"pod.{verb}", {"own": self._own, **fields})

    def read(self, path: str) -> Any:
        """JSON as data, text as str, and anything else as bytes."""
        document = self._call("read", path=path)
        body = base64.b64decode(document["body"])
        media_type = document["content_type"]
        try:
            if media_type.partition(";")[0].endswith("json"):
                return msgspec.json.decode(body)
            return body.decode("utf-8-sig") if media_type.startswith("text/") else body
        except ValueError:
            return body

    def write(self, path: str, data: Any, content_type: str | None = None) -> str:
        """Store str, bytes, or other data as JSON, and give the resource's URL."""
        named = "application/ld+json" if path.endswith(".jsonld") else mimetypes.guess_type(path)[0]
        if isinstance(data, str):
            body = data.encode()
            usual = named or "text/plain"
        elif isinstance(data, bytes | bytearray):
            body = bytes(data)
            usual = named or "application/octet-stream"
        else:
            linked = isinstance(data, dict) and "@context" in data
            body = msgspec.json.encode(data)
            usual = "application/ld+json" if linked else "application/json"
        return str(self._call("write", path=path, body=body, content_type=content_type or usual))

    def list(self, path: str = "/") -> Any:
        """The paths in a container."""
        return self._call("list", path=path)

    def delete(self, path: str) -> None:
        self._call("delete", path=path)


class Box(SimpleNamespace):
    def __init__(
        self, channel: Channel, calls: dict[str, wire.Signature], variables: dict[str, Any]
    ) -> None:
        self._calls = calls
        if not calls:
            return
        self.pod = Pod(channel, own=False)
        self.own_pod = Pod(channel, own=True)
        for name, signature in calls.items():
            group, _, verb = name.rpartition(".")
            holder = vars(self).setdefault(group, SimpleNamespace()) if group else self
            setattr(holder, verb, _function(channel, name, signature))
        fetch = self.skills.load

        def load(name: str, version: int | None = None) -> Any:
            """Define a stored skill's function in this kernel, and give it."""
            variables[name] = define(name, fetch(name, version)["body_python"])
            return variables[name]

        self.skills.load = load

    def __repr__(self) -> str:
        pod = ["pod.read(path)", "pod.write(path, data, content_type)", "pod.list(path)"]
        pod += ["pod.delete(path)", "own_pod: the same calls on your own pod"]
        calls = [f"{name}({', '.join(call.parameters)})" for name, call in self._calls.items()]
        return "\n".join(f"box.{line}" for line in pod + calls)


def _function(channel: Channel, name: str, signature: wire.Signature) -> Callable[..., Any]:
    def call(*values: Any, **named: Any) -> Any:
        arguments = dict(zip(signature.parameters, values, strict=False))
        if len(arguments) < len(values) or arguments.keys() & named:
            raise TypeError(f"call it as box.{name}({', '.join(signature.parameters)})")
        return channel.call(name, arguments | named)

    call.__name__ = call.__qualname__ = f"box.{name}"
    call.__doc__ = f"({', '.join(signature.parameters)})\n\n{signature.doc}"
    return call


def define(name: str, body: str) -> Any:
    """A skill's function, with globals of its own, so that it works the same in every kernel."""
    filename = f"<skill {name}>"
    linecache.cache[filename] = (len(body), None, body.splitlines(keepends=True), filename)
    namespace: dict[str, Any] = {"__name__": "__main__"}
    exec(compile(body, filename, "exec"), namespace)
    return namespace[name]
