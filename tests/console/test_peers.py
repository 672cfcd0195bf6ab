import json

from agentbox.api.mesh import AddPeer, GetCard, ListPeers
from tests.mesh.support import CLIENT
from tests.support.long import long

pytestmark = long


def adding(card):
    def prepare(page):
        if not page.get_by_role("dialog").is_visible():
            page.get_by_role("button", name="Add a peer").click()
        page.get_by_label("What to call it").fill("Bob")
        page.get_by_label("Its card").fill(card)
        return page.get_by_role("button", name="Add", exact=True)

    return prepare


def test_a_peer_is_added_by_its_card_and_is_still_last_heard_after_a_restart(start_box, console):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    page = console.sign_in(alice, "peers")
    console.check("peers-empty")
    console.press(page.get_by_role("button", name="This box\u2019s card"))
    bob.call(AddPeer("alice", json.loads(page.locator("dialog pre").inner_text())))
    page.keyboard.press("Escape")

    console.press(adding("hello")(page))
    assert console.sees("That is no card")
    card = json.dumps(bob.call(GetCard()))
    adding("\r\n ".join(card[at : at + 72] for at in range(0, len(card), 72)))(page).click()
    console.until(lambda: [peer for peer in alice.call(ListPeers()) if peer.last_heard])
    assert console.sees("connected")
    console.check("peers-full")

    bob.stop()
    alice.restart()
    assert console.sees("unreachable")
    assert page.locator("dd time").inner_text() == "just now"
    console.check("peers-down")
