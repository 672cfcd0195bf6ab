"""Searching the concepts, walking their links, and watching agents work."""

from agentbox.api import knowledge as api
from agentbox.api.memory import StoreMemory
from agentbox.api.pod import CreateMandate
from tests.console import fill
from tests.console.finding import button
from tests.console.test_sign_in import Browser
from tests.host.conftest import host as host
from tests.support.box import eventually
from tests.support.long import long

pytestmark = long

MARKUP = "<img src=x onerror=window.hacked=1><b>bold"
SHORE = {
    "Limpet": ("A snail with a conical shell that clings to rock.", [("lives in", "Tide pool")]),
    "Sea anemone": ("A stinging polyp.", [("lives in", "Tide pool"), ("eats", "Plankton")]),
    "Hermit crab": ("A crab that wears an empty shell.", [("lives in", "Tide pool")]),
    "Tide": ("The sea's rise and fall.", [("fills", "Tide pool"), ("caused by", "Moon")]),
    "Intertidal zone": ("The shore between high and low water.", []),
    MARKUP: (MARKUP, [(MARKUP, "Limpet")]),
    "Tide pool": (
        "A hollow in a rocky shore that stays full of seawater when the tide goes out.",
        [("part of", "Intertidal zone"), ("broader", "Habitat"), ("is threatened by", "Trampling")],
    ),
}


def add_shore(box):
    box.call(CreateMandate(box.agent().pubkey, api.CONTAINER))
    for term, (definition, links) in SHORE.items():
        named = tuple(api.NewLink(target, relation) for relation, target in links)
        box.call(api.AddConcept(term, definition, "shore", named), box.agent())


def choose(console, term, page=None):
    page = console.open("knowledge", page)
    page.get_by_label("Search concepts").fill(term)
    page.get_by_role("group", name="concepts").get_by_role("link", name=term, exact=True).click()
    page.get_by_role("heading", name=term, exact=True).wait_for()
    return page


def test_a_concept_is_found_and_its_named_links_are_walked_by_keyboard(box, console):
    page = console.sign_in(box, "knowledge")
    console.sees("No concepts yet")
    console.check("knowledge-empty")
    add_shore(box)
    console.sees("7 concepts")
    choose(console, "Tide pool")
    console.sees("stays full of seawater")
    assert not page.get_by_text("host").count()
    console.check("knowledge-full")

    console.press(page.get_by_role("link", name="Limpet lives in"))
    page.get_by_role("heading", name="Limpet").wait_for()
    console.press(page.get_by_role("list", name="Links of Limpet").get_by_role("link").first)
    page.get_by_role("heading", name=MARKUP).wait_for()
    assert page.locator("main img, main b").count() == 0
    assert page.locator(".kg-list .item-title").all_text_contents() == ["Tide pool"]
    page.go_back()
    page.get_by_role("heading", name="Limpet").wait_for()


def test_each_action_draws_a_brief_line_from_its_agent_with_the_host_link_off(box, console):
    add_shore(box)
    console.sign_in(box, "knowledge")
    page = choose(console, "Tide pool")
    box.call(api.AddConcept("Limpet", "It grazes on algae.", "shore"), box.agent())
    line = page.locator('.kg-beam[data-to="Limpet"]')
    line.wait_for()
    assert line.evaluate("line => line.getAnimations({subtree: true}).length") > 0
    line.wait_for(state="detached")
    assert console.sees("assistant wrote Limpet")

    page.emulate_media(reduced_motion="reduce")
    box.call(StoreMemory("tides", "Low at six"), box.agent())
    line = page.locator('.kg-beam[data-to="Memory"]')
    line.wait_for()
    assert line.evaluate("line => line.getAnimations({subtree: true}).length") == 0
    console.check("knowledge-live")


def test_a_proposed_concept_waits_for_approval(start_box, host, console):
    add_shore(box := start_box(host.config))
    console.sign_in(box, "knowledge")
    console.press(button(choose(console, "Tide"), "Propose to the host"))
    assert console.sees("Waits for your approval") and host.proposals == []


def test_the_index_is_made_in_advance_once_a_browser_is_signed_in(box):
    add_shore(box)
    index = box.home.path / "cache/knowledge"
    Browser(box)
    eventually(index.exists)
    box.stop()
    assert not index.exists()
    box.start()
    eventually(index.exists)


def test_every_one_of_10_000_concepts_is_reached_with_true_counts(box, desktop):
    fill.concepts(box, 10_000)
    page = desktop.sign_in(box, "knowledge")
    desktop.sees("10,000 concepts")
    assert len(set(desktop.all_rows("concepts"))) == 10_000
    choose(desktop, "Topic 0")
    desktop.sees("12 of its 199 links are drawn")
    desktop.check("knowledge-hub")
    assert len(set(desktop.all_rows("links"))) == 199
    page.get_by_label("Search links").fill("topic 9900")
    page.get_by_role("status").get_by_text("1 link", exact=True).wait_for()
