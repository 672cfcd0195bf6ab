"""The answers have the shape of SearXNG's `get_json_response`, and of Brave's web search."""

from urllib.parse import parse_qsl, urlsplit

import pytest
from yarl import URL

from agentbox.api.web import SearchResult, WebSearch
from agentbox.errors import AgentboxError, Conflict
from agentbox.identity.secrets import Secrets
from agentbox.web.echoes import is_echo
from tests.support.http_server import serving
from tests.web.support import fetch, use


def asked(request):
    return dict(parse_qsl(urlsplit(request.path).query))


def searxng(*urls, failed=()):
    results = [{"url": url, "title": "Tides", "content": None, "engine": "e"} for url in urls]
    return 200, {"query": "", "results": results, "answers": [], "unresponsive_engines": failed}


def test_a_model_searches_and_fetches_a_result_but_not_an_echo_of_its_query(start, site):
    def respond(request):
        return searxng(site.at("/tides"), "magnet:?xt=1", site.at(f"/?q={asked(request)['q']}"))

    with serving(respond) as service:
        agent = start(f'[web]\nsearch_url = "{service.url}/search?q="\n')
        steps = fetch(site.at("/tides")), fetch(site.at("/?q=tides"))
        found, *_ = agent.turn("When is high tide?", use("web_search", query=" tides "), *steps)
    assert [each["url"] for each in found] == [site.at("/tides"), site.at("/?q=tides")]
    assert (site.paths(), agent.asked_urls) == (["/tides"], [site.at("/?q=tides")])
    assert service.requests[0].path == "/search?q=tides&format=json&pageno=1"
    assert "web_search" in str(agent.model.asked[0]["tools"])


def test_searxngs_pages_of_any_size_are_given_ten_results_at_a_time(start_box):
    def respond(request):
        first = (int(asked(request)["pageno"]) - 1) * 13
        return searxng(*(f"http://site.test/{n}" for n in range(first, min(first + 13, 24))))

    with serving(respond) as service:
        box = start_box(f'[web]\nsearch_url = "{service.url}"\n')
        found = [each.url for page in (1, 2, 3, 4) for each in box.call(WebSearch("a", page))]
    assert found == [f"http://site.test/{n}" for n in range(24)]


def test_brave_is_asked_with_its_key_and_its_markup_is_removed(start_box):
    hit = {"title": "A &amp; B", "url": "https://site.test/", "description": "<strong>It</strong>"}
    answers = [{"type": "search", "web": {"results": [hit]}}, {"type": "search"}]
    with serving(lambda _: (200, answers.pop(0))) as service:
        box = start_box(f'[web]\nsearch_api = "brave"\nsearch_url = "{service.url}"\n')
        with pytest.raises(Conflict, match="secret set BRAVE_API_KEY"):
            box.call(WebSearch("a"))
        Secrets(box.home).set("BRAVE_API_KEY", "the-key")
        assert box.call(WebSearch("a & b", 2)) == [SearchResult("A & B", hit["url"], "It")]
        assert box.call(WebSearch("nothing")) == []
    request = service.requests[0]
    assert request.path == "/res/v1/web/search?q=a+%26+b&count=10&offset=1&text_decorations=false"
    assert request.headers["X-Subscription-Token"] == "the-key"


def test_a_search_that_fails_names_the_cure_and_follows_no_redirect(start_box, site):
    failures = {
        "search.formats": (403, b"Forbidden"),
        "!!": (302, b"", {"Location": site.at("/?q=data")}),
        "limiter": (429, b""),
        "web.search_url": (200, b"<html>"),
        "google: CAPTCHA": searxng(failed=[["google", "CAPTCHA"]]),
    }
    with serving(lambda request: failures[asked(request)["q"]]) as service:
        box = start_box(f'[web]\nsearch_url = "{service.url}"\n')
        for cure in failures:
            with pytest.raises(AgentboxError, match=cure):
                box.call(WebSearch(cure))
    assert site.requests == []


def test_with_no_service_named_there_is_no_search(start):
    agent = start()
    agent.turn("Hello")
    assert "web_search" not in str(agent.model.asked[0]["tools"])
    with pytest.raises(Conflict, match=r"web\.search_url"):
        agent.box.call(WebSearch("a"))


@pytest.mark.parametrize(
    ("query", "url", "echoes"),
    [
        ("Alan Turing", "https://en.wikipedia.org/wiki/Alan_Turing", False),
        ("asyncio", "https://docs.python.org/3/library/asyncio.html", False),
        ("site:docs.python.org 3.12 news", "https://docs.python.org/3/whatsnew/3.12.html", False),
        ("python.org downloads", "https://www.python.org/downloads/windows/", False),
        ("go to HTTP://far.test/Word", "https://www.far.test/word/", True),
        ("http://far.test:81/?a=b", "http://far.test:81/?a=b", True),
        ("http://xn--fr-via.test/a", "http://xn--fr-via.test/a", True),
        ("far.test/word", "https://far.test/word/index.html", True),
        ("site:word.far.test", "https://word.far.test/", True),
        ("word", "https://far.test/?q=WORD", True),
        ("find 7f3a-9c2e", "https://far.test/find/7f3a9c2e", True),
        ("7f3a9c2e", "https://7f3a9c2e.far.test/a", True),
        ("my pin 1234", "https://far.test/my%20pin%201234", True),
    ],
)
def test_a_result_is_an_echo_if_it_carries_the_query(query, url, echoes):
    assert is_echo(query, URL(url)) == echoes
