import unicodedata

import apsw
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api.memory import SearchMemory, StoreMemory
from agentbox.nostr.event import sign
from agentbox.nostr.keys import SecretKey
from agentbox.nostr.nip50 import content_words, query_words
from agentbox.storage.migrate import migrate
from agentbox.words import telling_words, words

# What is typed, what it must find, and what it must not.
SCRIPTS = [
    ("किताब", "मुझे किताब पढ़ना पसंद है", "काला कुत्ता"),
    ("καφες", "ένας καφές", "καλός"),
    ("كتاب", "هذا كِتَابٌ جديد", "كاتب"),
    ("کتاب", "كتـاب", "باب"),
    ("שלום", "שָׁלוֹם עולם", "שולחן"),
    ("புத்தகம்", "ஒரு புத்தகம்", "பத்து"),
    ("여권", "여권은 서랍에 있다", "바나나"),
    ("សៀវភៅ", "ខ្ញុំចូលចិត្តសៀវភៅ", "ឆ្កែ"),
    ("パスポート", "ﾊﾟｽﾎﾟｰﾄは引き出し", "いぬ"),
    ("lodz strasse", "Łódź, Straße", "lord"),
    ("isparta", "ISPARTA ve \u0131sparta", "sparta"),
    ("42", "رقم ٤٢", "رقم ٢٤"),
    ("cooperate", "co\u00adoperate", "co operate"),
]


def test_memory_and_the_relay_find_the_same_words_in_every_script(start_box):
    box = start_box()
    key = SecretKey.generate()
    for query, wanted, other in SCRIPTS:
        box.call(StoreMemory("wanted", wanted, query))
        box.call(StoreMemory("other", other, query))
        assert [match.key for match in box.call(SearchMemory(query, query)).results] == ["wanted"]
        assert query_words(query) <= set(content_words(sign(key, 1, wanted)))
        assert not query_words(query) <= set(content_words(sign(key, 1, other)))


@given(st.text())
def test_a_text_is_found_by_itself_in_any_normal_form(text):
    for form in ("NFC", "NFD", "NFKC"):
        assert set(telling_words(unicodedata.normalize(form, text))) <= set(words(text))
    assert not any('"' in word or " " in word for word in words(text))


@pytest.mark.parametrize("value", ["मुझे किताब पसंद है", "😀"])
def test_memories_of_format_1_are_split_into_words_anew(value):
    db = apsw.Connection("")
    migrate(db, to=1)
    db.execute("INSERT INTO memory_namespaces (id, owner, name) VALUES (1, 'o', 'default')")
    db.execute(
        "INSERT INTO memory_entries (id, namespace, key, stored_at, words, terms, value) "
        "VALUES (7, 1, '-', '', 3, ' क  त  ब ', ?)",
        (msgspec.json.encode(value),),
    )
    migrate(db)
    holders = "SELECT count() FROM memory_index(?)"
    assert [db.execute(holders, (word,)).get for word in ["क", *words(value)]] == [
        0,
        *[1] * len(words(value)),
    ]
    assert db.execute("SELECT words FROM memory_namespaces").get == len(words(value))
    db.execute("INSERT INTO memory_index (memory_index, rank) VALUES ('integrity-check', 1)")
