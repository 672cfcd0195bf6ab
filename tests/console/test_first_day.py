"""What a first day in the console shows, across its views."""

from agentbox.api.access import UnpairDevice
from agentbox.api.devices import ListDevices
from agentbox.api.triggers import AddTrigger
from tests.support.long import long

pytestmark = long


def test_the_heading_stays_in_place_from_view_to_view(box, desktop):
    page = desktop.sign_in(box)
    page.set_viewport_size({"width": 1800, "height": 900})
    views = ("now", "work", "agents", "pod")
    assert len({desktop.open(view).locator("h1").bounding_box()["x"] for view in views}) == 1


def test_lately_names_a_device_and_an_unpaired_one_is_offered_pairing(box, desktop, new_console):
    phone = new_console("phone")
    phone.pair(box, name="Ada's phone")
    desktop.sign_in(box)
    assert desktop.sees("You paired Ada's phone.")
    box.call(UnpairDevice(box.call(ListDevices(paired=True)).devices[0].id))
    phone.page.get_by_label("Pairing code").wait_for()
    assert desktop.sees("You unpaired Ada's phone.")


def test_a_trigger_shows_the_number_by_which_chat_and_lately_call_it(box, desktop):
    trigger = box.call(AddTrigger("assistant", "Stretch", every="6h", plain=True))
    desktop.sign_in(box)
    assert desktop.sees(f"You set trigger {trigger.id} ")
    desktop.open("agents/assistant/triggers")
    assert desktop.sees(f"Trigger {trigger.id} · Every 6")


def test_the_addresses_for_an_app_are_copied_by_a_click(box, desktop):
    desktop.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page = desktop.sign_in(box, "apps")
    desktop.press(page.get_by_role("button", name="Copy").last)
    assert desktop.sees("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f"{box.pod}profile/card#me"
