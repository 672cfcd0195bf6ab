"""No secret appears in a log, an error, a metric, a trace or a child's environment."""

import json
import secrets
import socket
import sys
from contextlib import closing, suppress

import msgspec
import psutil
from msgspec import inspect

from agentbox.api.access import CreateToken
from agentbox.api.agents import Chat, GetAgentLog
from agentbox.api.console import ListLearned, StartSession
from agentbox.api.harness import KernelExec
from agentbox.api.knowledge import QueryGraph
from agentbox.api.payments import GetWallet
from agentbox.api.system import ListActivity
from agentbox.config.payments import WALLET_SECRET
from agentbox.errors import AgentboxError
from agentbox.identity.rights import Right
from agentbox.identity.secrets import Secrets
from agentbox.nostr import nip19
from agentbox.nostr.keys import SecretKey
from agentbox.work.checkout.repository import Repository
from tests.access.support import Wire, example, example_of
from tests.harness.support import API_KEY
from tests.support.box import BoxProcess
from tests.support.long import long
from tests.support.outside import missing

BLABS = "import os, sys; print(*os.environ.values(), file=sys.stderr); sys.exit(1)"
CONFIG = f"""
[agents.assistant]
[agents.blabs]
command = {json.dumps([sys.executable, "-c", BLABS])}
env = ["STORED_KEY", "INHERITED_KEY"]
"""


@long
def test_no_secret_appears_in_what_the_box_shows_or_hands_to_its_children(tmp_path):
    def show(operation, credential=None):
        try:
            shown.append(msgspec.json.encode(box.call(operation, credential)).decode())
        except AgentboxError as error:
            shown.append(str(error))
        return shown[-1]

    stored, inherited, unlisted, unused = (secrets.token_hex(12) for _ in range(4))
    box, wallet, shown = BoxProcess(tmp_path / "home", CONFIG), SecretKey.generate(), []
    box.environment |= {"INHERITED_KEY": inherited, "UNLISTED_KEY": unlisted}
    Secrets(box.home).set("STORED_KEY", stored)
    Secrets(box.home).set("UNUSED_KEY", unused)
    box.start()
    try:
        connection = f"{wallet.pubkey}?relay={box.relay}&secret={wallet.secret.hex()}"
        Secrets(box.home).set(WALLET_SECRET, f"nostr+walletconnect://{connection}")
        tokens = [box.call(CreateToken("assistant")).token, box.call(StartSession()).token]
        keys = [key.secret for key in (box.operator, box.agent(), box.agent("blabs"), wallet)]
        known = [stored, inherited, *tokens, *(key.hex() for key in keys)]
        known += [nip19.encode("nsec", key) for key in keys]

        show(GetWallet())
        show(QueryGraph("ASK {}"))
        if "stdout" not in show(KernelExec("import os; print(os.environ)"), tokens[0]):
            missing(shown[-1])
        assert "[SECRET]" in show(Chat("blabs", "hello")) + show(GetAgentLog("blabs"))
        for child in psutil.Process(box.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                shown.append(f"{child.environ()} {child.cmdline()}")

        box.call(KernelExec(f"print(*{known}); raise ValueError({known})"))
        for secret in known:  # As a header that is wrapped or pasted wrongly, and in a URL.
            for head in (f"GET / HTTP/1.1\r\nBearer {secret}", f"GET /{secret} x HTTP/1.1"):
                with socket.create_connection(("127.0.0.1", box.port)) as raw:
                    raw.sendall(f"{head}\r\n\r\n".encode())
                    assert b" 400 " in raw.recv(20)
            shown.append(box.http("GET", "/v1/status", None, "", {"Authorization": secret}).text)
        show(ListLearned())
        show(ListActivity(1000))
        shown.append(box.http("GET", "/metrics", box.operator).text)
    finally:
        box.stop()
    for text in (*shown, box.output()):
        assert not [secret for secret in (*known, unlisted, unused) if secret in text], text[:2000]


def test_a_secret_given_in_the_wrong_place_comes_back_in_no_error(world):
    nsec = nip19.encode("nsec", world.operator.secret)
    names = {"key", "agent", "name", "id", "urn", "alias", "address", "to", "namespace", "space"}
    with closing(Wire(world)) as wire:
        for kind in world.core.operations.handlers:
            if kind.route.method == "GET":
                for name in names.intersection(kind.__struct_fields__):
                    status, body = wire.call(kind, example(kind, **{name: nsec}), world.operator)
                    assert status < 400 or nsec[10:40] not in body.decode(), (kind, body)


def test_a_secret_in_any_field_of_an_agents_call_stays_out_of_the_activity_log(world, wire):
    for kind in world.core.operations.handlers:
        if kind.route.right is Right.ACT and kind.route.has_body:
            for field in inspect.type_info(kind).fields:
                sound = example_of(field.type)
                if field.name not in ("session", "query") and sound in ("x", ["x"], {}):
                    value = {str: API_KEY, list: [API_KEY], dict: {"a": API_KEY}}[type(sound)]
                    wire.call(kind, example(kind, **{field.name: value}), world.tokens["agent"])
    entries = world.call(ListActivity(1000)).events
    assert len(entries) > 30 and not [entry for entry in entries if API_KEY in str(entry)]


def test_git_is_not_given_the_boxs_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("UNLISTED_KEY", "for the box alone")
    seen = Repository(tmp_path / "repository", tmp_path).git("-c", "alias.env=!env", "env")
    names = {line.partition(b"=")[0] for line in seen.splitlines()}
    assert b"GIT_DIR" in names and b"UNLISTED_KEY" not in names
