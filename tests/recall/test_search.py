import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api import memory as api
from agentbox.api.agents import AddAgent, RemoveAgent
from agentbox.api.pod import CreateMandate, RevokeMandate
from agentbox.config.agents import AgentSettings
from agentbox.core.slots.pods import Document
from agentbox.errors import NotFound, Unavailable
from agentbox.recall import exchanges, passages
from tests.recall.support import delete, put, say, search, told, values
from tests.support.box import eventually
from tests.support.long import long
from tests.support.outside import missing


def indexed(box):
    db = apsw.Connection(str(box.home.database), flags=apsw.SQLITE_OPEN_READONLY)
    sql = "SELECT CAST(value AS TEXT) FROM memory_entries JOIN recall_passages USING (id)"
    return [json.loads(value) for (value,) in db.execute(sql)]


def test_what_the_operator_edits_or_deletes_in_the_pod_is_recalled_as_it_now_is(box, model):
    note = say(box, "My passport is in the drawer.", "/note passport ends in May").split()[-1]
    page = next(each.key for each in search(box, "drawer")).partition("#")[0]
    text = box.http("GET", box.pod + page[1:], box.operator).text
    put(box, page, text.replace("drawer", "locker"), "application/ld+json")
    assert values(box, "drawer") == []
    assert values(box, "locker")[0] == "My passport is in the locker."
    delete(box, note)
    assert "ends in May" not in told(box, model, "passport?")
    delete(box, page)
    assert "locker" not in told(box, model, "passport?")


def test_a_result_that_is_only_beside_a_match_is_marked(box, model):
    model.script = [{"content": "Level 3."}]
    say(box, "I parked the car.")
    found = {each.value: each.indirect for each in search(box, "parking")}
    assert found == {"I parked the car.": False, "Level 3.": True}
    shown = box.cli("memory", "search", "parking")
    assert "~ Level 3." in shown and "~ I parked" not in shown


def test_a_deleted_text_leaves_the_index_though_nobody_searches(box):
    put(box, "/notes/a.md", "tulips")
    assert values(box, "tulip") == indexed(box) == ["tulips"]
    delete(box.restart(), "/notes/a.md")
    eventually(lambda: indexed(box) == [])


def test_the_search_agrees_with_the_pod_and_memory_through_any_changes_and_restarts(box):
    chance, held = random.Random(1), {}
    for step in range(60):
        name = chance.choice(["/notes/a.md", "/notes/deep/b.txt", "one", "two"])
        if name in held and chance.random() < 0.4:
            box.call(api.Forget(name))
            del held[name]
        else:
            held[name] = f"apple {step}"
            if name.startswith("/"):
                put(box, name, held[name])
            else:
                box.call(api.StoreMemory(name, held[name]), box.agent())
        if step % 20 == 9:
            box.restart()
        if chance.random() < 0.4:
            assert {each.key: each.value for each in search(box, "apples")} == held


def test_notes_are_recalled_only_while_the_agent_may_read_them(box):
    put(box, "/notes/a.md", "tulips")
    assert values(box, "tulips") == ["tulips"]
    key = box.agent().pubkey
    box.call(RevokeMandate(agent=key, container="/notes/"))
    assert values(box, "tulips") == []
    box.call(CreateMandate(key, "/notes/"))
    assert values(box, "tulips") == ["tulips"]


def test_agents_share_notes_but_not_memories_or_conversations(box):
    box.call(AddAgent("other", AgentSettings()))
    box.call(api.StoreMemory("k", "tulips"), box.agent())
    say(box, "Tulips!", "/note tulips")
    assert len(search(box, "tulips")) > 2
    found = box.call(api.SearchRemembered("tulips", "other")).results
    assert [each.kind for each in found] == ["note"]
    box.call(RemoveAgent("other"))
    eventually(lambda: indexed(box).count("tulips") == 1)


def test_a_question_finds_what_was_said_on_its_date_and_in_another_tense(box):
    for day, text in (("05-08", "I bought a bike."), ("06-09", "I bought a boat.")):
        note = {"content": text, "published": f"2023-{day}T12:00:00Z"}
        put(box, f"/notes/{day}.json", json.dumps(note), "application/json")
    assert values(box, "What did I buy on 8 May?")[0] == "I bought a bike."
    assert values(box, "What did I buy in June?")[0] == "I bought a boat."
    assert values(box, "May I?") == []


def test_removing_a_message_takes_its_answer_and_leaves_the_rest(box, model):
    model.script = [{"content": "So your PIN is 4471."}]
    say(box, "My PIN is 4471.", "I like tulips.")
    key = search(box, "PIN")[0].key
    assert box.call(api.Forget(key)).kind == "message"
    say(box, "What is my PIN?")
    assert "4471" not in json.dumps(model.asked[-1]["messages"])
    assert values(box, "tulips")[0] == "I like tulips."
    for gone in (key, key.partition("#")[0], "/profile/card"):
        with pytest.raises(NotFound, match="remembers nothing"):
            box.call(api.Forget(gone))


@long
def test_the_commands_list_search_and_remove(box):
    box.call(api.StoreMemory("diet", {"is": "vegetarian"}), box.agent())
    box.call(api.StoreMemory("desk", "by the \x1b[2Jwindow", "work"), box.agent())
    say(box, "/note buy milk")
    assert {each["kind"] for each in box.cli_json("memory", "ls")} == {"memory", "note"}
    assert len(box.cli_json("memory", "ls", "--kind", "memory", "--skip", "1")) == 1
    assert "\x1b" not in box.cli("memory", "search", "window")
    [found] = box.cli_json("memory", "search", "vegetarians", "--agent", "assistant")
    assert (found["key"], found["value"]) == ("diet", {"is": "vegetarian"})
    box.cli("memory", "rm", "diet")
    box.cli("memory", "rm", "desk", "--namespace", "work")
    assert "remembers nothing" in box.cli("memory", "rm", "diet", fails=True)
    assert [each["value"] for each in box.cli_json("memory", "ls")] == ["buy milk"]


@given(st.lists(st.sampled_from(["word ", "x" * 300, "End. ", "\n\n", "\r\n", "字"]), max_size=60))
def test_a_long_text_is_cut_into_short_passages_with_nothing_lost(pieces):
    text = "".join(pieces)
    cut = passages.of_note(Document(text.encode(), "text/plain", ""), str, 0)
    assert all(0 < len(each.text) <= passages.PASSAGE_CHARACTERS for each in cut)
    assert "".join("".join(each.text for each in cut).split()) == "".join(text.split())


def test_odd_files_among_the_notes_and_transcripts_hide_nothing_else(box, model):
    odd = {
        "/notes/photo.png": (b"\x89PNG\0tulips", "image/png"),
        "/notes/deep.json": ("[" * 5000, "application/json"),
        "/notes/date.json": ('{"content": "x", "published": "0001-01-01"}', "application/json"),
        "/notes/nul.json": ('{"content": "a\\u0000b", "published": 7}', "application/json"),
        "/sessions/assistant/broken.jsonld": ("{}", "application/ld+json"),
    }
    for path, document in odd.items():
        put(box, path, *document)
    put(box, "/notes/z.md", "tulips")
    assert values(box, "tulips") == ["tulips"]
    assert "z.md" in told(box, model, "tulips?")


@long
def test_with_a_model_an_exchange_is_recalled_by_its_meaning(start_box, model):
    if not (name := os.environ.get("AGENTBOX_EMBEDDING_MODEL")):
        missing("set AGENTBOX_EMBEDDING_MODEL to a model, such as Xenova/all-MiniLM-L6-v2")
    model.usual = lambda _: {"content": "Fine."}
    box = start_box(f'{model.config}[harness]\nembedding_model = "{name}"')
    say(box, "The dog sleeps on the sofa.", "/new", "Invoice ZX-4471 is overdue.")
    assert values(box, "puppy napping")[0] == "The dog sleeps on the sofa."
    prompt = told(box, model, "Where does my puppy nap?")
    assert ("sofa" in prompt, "Invoice" in prompt) == (True, False)


@long
def test_a_model_that_cannot_load_leaves_a_turn_its_words(start_box, model, tmp_path):
    pytest.importorskip("onnxruntime")
    box = start_box(f'{model.config}[harness]\nembedding_model = "{tmp_path}/absent"')
    say(box, "The dog sleeps on the sofa.")
    assert "sofa" in told(box, model, "Where is the dog?")


def test_a_message_removed_while_a_turn_runs_is_not_written_back(box, model, monkeypatch):
    monkeypatch.setattr(exchanges, "WAIT_SECONDS", 0)
    say(box, "My PIN is 4471.")
    key = search(box, "PIN")[0].key
    with ThreadPoolExecutor() as pool:
        pool.submit(say, box, "hang")
        eventually(lambda: len(model.asked) == 2)
        with pytest.raises(Unavailable, match="once that has ended"):
            box.call(api.Forget(key))
        model.release.set()
    eventually(lambda: values(box, "PIN") == [])
