"""Every action happens once, at each width, whatever befalls it."""

from dataclasses import dataclass
from functools import cached_property, partial

import pytest

from tests.agents.test_setup import provider as provider
from tests.console.actions import agents, daily, places, work
from tests.console.actions.mishaps import cut_connection, double_click, reload, second_tab
from tests.console.actions.steps import Picks, Tab
from tests.console.chat_support import model as model
from tests.host.conftest import host as host
from tests.support.long import long

ACTIONS = daily.ACTIONS | agents.ACTIONS | work.ACTIONS | places.ACTIONS
# What a second click falls on depends on the width. The other mishaps do not, so they share it out.
TRIES = [
    ("desktop", double_click),
    ("desktop", second_tab),
    ("phone", double_click),
    ("phone", reload),
    ("phone", cut_connection),
]


@dataclass
class Scene:
    """What an action's `config` and `given` may use."""

    fixture: object
    config: object

    @cached_property
    def box(self):
        return self.fixture("start_box")(self.config(self))

    @cached_property
    def other_boxes(self):
        return [self.fixture("start_box")() for _ in range(2)]


@long
@pytest.mark.timeout(300)
@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_an_action_happens_once(request, desktop, action):
    """The double click's steps are taken by pointer, and all the others' by keyboard."""
    console, scene, picks = desktop, Scene(request.getfixturevalue, action.config), Picks()
    count = partial(action.count, scene.box)
    page = console.sign_in(scene.box, "nowhere")
    if action.has_bystander:
        action.given(scene, "bystander")
    for number, (size, mishap) in enumerate(TRIES, 1):
        name = f"item{number}"
        given = action.given(scene, name)
        tab = Tab(page, action.steps, name, given, picks, by_pointer=mishap is double_click)
        before = count()
        print(f"{size}: {mishap.__name__}")
        console.resize(size)
        console.open(tab.fill_in(action.address))
        tab.prepare()
        happened = partial(console.until, lambda before=before: count() > before)
        mishap(console, tab, happened, not action.is_new_each_time)
        tab.wait_until_idle()
        assert count() == before + 1
        console.open("nowhere")
