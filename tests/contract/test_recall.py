import asyncio

import asyncpg
import pytest

from agentbox.api import memory as api
from agentbox.api.agents import AddAgent, Chat
from agentbox.config.agents import AgentSettings
from agentbox.recall import shelf
from tests.recall.support import delete, put, values
from tests.support.long import long


def in_postgres(box, sql):
    async def run():
        connection = await asyncpg.connect(box.server.url)
        await connection.execute(f"{sql} WHERE owner = $1", box.agent().pubkey)
        await connection.close()

    asyncio.run(run())


@long
@pytest.mark.parametrize(
    ("slot", "where"),
    [("memory", "box"), ("memory", "postgres"), ("pods", "box"), ("pods", "solid")],
)
def test_recall_follows_an_external_slot(box_with, slot, where):
    box = box_with(slot, where)
    box.call(api.StoreMemory("k", "red tulips", "garden"), box.agent())
    put(box, "/notes/plants/a.md", "white tulips")
    box.call(Chat("assistant", "black tulips"))
    for _ in range(2):
        assert {"red tulips", "white tulips", "black tulips"} <= set(values(box, "tulip"))
        box.restart()
    delete(box, "/notes/plants/a.md")
    box.call(api.Forget("k", namespace="garden"))
    assert not {"red tulips", "white tulips"} & set(values(box, "tulip"))


@long
def test_what_is_changed_on_the_other_server_is_recalled_as_it_now_is(box_with, monkeypatch):
    box = box_with("pods", "box")
    put(box, "/notes/a.md", "white tulips")
    assert values(box, "tulips") == ["white tulips"]
    there = f"/tenants/{box.operator.pubkey}/{box.operator.pubkey}/notes"
    put(box.server, f"{there}/a.md", "black tulips")
    assert values(box, "tulips") == ["black tulips"]
    delete(box.server, f"{there}/a.md")
    assert values(box, "tulips") == []

    monkeypatch.setattr(shelf, "RELIST_SECONDS", 0)
    assert values(box.restart(), "roses") == []
    put(box.server, f"{there}/b.md", "roses")
    assert values(box, "roses") == ["roses"]


@long
def test_a_search_goes_on_without_a_slot_that_is_down_and_says_so(box_with):
    box = box_with("memory", "box")
    box.call(api.StoreMemory("k", "red tulips"), box.agent())
    put(box, "/notes/a.md", "white tulips")
    assert len(values(box, "tulips")) == 2
    box.server.stop()
    found = box.call(api.SearchRemembered("tulips"))
    assert [each.value for each in found.results] == ["white tulips"]
    assert "does not answer" in found.incomplete
    box.call(AddAgent("assistant", AgentSettings(command=("cat",))))
    assert "white tulips" in box.call(Chat("assistant", "Which flowers?")).text


@long
def test_rows_that_format_1_left_in_postgresql_are_split_into_words_anew(box_with):
    box = box_with("memory", "postgres")
    box.call(api.StoreMemory("k", "मुझे किताब पसंद है"), box.agent())
    in_postgres(box, "UPDATE agentbox_memory SET terms = '{7}'")
    assert [m.key for m in box.call(api.SearchMemory("किताब"), box.agent()).results] == ["k"]
