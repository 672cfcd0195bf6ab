import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentbox.api.access import UnpairDevice
from agentbox.api.agents import ChangeAgent, Chat
from agentbox.api.governance import DecideApproval, GetApproval, ListApprovals, RevokeRule
from agentbox.api.triggers import AddTrigger, GetTrigger, RunTrigger
from agentbox.api.web import WebFetch
from agentbox.errors import Forbidden, Invalid, TooLarge, Unavailable
from agentbox.harness.kernels import box_calls
from agentbox.web import allowance
from agentbox.web import fetch as fetching
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.long import long
from tests.web.support import fetch, links, use


def redirect(to):
    return 302, b"", {"Location": to}


def test_a_url_that_the_operator_wrote_is_fetched_with_its_links_and_redirects(start, site):
    site.pages = {
        "/a": "<title>A</title><h1>Tides</h1>" + links("b?x=1&amp;y=2#top"),
        "/b": redirect(site.at("/c", "other.test")),
    }
    agent = start()
    first, second = agent.turn(
        f"Read this ({site.at('/a')}).", fetch(site.at("/a")), fetch(site.at("/b?x=1&y=2#top"))
    )
    assert first["text"] == f"# Tides\n\n[link]({site.at('/b?x=1&y=2#top')})"
    assert (first["title"], second["url"]) == ("A", site.at("/c", "other.test"))
    assert (agent.asked, site.paths()) == ([], ["/a", "/b?x=1&y=2", "/c"])


def test_a_composed_url_asks_before_its_name_is_looked_up_and_once_for_each_use(
    start, site, looked_up
):
    agent, url = start(), site.at("/a?d=caf%C3%A9", "data.site.test")
    (refused,) = agent.turn(f"Read {site.at('/a')}", fetch(url.replace("%C3%A9", "é")))
    assert (agent.asked_urls, "data.site.test" in looked_up) == ([url], False)
    assert "rejected" in refused["error"]
    agent.turn("Go on", fetch(url), fetch(url), outcome="approve")
    assert (agent.asked_urls, len(site.requests)) == ([url, url], 2)


def test_always_allows_that_one_host_until_its_rule_is_revoked(start, site):
    agent, elsewhere = start(), site.at("/", "sub.site.test")
    agent.turn("Go", fetch(site.at("/1")), fetch(site.at("/2")), outcome="approve", always=60)
    assert (agent.asked_urls, site.paths()) == ([site.at("/1")], ["/1", "/2"])
    agent.turn("Go", fetch(elsewhere))
    assert agent.asked_urls == [elsewhere]
    agent.box.call(RevokeRule("assistant", "network:site.test"))
    agent.turn("Go", fetch(site.at("/3")))
    assert agent.asked_urls == [site.at("/3")]


def test_no_spelling_of_a_known_url_reaches_the_server(start, site):
    agent, port = start(), site.server_port
    spellings = [f"HTTP://SiTe.test:{port}/%61b#data", f" http://site.test:0{port}/data/../ab? "]
    agent.turn(site.at("/ab"), *map(fetch, spellings))
    sent = {(request.headers["Host"], request.path) for request in site.requests}
    assert (agent.asked, sent) == ([], {(f"site.test:{port}", "/ab")})


def test_the_operators_urls_hold_after_a_restart_and_end_with_the_device_that_wrote_them(
    start, site
):
    agent = start()
    phone = agent.box.device()
    agent.turn(f"Keep [this]({site.at('/a')}) and site.test:{site.server_port}/b.", by=phone)
    agent.box.restart()
    agent.turn("Read them", fetch(site.at("/a")), fetch(site.at("/b")))
    assert (agent.asked, site.paths()) == ([], ["/a", "/b"])
    agent.box.call(UnpairDevice(phone.pubkey))
    agent.turn("Again", fetch(site.at("/a")))
    assert agent.asked_urls == [site.at("/a")]


def test_only_a_triggers_text_that_the_operator_wrote_names_urls(start, site):
    def run(trigger, start_it):
        agent.model.script = [*map(fetch, urls), {"content": "Done."}]
        start_it()
        agent.attend(lambda: eventually(lambda: box.call(GetTrigger(trigger)).last_run))
        return agent.asked_urls

    box = (agent := start()).box
    urls = operators, callers, models = [site.at(f"/{n}") for n in range(3)]
    hook = box.call(AddTrigger("assistant", f"Check {operators}", webhook=True))
    assert run(hook.id, lambda: box.http("POST", hook.url, content=callers)) == [callers, models]
    (own,) = agent.turn("Go", use("trigger_add", when="in 2h", text=f"Check {models}"))
    assert run(own["id"], lambda: box.call(RunTrigger(own["id"]))) == [callers, models]


def test_an_allowed_host_does_not_vouch_for_what_it_echoes_or_redirects_to(start, site):
    far = site.at("/?d=data", "far.test")
    site.pages = {"/echo": links(far), "/go": redirect(far)}
    agent = start()
    agent.box.call(ChangeAgent("assistant", {"network": ["site.test"]}))
    agent.turn("Go", fetch(site.at("/echo?ZGF0YQ")), fetch(far), fetch(site.at("/go?ZGF0YQ")))
    assert (agent.asked_urls, len(site.requests)) == ([far, far], 2)


def test_links_to_one_site_are_counted_whatever_their_host_or_route(start, site):
    most = allowance.MAX_LINKS_TO_A_SITE
    direct = [site.at("/x", f"h{n}.site.test") for n in range(most - 1)]
    shortened = [site.at("/short", f"short{n}.test") for n in range(2)]
    site.pages = {"/": links(*direct, *shortened), "/short": redirect(site.at("/y"))}
    agent = start()
    agent.turn(site.at("/"), fetch(site.at("/")), *map(fetch, direct + shortened))
    assert (agent.asked_urls, site.paths().count("/y")) == ([site.at("/y")], 1)
    agent.turn("The operator's next message renews the count", fetch(direct[0]))
    assert agent.asked == []


def test_links_are_counted_in_all_and_an_approval_renews_the_count(start, site):
    most = allowance.MAX_LINKS_IN_ALL
    urls = [site.at("/x", f"site{n}.test") for n in range(most + 3)]
    site.pages = {"/": links(*urls)}
    agent = start()
    agent.turn(site.at("/"), fetch(site.at("/")), *map(fetch, urls), outcome="approve")
    assert agent.asked_urls == [urls[most]]


def test_urls_that_the_operator_pasted_are_no_alphabet(start, site):
    letters = [site.at(f"/{n}") for n in range(30)]
    agent = start()
    agent.turn(" ".join(letters), *map(fetch, letters[20:24] + letters[:1] * 4))
    assert len(site.requests) == 1 + allowance.MAX_LINKS_TO_A_SITE


def test_a_private_address_is_refused_by_any_route_until_the_operator_names_it(start, site):
    with serving(lambda _: (200, b"inside")) as inner:
        by_name = f"http://inner.test:{inner.server_port}/"
        site.pages = {"/": links(inner.url, by_name), "/go": redirect(inner.url)}
        agent = start()
        steps = map(fetch, [site.at("/"), inner.url, by_name, site.at("/go")])
        _, *refused = agent.turn(f"{site.at('/')} {site.at('/go')} {inner.url}", *steps)
        assert all("agent set assistant --network" in each["error"] for each in refused)
        with pytest.raises(Forbidden, match="public address"):
            agent.box.call(WebFetch(inner.url))
        assert (agent.asked, inner.requests) == ([], [])
        agent.box.call(ChangeAgent("assistant", {"network": [inner.url.removeprefix("http://")]}))
        assert agent.turn("Go", fetch(inner.url))[0]["text"] == "inside"


def test_a_long_page_comes_whole_in_parts_from_one_request(start, site):
    text = json.dumps([{"n": str(n), "é": "\\"} for n in range(3000)], ensure_ascii=False)
    site.pages = {"/": (200, gzip.compress(text.encode()), {"Content-Encoding": "gzip"})}
    agent, url = start("context_tokens = 200000\n"), site.at("/")
    count = agent.turn(url, fetch(url))[0]["parts"]
    *parts, beyond = agent.turn("On", *(fetch(url, part=n + 1) for n in range(count + 1)))
    assert "".join(part["text"] for part in parts) == text
    assert (f"1 to {count}" in beyond["error"], len(site.requests)) == (True, 2)


def test_what_cannot_be_fetched_says_why(box, site, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_PAGE_BYTES", 1000)
    bomb = (200, gzip.compress(bytes(100_000)), {"Content-Encoding": "gzip"})
    site.pages = {"/loop": redirect("/loop"), "/bomb": bomb, "/file": redirect("file:///x")}
    for url, kind in {
        site.at("/loop"): Unavailable,
        site.at("/bomb"): TooLarge,
        site.at("/file"): Invalid,
        site.at("/", "me:word@site.test"): Invalid,
        "http://*.site.test/": Invalid,
        "two words": Invalid,
    }.items():
        with pytest.raises(kind):
            box.call(WebFetch(url))


def test_a_url_that_holds_a_secret_is_refused_even_on_an_allowed_host(start, site):
    agent = start('network = ["public"]\n')
    agent.box.parts.core.privacy.remember("a-stored-secret-value")
    (refused,) = agent.turn("Go", fetch(site.at("/?k=a-stored-secret-value")))
    assert (refused["ok"], site.requests) == (False, [])


def test_stopping_a_turn_withdraws_its_request(start, site):
    box = (agent := start()).box
    agent.model.script = [fetch(site.at("/"))]
    with ThreadPoolExecutor() as pool:
        pool.submit(box.call, Chat("assistant", "Go"))
        (approval,) = eventually(lambda: box.call(ListApprovals()).approvals)
        box.call(Chat("assistant", "/stop"))
    eventually(lambda: box.call(GetApproval(approval.code)).status == "withdrawn")


@long
def test_a_cell_is_told_that_it_waits_and_its_next_call_finds_the_answer(start, site, monkeypatch):
    monkeypatch.setattr(box_calls, "APPROVAL_SECONDS", 0.1)
    agent = start()
    cell = use("kernel_exec", code=f"box.web.fetch({site.at('/')!r})['text']")
    (waiting,) = agent.turn("Go", cell, outcome="defer")
    assert "still waits" in waiting["exception"]["message"]
    (approval,) = agent.box.call(ListApprovals()).approvals
    agent.box.call(DecideApproval(approval.code, "approve"))
    assert "Nothing much" in agent.turn("Again", cell)[0]["result"]
