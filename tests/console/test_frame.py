"""What all views share: navigation, the live stream, the list, the form and the click guard."""

from agentbox.api.access import UnpairDevice
from agentbox.api.devices import ListDevices, RenameDevice
from tests.console.test_phones import in_row, names, paired
from tests.support.long import long

pytestmark = long

HAS_FOCUS = "element => element === document.activeElement"
TOP = "element => Math.round(element.getBoundingClientRect().top)"


def listed(box):
    return box.call(ListDevices(paired=True, limit=1000)).devices


def test_every_view_is_reached_by_keyboard_and_the_navigation_leaves_room(box, console):
    page = console.sign_in(box)
    views = ["Chat", "Agents", "Work", "Pod", "Knowledge", "Spending", "Code", "Peers", "Phones"]
    for view in views:
        entry = page.locator(".nav-link:visible", has_text=view)
        if not entry.count():
            console.press(page.get_by_role("button", name="More", exact=True))
        entry.focus()
        page.keyboard.press("Enter")
        page.locator(f'main[data-key^="{view.lower()}"]:focus-within h1').wait_for(state="attached")
    bar = page.locator(".sidebar").bounding_box()
    assert bar["height"] <= 60 if console.size == "phone" else bar["width"] <= 240
    console.open("no-such-page")
    assert console.sees("no such page")


def test_a_list_reaches_every_item_and_back_returns_to_the_same_place(box, console):
    for number in range(120):
        paired(box, f"Phone {number}" + " café" * (number % 2))
    page = console.sign_in(box, "phones")
    assert console.sees("120 devices")
    assert console.all_rows("devices") == [device.id for device in listed(box)]
    page.get_by_label("Search devices").fill("CAFÉ")
    assert console.sees("1\N{EN DASH}50 of 60")
    page.get_by_role("button", name="Next").click()
    assert console.sees("51\N{EN DASH}60 of 60")
    link = page.locator("main").get_by_role("link", name="Apps")
    link.focus()
    top = page.evaluate("scrollY")
    assert top > 0
    page.keyboard.press("Enter")
    page.locator("main[data-key=apps]").wait_for()
    assert page.evaluate("scrollY") == 0
    for come_back in (page.go_back, page.reload):
        come_back()
        assert console.sees("51\N{EN DASH}60 of 60")
        assert page.evaluate("scrollY") == top and link.evaluate(HAS_FOCUS)
        assert page.get_by_label("Search devices").input_value() == "CAFÉ"


def test_a_change_moves_nothing_under_the_pointer_and_keeps_focus_and_selection(box, desktop):
    for name in "ABCD":
        paired(box, f"Phone {name}")
    first, second, third, last = listed(box)
    page = desktop.sign_in(box, "phones")
    aimed_at, focused = in_row(page, third.name, "Unpair"), in_row(page, last.name, "Rename")
    focused.focus()
    aimed_at.hover()
    top = aimed_at.evaluate(TOP)
    page.get_by_text(last.npub).evaluate("text => getSelection().selectAllChildren(text)")
    box.call(UnpairDevice(first.id))
    box.call(RenameDevice(second.id, "A name that is long enough to wrap " * 2))
    assert desktop.sees("long enough")
    assert aimed_at.evaluate(TOP) == top and focused.evaluate(HAS_FOCUS)
    assert page.evaluate("String(getSelection())") == last.npub


def test_a_click_does_not_act_on_a_button_that_has_just_taken_anothers_place(box, console):
    for name in "ABC":
        paired(box, name)
    page = console.sign_in(box, "phones")
    unpair = page.get_by_role("button", name="Unpair").first
    unpair.click(trial=True)
    page.mouse.move(0, 0)
    # The click comes at the very moment when the next row takes the place of the first.
    unpair.evaluate("""button => {
        const { x, y } = button.getBoundingClientRect()
        new MutationObserver((_, observer) => {
            if (button.isConnected) return
            observer.disconnect()
            window.clicked = document.elementFromPoint(x + 9, y + 9)
            clicked.click()
        }).observe(document.body, { childList: true, subtree: true })
    }""")
    box.call(UnpairDevice(listed(box)[0].id))
    page.wait_for_function("() => window.clicked?.textContent === 'Unpair'")
    assert page.get_by_role("dialog").count() == 0


def test_a_draft_outlives_a_reload_and_a_box_that_is_down(box, console):
    paired(box, "Old")
    page = console.sign_in(box, "phones")
    rename, name = in_row(page, "npub1", "Rename"), page.get_by_label("Name", exact=True)
    rename.click()
    name.fill("Half a na")
    page.reload()
    rename.click()
    assert name.input_value() == "Half a na"
    name.fill("  ")
    page.keyboard.press("Enter")
    assert console.sees("name is empty") and name.get_attribute("aria-invalid")
    name.fill("New")
    box.stop()
    page.keyboard.press("Enter")
    page.get_by_role("alert").get_by_text("does not answer").wait_for()
    assert console.sees("Trying again") and console.sees("npub1")
    console.check("phones-offline")
    box.start()
    page.keyboard.press("Enter")
    assert console.until(lambda: names(box) == ["New"])


def test_on_a_phone_a_toast_covers_only_the_navigation_until_the_next_touch(box, new_console):
    paired(box, "Old")
    page = new_console("phone").sign_in(box, "phones")
    in_row(page, "Old", "Unpair").press("Enter")
    page.get_by_role("dialog").get_by_role("button", name="Unpair").press("Enter")
    toast = page.get_by_text("Old is unpaired")
    assert toast.bounding_box() == page.locator(".sidebar").bounding_box()
    page.locator("h1").tap()
    assert toast.count() == 0


def test_eight_tabs_share_one_stream_which_outlives_the_tab_that_reads_it(box, desktop):
    streams = set()
    desktop.context.on("request", lambda sent: sent.url.endswith("/stream") and streams.add(sent))
    desktop.context.on("requestfailed", lambda sent: streams.discard(sent))
    desktop.context.on("requestfinished", lambda sent: streams.discard(sent))
    tabs = [desktop.sign_in(box, "phones"), *(desktop.new_tab() for _ in range(7))]
    paired(box, "First")
    assert all(desktop.sees("First", tab) for tab in tabs)
    assert desktop.until(lambda: len(streams) == 1)
    tabs.pop().close()
    paired(box, "Second")
    assert all(desktop.sees("Second", tab) for tab in tabs)


def test_looking_at_the_console_changes_nothing_so_an_idle_one_asks_nothing(box, desktop):
    """A view whose reading wrote to the database would be drawn again without end."""
    desktop.sign_in(box)
    views = ["now", "chat", "agents", "work", "pod", "knowledge", "spending", "code", "peers"]
    for view in views:  # A first look may build an index.
        desktop.open(view)
    changes = []
    box.parts.core.db.on_change = lambda: changes.append(desktop.page.url)
    for view in [*views, "phones", "apps"]:
        desktop.open(view)
    assert len(changes) <= 1, changes  # The session's last use is noted once a minute.
