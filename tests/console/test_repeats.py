"""A request with a key acts once, however often it is sent."""

import pytest
from msgspec.structs import replace

from agentbox.api.conversations import SendMessage
from agentbox.api.disk import Prune
from agentbox.api.triggers import AddTrigger, ListTriggers
from agentbox.api.work import ListTasks, PostTask
from agentbox.errors import Conflict
from tests.console.chat_support import questions, transcript
from tests.support.box import eventually

KEY, OTHER_KEY = "a" * 64, "b" * 64
TASK = PostTask("Water the plants", key=KEY)


@pytest.mark.parametrize(
    ("order", "listing", "field"),
    [
        (TASK, ListTasks(), "title"),
        (AddTrigger("assistant", "Stretch", webhook=True, key=KEY), ListTriggers(), "text"),
    ],
)
def test_a_repeat_gives_what_the_first_request_made(box, skip_ahead, order, listing, field):
    first = box.call(order)
    skip_ahead(5)
    assert box.call(order) == first
    box.call(replace(order, **{field: "Another"}))
    box.call(replace(order, key=OTHER_KEY))
    assert len(box.call(listing)) == 3


def test_a_message_is_taken_once_even_across_a_restart(box):
    said = SendMessage("assistant", "/note milk", key=KEY)
    assert box.call(said).turn == box.call(said).turn == KEY
    eventually(lambda: transcript(box).messages)
    assert box.restart().call(said).turn == KEY
    with pytest.raises(Conflict):
        box.call(replace(said, text="/note eggs"))
    assert questions(box) == ["/note milk"]


def test_a_key_is_forgotten_in_the_end(box, skip_ahead):
    first = box.call(TASK)
    skip_ahead(31 * 86400)
    box.call(Prune())
    assert box.call(TASK).id != first.id
