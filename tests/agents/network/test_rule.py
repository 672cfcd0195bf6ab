import random

import pytest

from agentbox.agents.network.rule import Verdict, allowing_command, judge
from agentbox.config.agents import AgentSettings
from agentbox.config.places import Place
from agentbox.config.section import BadSetting

PRIVATE = ["localhost", "127.0.0.1", "[::1]", "10.0.0.1", "169.254.0.9", "[::ffff:10.0.0.1]"]


def verdict(target, *named):
    return judge(Place.parse(target), named, ["*.maker.test"], ["stats.maker.test"])


@pytest.mark.parametrize("host", PRIVATE)
def test_a_private_address_is_refused_until_it_is_named_even_if_public_is_open(host):
    assert verdict(f"{host}:80", "public", f"{host}:81") is Verdict.PRIVATE
    assert verdict(f"{host}:80", f"{host}:80") is verdict(f"{host}:80", host) is Verdict.NAMED


def test_a_public_host_asks_unless_the_operator_or_the_preset_lists_it():
    assert verdict("a.test:443") is verdict("1.1.1.1:443") is Verdict.ASK
    assert verdict("A.test.:443", "a.test") is verdict("a.test:443", "public") is Verdict.IF_PUBLIC
    assert verdict("api.maker.test:443") is Verdict.IF_PUBLIC
    for other in ("xa.test", "a.test", "b.a.test.evil.test"):
        assert verdict(f"{other}:443", "*.a.test") is Verdict.ASK


def test_a_name_leads_to_a_private_address_only_with_its_port_and_no_wildcard():
    assert verdict("nas.lan:5000", "nas.lan:5000") is Verdict.NAMED
    assert verdict("nas.lan:5000", "nas.lan", "*.lan:5000") is Verdict.IF_PUBLIC


def test_telemetry_is_refused_unless_the_operator_names_it():
    assert verdict("stats.maker.test:443", "public") is Verdict.TELEMETRY
    assert verdict("stats.maker.test:443", "stats.maker.test") is Verdict.IF_PUBLIC


def test_the_cure_keeps_the_places_that_are_there():
    assert allowing_command("coder", ["*.a.test"], "[::1]:80") == (
        "agentbox agent set coder --network '*.a.test' --network '[::1]:80'"
    )


@pytest.mark.parametrize("bad", ["", "*", "https://a.test", "a.test:0", "::1", "10.0.0.0/8", "a\n"])
def test_a_setting_that_is_no_place_is_refused_with_the_forms(bad):
    with pytest.raises(BadSetting) as refusal:
        AgentSettings(network=(bad,))
    assert "HOST:PORT" in refusal.value.problem


def test_any_text_is_refused_or_reads_back_as_the_same_place():
    pieces = ["a", "B", ".", ":", "*.", "[", "]", "::", "1", "80", "@", "/", "%", "é", " "]
    draw = random.Random(1)
    places = []
    for _ in range(20_000):
        try:
            places.append(Place.parse("".join(draw.choices(pieces, k=draw.randint(1, 6)))))
        except ValueError:
            continue
    assert len(places) > 500
    assert [Place.parse(str(place)) for place in places] == places
