import pytest

from agentbox.api.corrections import CorrectRemembered, ReadRemembered
from agentbox.api.memory import ListRemembered, SearchRemembered, StoreMemory
from agentbox.api.pod_tools import PodWrite
from agentbox.errors import NotFound


def test_a_corrected_memory_or_note_is_recalled_as_corrected(box):
    box.call(StoreMemory("town", "Lives in Oslo"), box.agent())
    box.call(PodWrite("/notes/pets.md", "Has a cat"), box.agent())
    assert box.call(ListRemembered(limit=1)).total == 2
    for key, old, new in (("town", "Oslo", "Lives in Bergen"), ("/notes/pets.md", "cat", "A dog")):
        box.call(CorrectRemembered(key, new))
        assert box.call(ReadRemembered(key)).value == new
        assert box.call(SearchRemembered(new)).results[0].key == key
        assert box.call(SearchRemembered(old)).results == []
    with pytest.raises(NotFound):
        box.call(CorrectRemembered("/notes/absent.md", "x"))
