import os
import random

import apsw
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.adapters.memory import keywords
from agentbox.api import memory as api
from agentbox.errors import Forbidden, Invalid, NotFound, TooLarge, Unavailable, Unprocessable
from agentbox.storage.terms import stems
from tests.harness.support import API_KEY, Agent
from tests.support.long import long
from tests.support.outside import missing


def found(agent, query, namespace="default", limit=10):
    return [match.key for match in agent(api.SearchMemory(query, namespace, limit)).results]


@long
def test_an_acknowledged_memory_survives_a_crash(start_box):
    agent = Agent(start_box(process=True))
    agent(api.StoreMemory("car", {"parked": ["level", 3]}))
    agent.box.kill()
    agent.box.start()
    assert agent(api.GetMemory("car")).value == {"parked": ["level", 3]}
    assert found(agent, "Where did I park?") == ["car"]


def test_memory_is_private_to_its_caller_and_namespace(agent, other):
    stored = agent(api.StoreMemory("plan", "launch on Friday", "work"))
    assert found(agent, "launch", "work") == ["plan"]
    assert found(agent, "launch") == found(other, "launch", "work") == []
    with pytest.raises(NotFound):
        other(api.GetMemory("plan", "work"))
    for kind in (api.GetMemory, api.DeleteMemory):
        with pytest.raises(Forbidden):
            other(kind("plan", "work", agent.key.pubkey))
    box = agent.box
    location = box.http("GET", f"/v1/uri/{stored.urn}", box.operator).headers["Location"]
    assert box.http("GET", location, box.operator).json()["value"] == "launch on Friday"


def test_a_replaced_or_deleted_value_is_no_longer_found(agent):
    agent(api.StoreMemory("pet", "a tortoise"))
    agent(api.StoreMemory("pet", "a parrot"))
    assert (found(agent, "tortoise"), found(agent, "parrots")) == ([], ["pet"])
    assert [agent(api.DeleteMemory("pet")).deleted for _ in range(2)] == [True, False]
    assert found(agent, "parrot") == []


@pytest.mark.parametrize(
    ("value", "query"),
    [
        ("Café Müller", "CAFE muller"),
        ("running the tests", "test runs"),
        ("我的护照在抽屉里", "护照"),
        ("Привет, мир", "привет"),
        ("parse_date in dates.py", 'parse_date" OR (NEAR * -'),
        (None, "the-key"),
    ],
)
def test_words_match_as_people_type_them(agent, value, query):
    agent(api.StoreMemory("the-key", value, query))
    assert found(agent, query, query) == ["the-key"]


@settings(max_examples=40)
@given(st.text(min_size=1) | st.sampled_from(["search", "..", "a/b", "%2F", " "]), st.text())
def test_any_key_comes_back_and_any_query_is_plain_words(agent, key, query):
    agent(api.StoreMemory(key, query, "any"))
    assert agent(api.GetMemory(key, "any")).value == query
    assert key in found(agent, query, "any", 100) or not stems(query)
    assert agent(api.DeleteMemory(key, "any")).deleted


def test_a_namespace_is_listed_in_pages(agent):
    for key in "cab":
        agent(api.StoreMemory(key, 1, "paged"))
    first = agent(api.ListMemory("paged", limit=2))
    rest = agent(api.ListMemory("paged", first.next, limit=2))
    assert ([item.key for item in first.items + rest.items], rest.next) == (["a", "b", "c"], None)


def test_secrets_and_oversized_values_are_refused(agent):
    deep = []
    for _ in range(150):
        deep = [deep]
    for value, refusal in [
        ({"note": f"line\n{API_KEY}"}, Unprocessable),
        (agent.box.operator.secret.hex(), Unprocessable),
        ("x" * 300_000, TooLarge),
        (deep, Invalid),
    ]:
        with pytest.raises(refusal):
            agent(api.StoreMemory("refused", value))
    with pytest.raises(Forbidden):
        agent(api.StoreMemory("forged", "x", "code-harness-skills"))
    agent.box.call(api.StoreMemory("the operator's own", API_KEY))
    assert agent.box.call(api.GetMemory("the operator's own")).value == API_KEY


def test_ranking_agrees_with_sqlites_bm25_and_old_entries_stay_in_reach(agent, monkeypatch):
    chance, words = random.Random(1), [f"w{n}" for n in range(3, 200)]
    texts = [chance.choices(words, [1 / n for n in range(3, 200)], k=3 + n % 9) for n in range(150)]
    oracle = apsw.Connection("")
    oracle.execute("CREATE VIRTUAL TABLE t USING fts5 (key, value)")
    for number, text in enumerate(texts):
        agent(api.StoreMemory(f"k{number}", " ".join(text), "ranked"))
        oracle.execute("INSERT INTO t VALUES (?, ?)", (f"k{number}", " ".join(text)))
    for text in texts[:20]:
        best = oracle.execute(
            "SELECT key FROM t(?) ORDER BY rank LIMIT 3", [" OR ".join(set(text))]
        )
        assert found(agent, " ".join(text), "ranked", 1)[0] in [key for (key,) in best]

    monkeypatch.setattr(keywords, "POSTINGS", 3)  # Nearly every word is now common.
    for whole in (keywords.WHOLE_SHORTLIST, 0):
        monkeypatch.setattr(keywords, "WHOLE_SHORTLIST", whole)
        for number in range(5, 9):
            assert found(agent, " ".join(texts[number]), "ranked", 1) == [f"k{number}"]


def test_with_a_model_memory_is_found_by_meaning_too(start_box, monkeypatch):
    if not (model := os.environ.get("AGENTBOX_EMBEDDING_MODEL")):
        missing("set AGENTBOX_EMBEDDING_MODEL to a model, such as Xenova/all-MiniLM-L6-v2")
    agent = Agent(start_box())
    agent(api.StoreMemory("m1", "The dog sleeps on the sofa."))
    agent(api.StoreMemory("m2", "Invoice ZX-4471 is overdue."))
    assert found(agent, "puppy napping") == []

    agent.box.home.config.write_text(f'[harness]\nembedding_model = "{model}"')
    monkeypatch.setattr("agentbox.adapters.memory.semantic.SHORTLIST", 2)
    agent.box.restart()
    agent(api.StoreMemory("m3", "My car needs new tyres."))
    queries = ["puppy napping", "ZX-4471", "vehicle maintenance"]
    assert [found(agent, query)[0] for query in queries] == ["m1", "m2", "m3"]
    agent(api.DeleteMemory("m1"))
    assert "m1" not in found(agent, "puppy napping")


def test_a_model_that_cannot_load_is_named_and_loses_no_write(start_box, tmp_path):
    pytest.importorskip("onnxruntime")
    agent = Agent(start_box(f'[harness]\nembedding_model = "{tmp_path}/absent"'))
    agent(api.StoreMemory("kept", 1))
    with pytest.raises(Unavailable, match="Cannot load the embedding model"):
        found(agent, "kept")
    assert agent(api.GetMemory("kept")).value == 1
