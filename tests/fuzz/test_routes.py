"""The routes that are no operations, with a spoilt body, query or header and the rest sound."""

import json
import zipfile
from base64 import b64encode
from contextlib import closing
from hashlib import sha256
from io import BytesIO
from urllib.parse import quote, urlsplit

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api.access import CreateToken
from agentbox.api.agent_additions import UploadSkills
from agentbox.api.agents import AddAgent
from agentbox.api.console import StartSession
from agentbox.api.pod_browser import PreviewDocument
from agentbox.config.agents import AgentSettings
from tests.access.support import Wire
from tests.access.test_walk import ROUTES
from tests.console.test_sign_in import Browser
from tests.documents.support import pdf
from tests.fuzz.sound import SKILL
from tests.fuzz.support import STRIDE, TEXTS, each_spoilt, examples, spliced
from tests.support import blossom
from tests.support.long import long
from tests.triggers.support import add

# aiohttp's warnings quote the spoilt header, and pytest-xdist cannot pass on every such text.
pytestmark = [long, pytest.mark.filterwarnings("ignore:::aiohttp.multipart")]

ID = "ab" * 32
JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
FORM = (
    b'--a\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nuser_data\r\n--a\r\n'
    b'Content-Disposition: form-data; name="file"; filename="a.txt"\r\n'
    b"Content-Type: text/plain\r\n\r\nhello\r\n--a--\r\n"
)
PARTS = [
    {"type": "text", "text": "a"},
    {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    {"type": "file", "file": {"file_data": "data:text/plain,a", "filename": "a.txt"}},
]
COMPLETION = {
    "model": "talker",
    "messages": [{"role": "system", "content": "a"}, {"role": "user", "content": PARTS}],
    "stream_options": {"include_usage": True},
}
GREETING = {"protocolVersion": "2025-06-18", "capabilities": {}}
GREETING |= {"clientInfo": {"name": "a", "version": "1"}}
TOOL_CALL = {"name": "memory_search", "arguments": {"query": "a"}, "_meta": {"progressToken": 1}}
MCP = [
    {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": GREETING},
    {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": TOOL_CALL},
]
CHANNEL = {"type": "WebSocketChannel2023", "topic": "{pod}", "endAt": "2100-01-01T00:00:00Z"}

# For each route that takes a body: its method and target, its headers, and bodies that it accepts.
REQUESTS = {
    "POST /": (
        "POST /",
        {"Content-Type": "application/nostr+json+rpc"},
        [{"method": "banevent", "params": [ID, "a"]}],
    ),
    "POST /mcp": ("POST /mcp", JSON | {"Mcp-Protocol-Version": "2025-06-18"}, MCP),
    "POST /v1/chat/completions": ("POST /v1/chat/completions", JSON, [COMPLETION]),
    "POST /v1/agents/{name}/chat/stream": (
        "POST /v1/agents/assistant/chat/stream",
        JSON,
        [{"text": "/status", "attachments": []}],
    ),
    "POST /v1/agents/{name}/files": (
        "POST /v1/agents/assistant/files?filename=a.txt",
        {"Content-Type": "text/plain; charset=utf-8"},
        [b"a"],
    ),
    "POST /v1/files": (
        "POST /v1/files",
        {"Content-Type": "multipart/form-data; boundary=a"},
        [FORM],
    ),
    "POST /v1/hooks/{token}": (
        "POST {hook}?a=b",
        {"Content-Type": "application/json; charset=utf-8", "X-GitHub-Event": "a", "Svix-Id": ""},
        [{"a": [1]}],
    ),
    "POST /v1/work/artifacts": ("POST /v1/work/artifacts", {}, [b"a"]),
    "POST /v1/work/pieces": ("POST /v1/work/pieces", {}, [msgspec.msgpack.encode([b"a", b"b"])]),
    "PUT /v1/pod/import": (
        "PUT /v1/pod/import?path=/a.ttl&bases=http://a/&owner={owner}",
        {"Content-Type": "text/turtle"},
        [b"<http://a/#a> <#b> <#c> ."],
    ),
    "* /upload": ("PUT /upload", {"Content-Type": "text/plain", "X-SHA-256": "{digest}"}, [b"a"]),
    "* /pods/.notifications/": (
        "POST /pods/.notifications/",
        {"Content-Type": "application/ld+json"},
        [CHANNEL],
    ),
}
READS = {
    "GET /v1/events.jsonl": "GET /v1/events.jsonl?since=1&kind=a&follow=false",
    "GET /v1/pod/export": "GET /v1/pod/export?owner={owner}",
    "* /list/{key}": "GET /list/{owner}?limit=1&cursor=",
}
LEFT_TO_OTHER_TESTS = {
    "test_logins.py": [route for route in ROUTES if route.startswith("POST /oidc/")],
    "test_wire.py": ["* /pods/{path}"],
    "test_replies.py, since the request is only passed on": ["* /gateway/{path}"],
    "tests/work/sync, since only a peer gets as far as the body": ["POST /v1/work/transfers"],
    "tests/payments": ["POST /v1/pay/deposit", "POST /v1/pay/sales/{key}/close"],
    "they read no body": [
        *("* /{name}", "* /files/{secret}/{name}"),
        *("* /pods/.storage/{pod}", "* /pods/.notifications/{token}"),
    ],
}
ODD_BYTES = [b"", b"\xff", b"\xc2\xb2", b"9" * 5000, b'"', b";", b"; charset=idna", b"; a*=b''%ff"]
CHARSETS = [b"a/b; charset=" + name for name in (b"utf-7", b"unicode_escape", b"hex", b"punycode")]
BODY_PIECES = [b"\r\n", b"--a", b'"', b"\\ud800", b"+2AA-", b"[" * 2000, b"\xdd\xff\xff\xff\xff"]
BODY_PIECES += [b"\r\nContent-Transfer-Encoding: base64", b"; filename*=a''%ff", b"_charset_"]


class Caller:
    """Sends a route's requests with a credential that it takes."""

    def __init__(self, box):
        self.box = box
        box.call(AddAgent("talker", AgentSettings(endpoint=f"{box.mock}/v1", model="a")))
        self.tokens = {"/mcp": box.call(CreateToken("assistant")).token}
        self.tokens["/v1/files"] = box.call(StartSession()).token
        self.hook = add(box, webhook=True)

    def status(self, line, headers, body):
        box, operator = self.box, self.box.operator
        if not isinstance(body, bytes):
            body = json.dumps(body).replace("{pod}", box.pod).encode()
        digest = sha256(body).hexdigest()
        known = {"hook": urlsplit(self.hook.url).path, "owner": operator.pubkey, "digest": digest}
        method, target = line.format_map(known).split()
        headers = {name: digest if sent == "{digest}" else sent for name, sent in headers.items()}
        credential = self.tokens.get(target, operator)
        if verb := {"upload": "upload", "list": "list"}.get(target.split("/")[1]):
            headers, credential = blossom.token(operator, verb, ["x", digest]) | headers, None
        with closing(Wire(box)) as wire:
            status, answer = wire.send(method, target, credential, body, headers)
        if status == 429 and "{hook}" in line:
            self.hook = add(box, webhook=True)
        assert status != 500, (line, headers, body[:600], answer)
        return status


@pytest.fixture(scope="module")
def caller(target):
    return Caller(target)


def test_every_route_that_can_take_a_body_is_fuzzed():
    others = {route for routes in LEFT_TO_OTHER_TESTS.values() for route in routes}
    takes_one = {route for route in ROUTES if route.split()[0] not in ("GET", "OPTIONS", "DELETE")}
    assert takes_one - READS.keys() == REQUESTS.keys() | others


def sound_request(route):
    line, headers, bodies = REQUESTS.get(route) or (READS[route], {}, [b""])
    return line, headers, bodies[0]


@pytest.mark.parametrize("route", [*REQUESTS, *READS])
def test_no_header_or_query_makes_a_route_fail(caller, route):
    line, headers, body = sound_request(route)
    assert caller.status(line, headers, body) < 300
    for name in (*headers, "Content-Encoding"):
        sound = headers.get(name, "").encode()
        for value in (*ODD_BYTES, *(sound + odd for odd in ODD_BYTES), *CHARSETS):
            caller.status(line, headers | {name: value}, body or b"")
    for field in line.partition("?")[2].split("&") if "?" in line else ():
        for text in TEXTS:
            bad = quote(text, safe="", errors="surrogatepass")
            caller.status(line.replace(field, f"{field.partition('=')[0]}={bad}"), headers, body)


@pytest.mark.parametrize("route", REQUESTS)
def test_no_value_in_a_body_makes_a_route_fail(caller, route):
    line, headers, bodies = REQUESTS[route]
    for body in each_spoilt(*(b for b in bodies if not isinstance(b, bytes)), stride=STRIDE):
        caller.status(line, headers, body)


@pytest.mark.parametrize("route", REQUESTS)
@examples(30)
@given(st.data())
def test_no_bytes_in_a_body_make_a_route_fail(caller, route, data):
    line, headers, body = sound_request(route)
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    caller.status(line, headers, data.draw(spliced(body, pieces=BODY_PIECES)))


@pytest.mark.parametrize("charset", CHARSETS)
def test_a_webhook_takes_text_that_its_character_set_cannot_give(caller, charset):
    for body in (rb"\ud800", b"+2AA-", b"\xff"):
        caller.hook = add(caller.box, webhook=True)
        assert caller.status("POST {hook}", {"Content-Type": charset}, body) == 202


def test_a_browsers_proof_with_any_claim_is_taken_or_refused(target):
    browser = Browser(target)
    for name in ("jti", "htm", "htu", "iat", "nonce", "ath"):
        for value in [*each_spoilt("a"), "http://[", "http://a:99999/", float("nan")]:
            if value != "\ud800":  # The library that signs cannot write it.
                headers = browser.headers("GET", "/v1/status", **{name: value})
                assert target.http("GET", "/v1/status", headers=headers).status_code in (
                    200,
                    400,
                    401,
                )


def zipped(name, content):
    with zipfile.ZipFile(file := BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


@st.composite
def changed(draw, sound):
    """With a few bytes changed in place, since a zip or PDF file is read by its offsets."""
    data = bytearray(sound)
    for _ in range(draw(st.integers(1, 3))):
        data[draw(st.integers(2, len(data) - 1))] = draw(st.sampled_from([0, 1, 12, 14, 47, 255]))
    return bytes(data)


@examples(100)
@given(changed(zipped("tides/SKILL.md", SKILL)))
def test_any_zip_file_of_skills_is_added_or_refused(target, caller, file):
    files = [{"path": "a.zip", "content": b64encode(file).decode()}]
    with closing(Wire(target)) as wire:
        assert wire.call(UploadSkills, {"files": files}, target.operator)[0] < 500


@pytest.fixture(scope="module")
def documents():
    word = '<w:document xmlns:w="a"><w:p><w:t>a</w:t></w:p><w:tr><w:tc/></w:tr></w:document>'
    return {"a.docx": zipped("word/document.xml", word), "a.pdf": pdf("a")}


@examples(100)
@given(st.sampled_from(["a.docx", "a.pdf"]), st.data())
def test_any_document_has_a_preview_or_says_why_not(target, documents, name, data):
    body, headers = data.draw(changed(documents[name])), {"Content-Type": "text/plain"}
    target.http("PUT", target.pod + name, target.operator, body, headers).raise_for_status()
    preview = target.call(PreviewDocument(f"/{name}"))
    assert preview.kind == "extract" or preview.text
