import re

from agentbox.api.agents import AddAgent, RemoveAgent
from agentbox.api.governance import DecideApproval
from tests.console import history
from tests.mesh.support import enrol
from tests.payments.support import buy, fund, selling, spending
from tests.support.http_server import serving
from tests.support.long import long

pytestmark = long


def test_spending_says_who_paid_and_what_a_purchase_waits_for(start_box, console):
    box = start_box(spending())
    page = console.sign_in(box, "spending/models")
    assert console.sees("No model was used")
    console.check("spending-empty")

    box.call(AddAgent("scout"))
    box.inside(history.add_receipts(box.parts.core, 70))
    box.inside(history.add_usage(box.parts.core, "scout", "claude-sonnet-4-5", 3e-6))
    box.inside(history.add_usage(box.parts.core, "assistant", "gpt-5-mini", 1e-6))
    with serving(lambda _: (200, {})) as upstream:
        seller = start_box(selling(upstream.url, maps=12, dear=60))
        enrol(seller=seller, buyer=box)
        fund(seller, box.agent("scout"), 500)
        buy(box, f"{seller.url}/maps", agent="scout")
        box.call(DecideApproval(buy(box, f"{seller.url}/dear").receipt.approval, "approve"))
    box.call(RemoveAgent("scout"))
    assert console.sees("scout (removed)")
    console.press(page.get_by_text("Show as a table"))
    assert page.locator(".chart tbody tr").count() == 25
    console.press(page.get_by_text("Show as a table"))
    console.check("spending-models")

    console.press(page.get_by_role("link", name="Purchases"))
    assert console.sees("72 receipts") and console.sees("approved, not paid yet")
    assert page.get_by_role("row", name=re.compile(r"scout \(removed\).*12 sats")).is_visible()
    assert "waits for the operator" not in page.inner_text("main")
    console.check("spending-purchases")
    page.get_by_label("Outcome").select_option("paid")
    assert console.sees("71 receipts")


def test_each_of_10000_receipts_is_counted_and_reached(start_box, desktop):
    box = start_box(spending())
    box.inside(history.add_receipts(box.parts.core, 10_000))
    page = desktop.sign_in(box, "spending")
    assert desktop.sees("10,000 receipts")
    assert len(set(desktop.all_rows("receipts"))) == 10_000
    page.get_by_label("Search receipts").fill("tiles/7777.png")
    assert desktop.sees(re.compile("^1 receipt$"))
