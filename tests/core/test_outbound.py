import gzip
import threading

import pytest

from agentbox.core.outbound import Outbound, is_public
from agentbox.errors import Forbidden, Invalid, TooLarge, Unavailable
from tests.support.http_server import serving


@pytest.fixture
async def outbound():
    yield (client := Outbound())
    await client.close()


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
async def test_a_private_address_is_dialled_only_if_its_origin_is_trusted(outbound, name):
    with serving(lambda _: (200, b"hello")) as server:
        url = server.url.replace("127.0.0.1", name)
        with pytest.raises(Forbidden, match="private network"):
            await outbound.request("GET", url)
        assert not server.requests
        assert (await outbound.request("GET", url, trusted=[url + "/any"])).body == b"hello"


async def test_each_redirect_is_judged_anew_and_leaves_the_credentials_behind(outbound):
    with (
        serving(lambda _: (200, b"inner")) as inner,
        serving(lambda _: (302, b"", {"Location": inner.url})) as outer,
    ):
        with pytest.raises(Forbidden):
            await outbound.request("GET", outer.url, trusted=[outer.url])
        headers = {"Authorization": "Bearer x"}
        await outbound.request("GET", outer.url, headers=headers, trusted=[outer.url, inner.url])
        assert ["Authorization" in request.headers for request in inner.requests] == [False]


async def test_redirects_size_and_time_each_have_a_limit(outbound):
    release = threading.Event()
    replies = {
        "/loop": lambda: (302, b"", {"Location": "/loop"}),
        "/big": lambda: (200, gzip.compress(bytes(2 << 20)), {"Content-Encoding": "gzip"}),
        "/slow": lambda: (release.wait(), (200, b""))[1],
    }
    with serving(lambda request: replies[request.path]()) as server:
        for path, error in [("/loop", Unavailable), ("/big", TooLarge)]:
            with pytest.raises(error):
                await outbound.request("GET", server.url + path, trusted=[server.url])
        with pytest.raises(Unavailable, match="did not answer"):
            await outbound.request("GET", server.url + "/slow", trusted=[server.url], seconds=0.05)
        release.set()


@pytest.mark.parametrize("url", ["file:///etc/hostname", "http://", "http://[", "x", "http://a:x/"])
async def test_only_http_urls_are_fetched(outbound, url):
    with pytest.raises(Invalid):
        await outbound.request("GET", url)


def test_a_private_address_is_known_in_each_disguise():
    """Nothing is dialled here."""
    hidden = ["10.0.0.1", "100.64.0.1", "0.0.0.0", "::1", "fd00::1", "224.0.0.1"]
    hidden += ["::ffff:127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::"]
    assert [address for address in hidden if is_public(address)] == []
    assert is_public("1.1.1.1")
