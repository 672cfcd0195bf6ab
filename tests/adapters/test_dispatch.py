import json

import pytest

from agentbox.api import beads, memory
from agentbox.api.slots import DispatchEvent
from agentbox.api.system import ListActivity
from agentbox.errors import Invalid, Unavailable, Unprocessable
from tests.contract.support import agent_token
from tests.support.http_server import serving


@pytest.fixture
def redactor():
    def respond(request):
        text = json.loads(request.body)["text"]
        for private in ("ann@example.org", "5550100"):
            text = text.replace(private, "[PRIVATE]")
        return server.status, {"text": text, "replaced": []}

    with serving(respond) as server:
        server.status, server.config = 200, f'[privacy_filter]\nurl = "{server.url}"\n'
        yield server


def test_the_redaction_service_masks_an_agents_writes_and_not_the_operators(start_box, redactor):
    token = agent_token(box := start_box(redactor.config))
    note, pods = memory.StoreMemory("k", {"to": "ann@example.org"}), box.parts.pods
    for credential, kept in [(token, "[PRIVATE]"), (None, "ann@example.org")]:
        box.call(note, credential)
        assert box.call(memory.GetMemory("k"), credential).value == {"to": kept}
    assert box.call(beads.CreateEpic("ask ann@example.org"), token).title == "ask [PRIVATE]"
    box.call(DispatchEvent("mail", {"to": "ann@example.org"}), token)
    assert "ann@" not in str(box.call(ListActivity()).events)
    where = (box.agent().pubkey, box.operator.pubkey, "/notes/a.txt")
    box.inside(pods.write(*where, b"ann@example.org", "text/plain"))
    assert box.inside(pods.read(*where)).body == b"[PRIVATE]"
    with pytest.raises(Unprocessable, match="break its JSON"):
        box.call(memory.StoreMemory("k", {"phone": 5550100}), token)


def test_while_the_service_is_down_strict_slots_refuse_and_the_rest_go_on(start_box, redactor):
    token = agent_token(box := start_box(redactor.config))
    redactor.status = 500
    with pytest.raises(Unavailable, match=r"privacy_filter\.url"):
        box.call(memory.StoreMemory("k", 1), token)
    assert box.call(memory.ListMemory(), token).items == []
    assert box.call(beads.CreateEpic("ship"), token).title == "ship"
    counted = 'impl="local",method="store",outcome="adapter-write-rejected",slot="memory"} 1.0'
    metrics = box.http("GET", "/metrics", box.operator).text
    assert f"agentbox_adapter_dispatch_total{{{counted}" in metrics


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ('memory = "external"', "adapters.external_url or adapters.postgres_secret"),
        ('pods = "external"\nsolid_url = "https://solid.example.org"', "federation.mode"),
        ('postgres_secret = "postgresql://db.example.org/x"', "a name, not the URL"),
    ],
)
def test_an_incomplete_setting_is_refused_with_its_cure(start_box, settings, cure):
    with pytest.raises(Invalid, match=cure):
        start_box(f"[adapters]\n{settings}\n")
