import pytest

from agentbox.errors import TooLarge
from agentbox.nostr import nip19
from agentbox.pod import reader

TEXT = {"Content-Type": "text/plain"}


@pytest.mark.parametrize("padding", [0, 3 << 20])
def test_the_privacy_filter_refuses_an_agents_secret_and_not_the_operators(box, padding):
    url, body = box.pod + "notes/key.txt", " " * padding + nip19.encode("nsec", b"\x02" * 32)
    assert "privacy filter" in box.http("PUT", url, box.agent(), body, TEXT).json()["message"]
    assert box.http("GET", url, box.operator).status_code == 404
    assert box.http("PUT", url, box.operator, body, TEXT).status_code == 201


def test_a_huge_document_is_never_read_into_memory_whole(box, monkeypatch):
    monkeypatch.setattr(reader, "MAX_WHOLE_BYTES", 1 << 20)
    box.http("PUT", box.pod + "notes/big.txt", box.operator, " " * (2 << 20), TEXT)
    with pytest.raises(TooLarge):
        box.inside(box.parts.pods.read(box.agent().pubkey, box.operator.pubkey, "/notes/big.txt"))
