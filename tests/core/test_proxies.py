"""Behind a proxy, answers name a public URL and never the address that the box listens on."""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api.access import CreateToken
from agentbox.core.addresses import Addresses
from agentbox.nostr import nip98
from tests.support.box import eventually
from tests.support.long import long
from tests.support.outside import missing

FIRST, SECOND, THIRD = "https://a.example", "https://b.example:8443", "https://a.example/box"
CONFIG = f'[server]\npublic_urls = ["{FIRST}", "{SECOND}", "{THIRD}"]'
CLIENT = {"X-Forwarded-For": "203.0.113.7", "X-Forwarded-Proto": "https"}
SET_UPS = {
    "bare nginx": ({}, FIRST),
    "nginx with $host": ({"Host": "b.example"}, SECOND),
    "nginx with only the sender's address": (CLIENT, FIRST),
    "Apache, or Caddy with Host rewritten": ({"X-Forwarded-Host": "B.example:8443"}, SECOND),
    "two proxies": ({"X-Forwarded-Host": "b.example:8443, inner"}, SECOND),
    "RFC 7239": ({"Forwarded": 'for=192.0.2.1;host="b.example:8443";proto=https, for=x'}, SECOND),
    "Traefik with StripPrefix": ({"Host": "a.example", "X-Forwarded-Prefix": "/box"}, THIRD),
    "Tailscale serve or cloudflared": (CLIENT | {"Host": "b.example:8443"}, SECOND),
    "a default port spelled out": ({"Host": "a.example:443"}, FIRST),
    "a proxy's own login": ({"Authorization": "Basic YTpi"}, FIRST),
    "a name that is not listed": ({"X-Forwarded-Host": "other.example"}, FIRST),
}


def named_base(box, headers):
    return box.http("GET", "/v1/openapi.json", headers=headers).json()["servers"][0]["url"]


def whole(answer):
    return f"{answer.headers.multi_items()} {answer.text}"


def test_an_anonymous_answer_names_the_public_url_that_was_asked_for(start_box):
    box = start_box(CONFIG)
    document = f"/.well-known/did/nostr/{box.operator.pubkey}.json"
    for name, (headers, base) in SET_UPS.items():
        answer = whole(box.http("GET", document, headers=headers))
        assert f'"{base}/pods/' in answer, name
        assert "127.0.0.1" not in answer, name


def test_a_signed_request_is_answered_under_the_url_that_it_was_signed_for(start_box):
    box = start_box(CONFIG)
    inbox = f"/pods/{box.operator.pubkey}/"
    for base in (FIRST, SECOND, THIRD, box.url):
        signature = nip98.authorization(box.operator, "POST", base + inbox, nip98.EMPTY_BODY)
        headers = {"Authorization": signature, "Content-Type": "text/plain"}
        assert box.http("POST", inbox, headers=headers).headers["Location"].startswith(base + inbox)


def test_a_local_program_with_a_token_keeps_the_local_address(start_box):
    box = start_box(CONFIG)
    token = {"Authorization": f"Bearer {box.call(CreateToken('assistant')).token}"}
    assert named_base(box, token) == box.url
    assert named_base(box, token | CLIENT) == FIRST


@given(
    st.dictionaries(
        st.sampled_from(["Host", "Forwarded", "X-Forwarded-Host", "Authorization", "DPoP"]),
        st.builds("{}{}".format, st.sampled_from(["", "Nostr ", "host=", "a.b."]), st.text()),
    )
)
def test_no_header_makes_the_box_name_a_url_that_is_not_listed(headers):
    assert Addresses("127.0.0.1", 8484, [FIRST, SECOND]).base_for(headers) in (FIRST, SECOND)


NGINX = """
user root; daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    server { listen 127.0.0.1:%d; location / { proxy_pass %s; %s } }
}
"""
CADDY = """
{
    admin off
}
http://:%d {
    bind 127.0.0.1
    reverse_proxy %s {
        %s
    }
}
"""


@contextmanager
def running_proxy(program, folder, port, upstream, directive):
    if not (prefix := os.environ.get("AGENTBOX_PROXIES")):
        missing("set AGENTBOX_PROXIES to a conda prefix with nginx and caddy")
    config = folder / "Caddyfile"
    config.write_text({"nginx": NGINX, "caddy": CADDY}[program] % (port, upstream, directive))
    command = {
        "nginx": [f"{prefix}/sbin/nginx", "-p", folder, "-e", "stderr", "-c", config],
        "caddy": [f"{prefix}/bin/caddy", "run", "--config", config],
    }[program]

    def listens():
        assert process.poll() is None
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, env={"HOME": str(folder)}) as process:
        try:
            eventually(listens)
            yield
        finally:
            process.terminate()


@long
@pytest.mark.parametrize(
    ("program", "directive"),
    [
        ("nginx", ""),
        ("nginx", "proxy_set_header Host $host;"),
        ("caddy", ""),
        ("caddy", "header_up Host {upstream_hostport}"),
    ],
)
def test_no_answer_through_a_real_proxy_names_the_bind_address(
    start_box, tmp_path, program, directive
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    public = f"http://localhost:{port}"
    box = start_box(f'[server]\npublic_urls = ["{public}"]')
    key = box.operator.pubkey
    paths = [
        *("/", "/console", "/console/", "/health", "/v1/openapi.json", "/v1/status", "/mcp"),
        f"/.well-known/did/nostr/{key}.json",
        *(f"/pods/{key}{path}" for path in ("", "/", "/profile/card", "/.well-known/solid")),
    ]
    with running_proxy(program, tmp_path, port, box.url, directive):
        for path in paths:
            for signer in (None, box.operator):
                for accept in ("*/*", "application/ld+json", "application/nostr+json"):
                    answer = box.http("GET", public + path, signer, headers={"Accept": accept})
                    assert answer.status_code < httpx.codes.INTERNAL_SERVER_ERROR
                    assert f":{box.port}" not in whole(answer), path
        assert box.http("GET", f"{public}/pods/{key}/", box.operator).is_success
        assert box.http("GET", f"{public}/v1/openapi.json").json()["servers"][0]["url"] == public
