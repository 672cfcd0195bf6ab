"""Solid-OIDC access tokens with DPoP."""

import pytest

from tests.pod.provider import Provider, new_key, public_jwk
from tests.pod.support import Pod, rule


@pytest.fixture
def provider():
    with Provider() as started:
        yield started


@pytest.fixture
def alice(provider):
    return provider.webid("alice")


@pytest.fixture
def pod(start_box, provider, alice):
    pod = Pod(start_box(f'[pod]\ntrusted_issuers = ["{provider.url}/"]'))
    pod.share("/", rule(f"acl:agent <{alice}>", "RW", "accessTo default"))
    return pod


def get_as(pod, provider, webid, **options):
    return pod.get("/?query", by=None, **provider.headers(webid, "GET", pod.url("/"), **options))


def test_a_webid_gets_what_the_acl_gives_it_and_is_named_in_the_log(pod, provider, alice):
    credentials = provider.headers(alice, "PUT", pod.url("/doc"), proof={"ath": None})

    assert pod.put("/doc", by=None, **credentials).status_code == 201
    assert pod.box.parts.core.activity.page(1)[0]["payload"]["webid"] == alice
    assert get_as(pod, provider, provider.webid("bob")).status_code == 403
    assert provider.asked.count("/keys") == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"token": {"exp": 1}}, "expired"),
        ({"token": {"aud": "other"}}, "audience"),
        ({"token": {"cnf": None}}, "access token is refused"),
        ({"token": {"key": new_key()}}, "none of its issuer's keys"),
        ({"token": {"iss": "https://other.invalid"}}, "does not name its issuer"),
        ({"proof": {"htm": "PUT"}}, "it is for PUT"),
        ({"proof": {"htu": "https://other.invalid/"}}, "other.invalid"),
        ({"proof": {"iat": 1}}, "clock"),
        ({"proof": {"ath": "other"}}, "another access token"),
        ({"header": {"typ": "JWT"}}, "typ"),
        ({"header": {"jwk": public_jwk(new_key())}}, "bound to"),
        ({"header": {"jwk": [1]}}, "proof is refused"),
        ({"signer": new_key()}, "signature"),
    ],
)
def test_a_flawed_token_or_proof_is_refused_with_its_cause(pod, provider, alice, options, cause):
    refused = get_as(pod, provider, alice, **options)

    assert refused.status_code == 401
    assert cause in refused.json()["message"]


@pytest.mark.parametrize(
    "header", ["Bearer abc", "DPoP", "DPoP a.b.c", "DPoP W10.W10.W10", "Basic"]
)
def test_credentials_that_are_no_tokens_are_refused(shared, header):
    assert shared.get("/profile/card", by=None, Authorization=header, DPoP="x").status_code == 401


def test_a_provider_cannot_speak_for_a_nostr_key(pod, provider):
    for webid in (f"did:nostr:{pod.box.operator.pubkey}", pod.url("/profile/card#me")):
        assert get_as(pod, provider, webid).status_code == 401


def test_a_proof_is_good_once_even_across_a_restart(pod, provider, alice):
    credentials = provider.headers(alice, "GET", pod.url("/"))
    assert pod.get("/", by=None, **credentials).status_code == 200

    pod.box.restart()
    assert "replay" in pod.get("/", by=None, **credentials).json()["message"]


def test_a_providers_new_key_is_picked_up(pod, provider, alice, skip_ahead):
    assert get_as(pod, provider, alice).status_code == 200
    provider.rotate()
    skip_ahead(6)

    assert get_as(pod, provider, alice).status_code == 200


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_loopback_provider_is_not_contacted_unless_listed(shared, provider, alice, scheme):
    refused = get_as(shared, provider, alice.replace("http", scheme))

    assert (refused.status_code, provider.asked) == (401, [])
    assert "pod.trusted_issuers" in refused.json()["message"]


def test_a_group_on_another_server_admits_its_members(pod, provider):
    bob, carol = provider.webid("bob"), provider.webid("carol")
    listed = f"<#team> <http://www.w3.org/2006/vcard/ns#hasMember> <{bob}> ."
    provider.documents["/groups"] = ("text/turtle", listed)
    pod.share("/", rule(f"acl:agentGroup <{provider.url}/groups#team>, <{provider.url}/gone>", "R"))

    assert [get_as(pod, provider, webid).status_code for webid in (bob, carol)] == [200, 403]
