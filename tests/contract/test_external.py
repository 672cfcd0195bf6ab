"""What only external slots promise: the data moves, an outage is plain, and it passes."""

import os

import pytest

from agentbox.api import agents, beads, memory
from agentbox.api.pod import ListContainer
from agentbox.api.slots import EVENT_LINES, DispatchEvent
from agentbox.api.system import GetStatus, Resume
from agentbox.errors import NotFound, Unavailable
from agentbox.identity.secrets import Secrets
from tests.agents.test_main_job import run_main_job
from tests.contract.support import AGENT, config, health, start_tenant, when_healthy
from tests.support.box import eventually
from tests.support.long import long
from tests.support.outside import missing


def copies(back_end, kind):
    return back_end.http("GET", f"{EVENT_LINES}?kind={kind}", back_end.operator).text.splitlines()


@long
async def test_the_main_job_runs_with_every_slot_on_another_box(start_box):
    box = when_healthy(start_tenant(start_box, back_end := start_box(AGENT), process=True))
    await run_main_job(box)
    me = box.operator.pubkey
    assert len(back_end.call(ListContainer(f"/tenants/{me}/{me}/notes/"))) == 1
    assert box.call(agents.Chat("assistant", "say hello")).text.endswith("heard hello")
    box.call(memory.StoreMemory("k", 1))
    box.call(beads.CreateEpic("ship"))

    box.stop()
    box.home.config.write_text(config())
    box.start()
    assert box.call(ListContainer("/notes/")) == box.call(memory.ListMemory()).items == []
    assert box.call(beads.ListReadyBeads()).count == 0


@long
async def test_the_main_job_runs_on_a_solid_server_and_postgres(start_box, solid, postgres):
    settings = {"solid_url": solid.container, "solid_issuer": solid.url, "postgres_secret": "PG"}
    secrets = solid.secrets | {"PG": postgres.url}
    box = when_healthy(start_tenant(start_box, start_box(AGENT), secrets=secrets, **settings))
    await run_main_job(box)
    (note,) = (solid.files / "op" / "agentbox" / box.operator.pubkey / "notes").glob("*.jsonld")
    assert "buy milk" in note.read_text()


def test_an_outage_is_reported_stops_no_start_and_passes_by_itself(start_box):
    box = when_healthy(start_tenant(start_box, back_end := start_box(AGENT)))
    back_end.stop()
    for call in (memory.StoreMemory("k", 1), beads.CreateEpic("a"), ListContainer("/notes/")):
        with pytest.raises(Unavailable, match=r"back end of the \w+ slot failed.*127.0.0.1"):
            box.call(call)
    assert "back end" in box.call(agents.Chat("assistant", "hello")).text
    assert health(box)["adapters"]["memory"] == "degraded"
    box.call(DispatchEvent("owed"))

    box.restart()
    assert (health(box)["status"], health(box)["degraded_count"]) == ("degraded", 5)
    eventually(lambda: back_end.url in box.call(GetStatus()).degraded["pods"])
    metrics = box.http("GET", "/metrics", box.operator).text
    assert 'agentbox_adapter_health{slot="pods"} 2.0' in metrics

    back_end.start()
    when_healthy(box)
    with pytest.raises(NotFound):
        box.call(memory.GetMemory("k"))
    assert len(eventually(lambda: copies(back_end, "owed"))) == 1


def test_owed_events_wait_while_the_box_is_on_hold(start_box):
    box = when_healthy(start_tenant(start_box, back_end := start_box(), ["events"]))
    box.stop()
    box.home.hold.touch()
    when_healthy(box.start()).call(DispatchEvent("owed"))
    box.call(GetStatus())
    assert copies(back_end, "owed") == []
    box.call(Resume())
    assert len(eventually(lambda: copies(back_end, "owed"))) == 1


def test_boxes_share_postgres_and_outlast_its_restart(box_with, postgres):
    one, other = box_with("memory", "postgres"), box_with("memory", "postgres")
    one.call(memory.StoreMemory("k", "mine"))
    assert other.call(memory.SearchMemory("mine")).results == []
    postgres.stop()
    try:
        with pytest.raises(Unavailable, match="PostgreSQL"):
            one.call(memory.GetMemory("k"))
        assert health(one)["status"] == "degraded"
    finally:
        postgres.start()
    assert when_healthy(one).call(memory.GetMemory("k")).value == "mine"


def test_pgvector_finds_an_entry_by_its_meaning(start_box, postgres):
    model = os.environ.get("AGENTBOX_EMBEDDING_MODEL") or missing("set AGENTBOX_EMBEDDING_MODEL")
    harness = f'[harness]\nembedding_model = "{model}"\n'
    box = start_box(config(memory="external", postgres_secret="PG") + harness)
    Secrets(box.home).set("PG", postgres.url)
    for key, text in {"1": "the automobile needs fuel", "2": "bake bread for an hour"}.items():
        box.call(memory.StoreMemory(key, text))
    assert box.call(memory.SearchMemory("car petrol")).results[0].key == "1"
    assert postgres.query("SELECT count(embedding) FROM agentbox_memory") == "2"


@long
def test_wrong_solid_credentials_are_named_as_the_cause(start_box, solid):
    secrets = solid.secrets | {"SOLID_CLIENT_SECRET": "not the secret"}
    settings = {"solid_url": solid.container, "solid_issuer": solid.url}
    with pytest.raises(Unavailable, match="SOLID_CLIENT_SECRET"):
        start_tenant(start_box, None, ["pods"], secrets, **settings).call(ListContainer())
