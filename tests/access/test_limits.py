"""docs/limits.md is true to the code, and what is past a limit costs little to refuse."""

import re
import resource
import select
import socket
import sys
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from agentbox.api.console import StartSession
from agentbox.management_api.openapi import openapi
from tests.relay.client import Peer
from tests.support.long import long

ROOT = Path(__file__).parents[2]
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "min": 60, "h": 3600}

# Sizes of batches, caches and buffers, and bounds of formats: no user meets these as a limit.
INTERNAL = {
    "adapters.memory.keywords:MAX_QUERY_STEMS",
    "adapters.memory.keywords:MAX_USED_STEMS",
    "adapters.memory.embedding_model:MAX_CHARS",
    "adapters.memory.embedding_model:MAX_TOKENS",
    "api.payments:MAX_SATS",
    "cli.backup:MAX_GAPS_SHOWN",
    "cli.payments:MAX_DATA_BYTES",
    "cli.shared.terminal:MAX_INPUT_BYTES",
    "governance.operations:MAX_PANEL_EVENTS",
    "harness.child.search:MAX_FILE_BYTES",
    "harness.child.shell:MAX_VARIABLES",
    "harness.learning.find_repairs:MAX_CELLS_TO_REPAIR",
    "harness.learning.find_repairs:MAX_CHANGE",
    "harness.learning.find_repairs:MAX_CODE_CHARS",
    "harness.learning.find_repairs:MAX_COMPARISONS",
    "harness.learning.find_repairs:MAX_REPAIR_LINES",
    "harness.kernels.process:MAX_TALKING_CELLS",
    "harness.kernels.pool:MAX_CLEAN_KERNELS",
    "harness.learning.lessons:MAX_ADVICE",
    "harness.kernels.policy:MAX_MATH_THREADS",
    "harness.learning.skills:MAX_EVIDENCE_SECONDS",
    "host.memory_flash:MAX_WAITING",
    "knowledge.elevation.service:MAX_ANSWER_BYTES",
    "knowledge.sparql.index:MAX_SKIPPED_SHOWN",
    "knowledge.elevation.scan:MAX_MATCHES",
    "mesh.protocol.card:MAX_URLS",
    "mesh.protocol.compose:MAX_CLOCK_LEAD_SECONDS",
    "mesh.protocol.sequence:MAX_REASON_CHARS",
    "mesh.phone.inbox_relays:MAX_INBOX_RELAYS",
    "nostr.nip19:MAX_LENGTH",
    "payments.lightning.bolt11:MAX_LENGTH",
    "pod.access.lookups:MAX_REMEMBERED",
    "pod.writer:MAX_SLUG_LENGTH",
    "sandbox.supervisor.plan:MAX_LINKS",
    "work.operations.audit_packet:MAX_LINE_BYTES",
}


def rows():
    """Each row's values, and the constants that the comment at its end names."""
    for line in (ROOT / "docs/limits.md").read_text(encoding="utf-8").splitlines():
        if names := re.search("<!-- (.*) -->", line):
            yield line.split("|")[2].split(";"), names[1].split()


def test_each_value_in_the_table_is_that_of_its_constant():
    for values, names in rows():
        for value, name in zip(values, names, strict=True):
            number, unit = [*value.split(), ""][:2]
            stated = int(number.replace(",", "")) * UNITS.get(unit, 1)
            scale = 1 << 20 if name.endswith("_MB") else 1
            assert stated == resolve_name(f"agentbox.{name}") * scale, name


def test_each_maximum_in_the_code_is_in_the_table():
    found = set()
    for path in (ROOT / "agentbox").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT / "agentbox").with_suffix("").parts)
        for names in re.findall(r"^([A-Z_, ]+) = ", path.read_text(encoding="utf-8"), re.M):
            found |= {f"{module}:{name}" for name in re.findall(r"\bMAX_\w+", names)}
    assert found - {name for _, names in rows() for name in names} == INTERNAL


ENDLESS, HEADROOM = 1 << 30, 400 << 20


def flood(box, head, piece):
    """The status that comes while a gigabyte is offered, and how much was sent before it."""
    with socket.create_connection(("127.0.0.1", box.port), timeout=20) as connection:
        connection.sendall(head.encode())
        sent = 0
        with suppress(ConnectionError):
            while sent < ENDLESS and not select.select([connection], [], [], 0)[0]:
                connection.sendall(piece)
                sent += len(piece)
        return int(connection.recv(12).split()[1]), sent


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap another process")
@long
def test_input_past_a_size_limit_is_refused_early_under_a_memory_cap(start_box):
    box = start_box(process=True)
    pod, token = f"/pods/{box.operator.pubkey}/", box.call(StartSession()).token
    box.http("PUT", pod + "a", box.operator, "<a> <b> <c> .", {"Content-Type": "text/turtle"})
    cap = psutil.Process(box.process.pid).memory_info().data + HEADROOM
    resource.prlimit(box.process.pid, resource.RLIMIT_DATA, (cap, cap))
    block = b"[" * (1 << 16)
    framings = {
        f"Content-Length: {ENDLESS}": block,
        "Transfer-Encoding: chunked": b"%x\r\n%s\r\n" % (len(block), block),
    }
    for route, media_type, limit in (
        ("POST /v1/memory", "application/json", 16 << 20),
        ("POST /v1/console/links/redeem", "application/json", 64 << 10),
        ("POST /v1/pay/deposit", "application/json", 4096),
        ("POST /v1/work/artifacts", "text/plain", 64 << 20),
        (f"PUT {pod}.acl", "text/turtle", 64 << 10),
        (f"PATCH {pod}a", "text/n3", 4 << 20),
        (f"PUT {pod}container/", "text/turtle", 16 << 20),
    ):
        for framing, piece in framings.items():
            head = f"{route} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n"
            status, sent = flood(
                box, f"{head}Content-Type: {media_type}\r\n{framing}\r\n\r\n", piece
            )
            assert status == 413 and sent < limit + (64 << 20), (route, framing, status, sent)
    for head in ("GET /", "GET / HTTP/1.1\r\nAuthorization: Nostr "):
        status, sent = flood(box, head, block)
        assert status == 400 and sent < 64 << 20, head
    relay = Peer(box.relay, box.operator)
    with relay.socket, pytest.raises(ConnectionClosed):
        relay.socket.send(block for _ in range(ENDLESS // len(block)))
    assert box.http("GET", "/ready").status_code == 200
    assert "Traceback" not in box.output()


def test_a_stranger_cannot_make_the_box_build_its_openapi_document_again_and_again(box):
    box.http("GET", "/v1/openapi.json")
    built = openapi.cache_info().misses
    assert box.http("GET", "/v1/openapi.json", headers={"Host": "any.example"}).json()["paths"]
    assert openapi.cache_info().misses == built
