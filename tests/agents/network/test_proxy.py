"""Every request is for a listener of the test's own. The box takes 127.0.0.2 to be public."""

import base64
import gzip
import json
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import uvloop
from yarl import URL

from agentbox.api.agents import Chat, GetAgentLog, PauseAgent
from agentbox.api.governance import DecideApproval, ListApprovals, RevokeRule
from agentbox.core import outbound
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.long import long
from tests.support.outside import missing

PUBLIC = "127.0.0.2"
NAMES = {"site.test": PUBLIC, "other.test": PUBLIC, "inner.test": "127.0.0.1"}
SHELL = ["bash", "-c", 'eval "$(tail -n 1)" 2>&1; echo .']


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """The names that the box has looked up. None goes to a real resolver."""
    names = []

    async def getaddrinfo(_, host, port, **options):
        names.append(host)
        options["flags"] = socket.AI_NUMERICHOST
        return socket.getaddrinfo(NAMES.get(host, host), port, **options)

    monkeypatch.setattr(uvloop.Loop, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(outbound, "is_public", lambda address: address == PUBLIC)
    return names


@pytest.fixture
def site():
    with socket.create_server((PUBLIC, 0)) as server:
        server.settimeout(20)
        yield server


@pytest.fixture
def web():
    with serving(lambda request: (200, b"hello " + request.body)) as server:
        yield server


@pytest.fixture
def start(start_box):
    def start(*network, sandbox="auto"):
        agent = f"command = {json.dumps(SHELL)}\nnetwork = {json.dumps(network)}\ntools = false"
        return start_box(f'[harness]\nsandbox = "{sandbox}"\n[agents.assistant]\n{agent}\n')

    return start


def run(box, line):
    return box.call(Chat("assistant", line)).text


@contextmanager
def turn(box):
    """Gives the proxy's URL from a program that stays in its turn, so the test can act as it."""
    folder = box.home.workspaces / "assistant"
    line = "echo $HTTPS_PROXY > new; mv new proxy; until rm done; do sleep 0.02; done 2>/dev/null"
    with ThreadPoolExecutor() as pool:
        pool.submit(run, box, line)
        eventually((folder / "proxy").exists)
        try:
            yield URL((folder / "proxy").read_text().strip())
        finally:
            (folder / "proxy").unlink()
            (folder / "done").touch()


def send(proxy, line, rest=b"\r\n"):
    client = socket.create_connection((proxy.host, proxy.port), timeout=20)
    login = base64.b64encode(f"agent:{proxy.password}".encode()).decode()
    head = f"{line} HTTP/1.1\r\nHost: x\r\nProxy-Authorization: Basic {login}\r\n"
    client.sendall(head.encode() + rest)
    return client


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(4096), b""))


def status(proxy, line):
    with send(proxy, line) as client:
        return client.recv(4096).decode().splitlines()[0].partition(" ")[2]


def to(site, host="site.test"):
    return f"CONNECT {host}:{site.getsockname()[1]}"


def decide(box, outcome, **more):
    (asked,) = eventually(lambda: box.call(ListApprovals()).approvals)
    box.call(DecideApproval(asked.code, outcome, **more))
    return asked


@pytest.mark.parametrize("sandbox", ["landlock", "bubblewrap"])
@long
def test_a_listener_on_loopback_is_out_of_reach_with_or_without_the_proxy_until_it_is_named(
    start, web, sandbox
):
    place = f"127.0.0.1:{web.server_port}"
    ways = [f"curl -s --noproxy '' {web.url}", f"curl -s --noproxy '*' {web.url}"]
    box = start(sandbox=sandbox)
    if "No sandbox can start" in (answer := run(box, "true")):
        missing(answer)
    cure = f"agentbox agent set assistant --network {place}"
    for way in ways:
        assert cure in run(box, f"{way} 2>&1 | cat")
    assert box.call(GetAgentLog("assistant")).text.count(cure) == 2
    assert web.requests == []
    box.cli(*cure.split()[1:])
    assert [run(box, way) for way in ways] == ["hello ."] * 2


def test_a_host_is_not_looked_up_until_it_is_approved_which_holds_for_the_turn(
    start, site, looked_up
):
    box = start()
    with turn(box) as proxy, send(proxy, to(site)) as first, send(proxy, to(site)) as second:
        eventually(lambda: box.call(ListApprovals()).approvals)
        assert "site.test" not in looked_up
        assert decide(box, "approve").tool == "network:site.test"
        assert all(b" 200 " in client.recv(4096) for client in (first, second))
        assert status(proxy, to(site)).startswith("200")
    with turn(box) as proxy, send(proxy, to(site)) as client:
        decide(box, "reject")
        assert b"--network site.test" in client.recv(4096)
        assert status(proxy, to(site)).startswith("403")


def test_always_allows_that_host_alone_and_its_tunnels_end_with_the_rule(start, site):
    box = start()
    with turn(box) as proxy, send(proxy, to(site)) as client:
        decide(box, "approve", always_seconds=3600)
        assert b" 200 " in client.recv(4096)
    with turn(box) as proxy, send(proxy, to(site)) as client:
        assert b" 200 " in client.recv(4096)
        box.call(RevokeRule("assistant", "network:site.test"))
        assert client.recv(1) == b""
        for host in ("site.test", "other.test"):
            with send(proxy, to(site, host)):
                assert decide(box, "reject").details == {"host": host}


def test_a_request_that_nobody_answers_is_withdrawn_when_the_turn_ends(start, site):
    box = start()
    with turn(box) as proxy, send(proxy, to(site)):
        eventually(lambda: box.call(ListApprovals()).approvals)
    eventually(lambda: not box.call(ListApprovals()).approvals)


def test_with_public_open_nothing_asks_and_a_name_cannot_lead_to_loopback(start, site, web):
    with turn(start("public")) as proxy:
        assert status(proxy, to(site)).startswith("200")
        for host in ("inner.test", "127.0.0.1", "2130706433"):
            place = f"{host}:{web.server_port}"
            assert f"--network public --network {place}" in status(proxy, f"CONNECT {place}")
        assert status(proxy, f"GET http://inner.test:{web.server_port}/").startswith("403")
    assert web.requests == []


def test_a_tunnel_carries_early_bytes_and_a_half_close(start, site):
    with turn(start("site.test")) as proxy, send(proxy, to(site), b"\r\nearly ") as client:
        assert b" 200 " in client.recv(4096)
        client.sendall(b"late")
        client.shutdown(socket.SHUT_WR)
        with site.accept()[0] as server:
            assert read_all(server) == b"early late"
            server.sendall(b"reply")
        assert read_all(client) == b"reply"


def test_a_tunnel_and_the_token_end_with_the_program(start, site):
    box = start("site.test")
    with turn(box) as proxy, send(proxy, to(site)) as client:
        assert b" 200 " in client.recv(4096)
        bearer = {"Authorization": f"Bearer {proxy.password}"}
        assert box.http("GET", "/v1/memory/k", headers=bearer).status_code == 401
        assert status(proxy.with_password("guess"), to(site)).startswith("407")
        box.call(PauseAgent("assistant"))
        assert client.recv(1) == b""
        assert status(proxy, to(site)).startswith("407")


def test_bad_requests_and_dead_hosts_get_a_reason(start, site):
    box = start("public")
    with turn(box) as proxy:
        for line in ("CONNECT site.test", "CONNECT *.test:1", "GET ftp://site.test/"):
            assert status(proxy, line).startswith("400")
        assert status(proxy, f"GET {box.url}/ready").startswith("200")
        line = to(site)
        site.close()
        assert "cannot be reached" in status(proxy, line)
        assert "cannot be reached" in status(proxy, "GET http://nowhere.test/")


def test_plain_http_passes_whole_but_for_the_token_and_no_redirect_is_followed(start):
    packed = gzip.compress(b"moved")
    reply = 302, packed, {"Location": "/elsewhere", "Content-Encoding": "gzip"}
    with serving(lambda _: reply) as web:
        place = f"inner.test:{web.server_port}"
        body = b"Connection: close\r\nContent-Length: 300000\r\n\r\n" + b"x" * 300_000
        with turn(start(place)) as proxy, send(proxy, f"POST http://{place}/a%2Fb?c", body) as sent:
            answer = read_all(sent)
    (request,) = web.requests
    assert (request.path, request.headers["Host"]) == ("/a%2Fb?c", place)
    assert (len(request.body), request.headers["Proxy-Authorization"]) == (300_000, None)
    assert answer.startswith(b"HTTP/1.1 302")
    assert answer.endswith(packed)


@pytest.mark.parametrize(
    "line",
    [
        "curl -s URL",
        "curl -s --proxytunnel URL",
        "git ls-remote URL",
        f"{sys.executable} -c \"import urllib.request as u; u.urlopen('URL')\"",
    ],
    ids=["curl", "tunnel", "git", "python"],
)
@long
def test_common_tools_find_the_proxy_by_its_variables(start, web, line):
    if not shutil.which(tool := line.split()[0]):
        missing(f"needs {tool}")
    place = f"inner.test:{web.server_port}"
    answer = run(start(place), line.replace("URL", f"http://{place}/"))
    assert web.requests, answer
