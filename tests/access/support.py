"""A box with one caller of each standing, and an input for every operation."""

import json
from contextlib import closing
from hashlib import sha256
from http.client import HTTPConnection
from urllib.parse import quote, urlencode

import msgspec
from msgspec import inspect

from agentbox.api.access import CreateToken, RevokeToken, UnpairDevice
from agentbox.api.agents import AddAgent, PauseAgent, RemoveAgent
from agentbox.api.console import StartSession
from agentbox.api.relay import ManageRelay
from agentbox.api.slots import AddTenant
from agentbox.nostr import nip98
from agentbox.nostr.keys import SecretKey
from tests.mesh.support import enrol
from tests.solid_apps.support import App
from tests.support.box import ThreadedBox


def populate(box, folder):
    """Gives each caller's key, and each caller's bearer token. The box never dials its peer."""
    peer = ThreadedBox(folder / "peer").start()
    enrol(us=box, bob=peer)
    peer.stop()
    for name in ("other", "removed", "paused"):
        box.call(AddAgent(name))
    keys = {
        "operator": box.operator,
        "agent": box.agent("other"),
        "device": box.device(),
        "member": box.member(),
        "peer": peer.operator,
        "peer's agent": peer.agent(),
        "tenant": SecretKey.generate(),
        "stranger": SecretKey.generate(),
        "unpaired device": box.device(),
        "banned device": box.device(),
        "removed agent": box.agent("removed"),
    }
    tokens = {
        name: box.call(StartSession(), keys[name]).token
        for name in ("operator", "device", "unpaired device", "banned device")
    }
    tokens["agent"] = box.call(CreateToken("other")).token
    tokens["removed agent"] = box.call(CreateToken("removed")).token
    tokens["paused agent"] = box.call(CreateToken("paused")).token
    tokens["revoked token"] = (revoked := box.call(CreateToken("other"))).token
    tokens["stranger"] = "abx_" + "a" * 43
    box.call(AddTenant(keys["tenant"].pubkey, ("memory",)))
    box.call(RevokeToken(revoked.id))
    box.call(UnpairDevice(keys["unpaired device"].pubkey))
    box.call(ManageRelay("banpubkey", [keys["banned device"].pubkey]))
    box.call(RemoveAgent("removed"))
    box.call(PauseAgent("paused"))
    return keys, tokens


class Wire:
    """One connection that sends what it is given, however wrong."""

    def __init__(self, box):
        self._url = box.url
        self._connection = HTTPConnection("127.0.0.1", box.port, timeout=20)

    def send(self, method, target, credential=None, body=b"", headers=()):
        """The status and the body. The credential is a key, a token or a Solid app."""
        headers = dict(headers)
        if isinstance(credential, SecretKey):
            url, digest = self._url + target, sha256(body).hexdigest()
            headers["Authorization"] = nip98.authorization(credential, method, url, digest)
        elif isinstance(credential, App):
            headers |= credential.headers(method, self._url + target)
        elif credential:
            headers["Authorization"] = f"Bearer {credential}"
        self._connection.request(method, target, body, headers)
        with closing(self._connection.getresponse()) as response:
            if response.getheader("Content-Type") == "text/event-stream":  # It may never end.
                self._connection.close()
                return response.status, b""
            return response.status, response.read()

    def call(self, kind, fields, credential):
        route, rest = kind.route, dict(fields)
        named = {name: quote(_in_a_url(rest.pop(name)), safe="") for name in route.parameters}
        target = route.path.format_map(named)
        if route.has_body:
            return self.send(route.method, target, credential, json.dumps(rest).encode())
        query = urlencode({name: _in_a_url(value) for name, value in rest.items()})
        return self.send(route.method, f"{target}?{query}".rstrip("?"), credential)

    def close(self):
        self._connection.close()


def _in_a_url(value):
    return (value if isinstance(value, str) else json.dumps(value)).encode(errors="surrogatepass")


def example(kind, /, **given):
    """The fields that an operation or its path requires, each with a value that its type allows."""
    info = inspect.type_info(kind)
    in_path = {f.name: example_of(f.type) for f in info.fields if f.name in kind.route.parameters}
    return example_of(info) | in_path | given


def operation(kind, /, **given):
    return msgspec.convert(example(kind, **given), kind)


def example_of(kind):
    match kind:
        case inspect.Metadata():
            return example_of(kind.type)
        case inspect.UnionType():
            return example_of(kind.types[0])
        case inspect.StructType():
            return {f.encode_name: example_of(f.type) for f in kind.fields if f.required}
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.IntType() | inspect.FloatType():
            return max(kind.ge or 1, 1)
        case inspect.BoolType():
            return False
        case inspect.ListType() | inspect.VarTupleType():
            return [example_of(kind.item_type)]
        case inspect.BytesType():
            return ""
        case inspect.DictType():
            return {}
    return "a" * 64 if getattr(kind, "pattern", None) == "^[0-9a-f]{64}$" else "x"
