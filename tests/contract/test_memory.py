import pytest

from agentbox.api import memory as api
from agentbox.api.system import ListActivity
from agentbox.errors import NotFound, Unprocessable
from tests.contract.support import agent_token


@pytest.fixture(params=["local", "box", "postgres"])
def box(request, box_with):
    return box_with("memory", request.param)


def found(box, query, credential=None, **options):
    return [m.key for m in box.call(api.SearchMemory(query, **options), credential).results]


def test_any_json_is_stored_replaced_read_and_deleted(box):
    key, value = "a/b \0 ü", {"list": [1, 2.5, None], "text": "nul \0 and 😀"}
    box.call(api.StoreMemory(key, "old"))
    stored = box.call(api.StoreMemory(key, value))
    entry = box.call(api.GetMemory(key))
    assert (entry.value, entry.namespace, entry.urn) == (value, "default", stored.urn)
    assert box.operator.pubkey in stored.urn
    assert box.call(ListActivity(1)).events[0]["payload"]["object_urn"] == stored.urn
    assert found(box, "old") == []
    assert [box.call(api.DeleteMemory(key)).deleted for _ in range(2)] == [True, False]
    with pytest.raises(NotFound):
        box.call(api.GetMemory(key))


def test_keys_are_listed_in_order_page_by_page(box):
    for key in ("b", "a", "C", "é"):
        box.call(api.StoreMemory(key, 1, "notes"))
    first = box.call(api.ListMemory("notes", limit=3))
    rest = box.call(api.ListMemory("notes", after=first.next))
    assert [item.key for item in first.items + rest.items] == ["C", "a", "b", "é"]
    assert (rest.next, rest.items[0].namespace) == (None, "notes")


def test_search_ranks_the_best_match_first_within_one_owners_namespace(box):
    notes = {"cat": "the cat sleeps", "dog": "the dog runs", "both": "the dog chases a cat"}
    for key, text in notes.items():
        box.call(api.StoreMemory(key, text))
    box.call(api.StoreMemory("apart", "dogs chasing cats", "other"))
    assert found(box, "Dogs chasing 'cats' & | !")[0] == "both"
    assert found(box, "the sleeping", limit=1) == ["cat"]
    assert found(box, "zebra") == found(box, " ") == found(box, "dog", agent_token(box)) == []


def test_a_secret_is_refused_from_an_agent_and_kept_for_the_operator(box):
    note = api.StoreMemory("key", {"is": box.operator.secret.hex()})
    with pytest.raises(Unprocessable, match="privacy filter"):
        box.call(note, agent_token(box))
    box.call(note)
    assert box.call(api.GetMemory("key")).value == note.value
