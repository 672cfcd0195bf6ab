"""Receipts and the budget say truly who paid, and what a purchase waits for."""

from agentbox.api.agents import RemoveAgent
from agentbox.api.governance import DecideApproval
from agentbox.api.payments import GetBudget
from agentbox.api.receipts import SearchReceipts
from tests.payments.support import buy, receipts
from tests.support.long import long


@long
def test_what_a_removed_agent_spent_is_still_its_own(buyer, seller):
    buy(buyer, f"{seller.url}/maps")
    buyer.call(RemoveAgent("assistant"))
    payers = [(one.agent, one.removed, one.spent_sats) for one in buyer.call(GetBudget()).payers]
    assert payers == [(None, False, 0), ("assistant", True, 12)]
    assert "assistant (removed)" in buyer.cli("budget")
    assert len(buyer.cli_json("receipts", "--agent", "assistant")) == 1


def test_an_approved_purchase_says_that_it_waits_for_its_buyer(buyer, seller, skip_ahead):
    buyer.call(DecideApproval(buy(buyer, f"{seller.url}/dear", "k1").receipt.approval, "approve"))
    (receipt,) = receipts(buyer)
    assert receipt.reason == "approved" and "operator" not in receipt.message
    skip_ahead(3601)
    assert "approved, but not used in time" in receipts(buyer)[0].message


def test_a_search_of_receipts_counts_all_that_match_and_pages_through_them(buyer, seller):
    for name in ("maps", "luxury", "maps", "maps"):
        buy(buyer, f"{seller.url}/{name}")
    first = buyer.call(SearchReceipts("MAPS assistant", limit=2))
    rest = buyer.call(SearchReceipts("MAPS assistant", limit=2, before=first.next))
    assert (first.total, rest.total, rest.next) == (3, 3, None)
    assert len({one.key for one in first.receipts + rest.receipts}) == 3
    assert buyer.call(SearchReceipts(outcome="denied")).total == 1
