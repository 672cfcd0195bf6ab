import pytest

from agentbox.api.access import UnpairDevice
from agentbox.api.governance import DecideApproval, ListApprovals
from agentbox.api.pod import CreateMandate, ListMandates, RevokeMandate
from agentbox.api.pod_browser import Share
from agentbox.api.pod_tools import PodAsk, PodList, PodRead, PodWrite
from agentbox.errors import Forbidden, Invalid, NotFound, Unavailable
from tests.documents.support import pdf
from tests.support.long import long
from tests.web.support import use


def test_a_model_writes_appends_reads_and_lists_under_its_mandates(start):
    agent = start()
    written, _, read, folder, root = agent.turn(
        "Go",
        use("pod_write", path="notes/my list.md", text="- café"),
        use("pod_write", path="/notes/my%20list.md", text="- milk\n", append=True),
        use("pod_read", path=f"{agent.box.pod}notes/my%20list.md"),
        use("pod_read", path="/notes"),
        use("pod_read", path="/"),
    )
    stored = agent.box.http("GET", written["url"], agent.box.operator)
    assert stored.text == read["text"] == "- café\n- milk\n"
    assert stored.headers["Content-Type"] == "text/markdown; charset=utf-8"
    assert folder["text"] == "/notes/my%20list.md"
    assert {"/notes/", "/sessions/assistant/"} <= set(root["text"].split())
    assert "/inbox/" not in root["text"]
    offered = {tool["function"]["name"] for tool in agent.model.asked[0]["tools"]}
    assert {"pod_read", "pod_write", "web_fetch"} <= offered


def test_adding_a_line_where_others_read_asks_first(start):
    agent = start()
    agent.box.call(CreateMandate(agent.box.agent().pubkey, "/log/", ("Append",)))
    agent.box.call(Share("/log/", "anyone"))
    add = use("pod_write", path="/log/a.txt", text="one", append=True)
    assert agent.turn("Go", add)[0]["ok"] is False
    assert agent.asked[0].details == {"path": "/log/a.txt", "content": "one"}
    agent.turn("Go", add, outcome="approve")
    assert agent.box.call(PodRead("/log/a.txt")).text == "one"


def test_an_approval_gives_the_mandate_that_was_asked_for_and_no_more(start):
    agent = start()
    agent.box.call(PodWrite("/health/a.txt", "well"))
    read = use("pod_read", path="/health/a.txt")
    ask = use("pod_ask", path="/health", reason="To see it")
    refused, _, again = agent.turn("Go", read, ask, read)
    assert ("pod_ask" in refused["error"], "/notes/" in refused["error"]) == (True, True)
    assert again == refused
    write = use("pod_write", path="/health/a.txt", text="ill")
    _, _, found, unwritten = agent.turn("Go", ask, ask, read, write, outcome="approve")
    details = {"path": "/health/", "modes": ["Read"], "reason": "To see it"}
    assert [approval.details for approval in agent.asked] == [details]
    assert (found["text"], unwritten["ok"]) == ("well", False)
    agent.box.call(RevokeMandate(agent=agent.box.agent().pubkey, container="/health/"))
    assert agent.turn("Go", read)[0]["ok"] is False


def test_a_mandate_ends_with_the_device_that_approved_it(start):
    agent = start()
    phone = agent.box.device()
    write = use("pod_write", path="/lists/a.txt", text="a")
    ask = use("pod_ask", path="/lists", write=True)
    assert agent.turn("Go", ask, write, outcome="approve", decider=phone)[1]["size"] == 1
    agent.box.call(UnpairDevice(phone.pubkey))
    assert agent.turn("Go", write)[0]["ok"] is False


def test_an_approval_after_a_restart_still_gives_the_mandate(box):
    with pytest.raises(Unavailable, match="still waits"):
        box.call(PodAsk("/lists/"), box.agent())
    (approval,) = box.restart().call(ListApprovals()).approvals
    box.call(DecideApproval(approval.code, "approve"))
    assert "/lists/" in [mandate.container for mandate in box.call(ListMandates())]


def test_nobody_asks_for_a_mandate_in_a_guests_turn(start):
    agent = start()
    (refused,) = agent.guest_turn("Go", use("pod_ask", path="/"), outcome="approve")
    assert (refused["ok"], agent.asked) == (False, [])


def test_a_listing_is_paged(box):
    for name in "abc":
        box.call(PodWrite(f"/x/{name}", ""))
    first = box.call(PodList("/x", limit=2))
    rest = box.call(PodList("/x", after=first.next))
    assert (first.paths + rest.paths, rest.next) == (["/x/a", "/x/b", "/x/c"], None)


@long
def test_a_file_is_read_as_text_however_it_was_saved(box):
    for name, content_type, body, text in [
        ("a.html", "text/html", "\ufeff<p>é</p>".encode(), "<p>é</p>"),
        ("b.csv", "text/csv", "é,ü".encode("utf-16"), "é,ü"),
        ("c.pdf", "application/pdf", pdf("Hello"), "[Page 1]\nHello"),
    ]:
        box.http("PUT", box.pod + name, box.operator, body, {"Content-Type": content_type})
        assert box.call(PodRead(name)).text == text


def test_an_agent_reaches_its_own_pod_and_a_bad_path_says_why(box):
    agent = box.agent()
    box.call(PodWrite("/a.txt", "mine", owner="self"), agent)
    assert box.call(PodRead("/a.txt", owner="Assistant")).text == "mine"
    for operation, kind in [
        (PodRead("/notes/none.txt"), NotFound),
        (PodRead("/notes/../inbox/"), Invalid),
        (PodRead("/notes/.acl"), Forbidden),
        (PodWrite("/notes/", "a"), Invalid),
        (PodAsk("/notes/.acl"), Invalid),
        (PodRead("/", owner="nobody"), NotFound),
    ]:
        with pytest.raises(kind):
            box.call(operation, agent)
