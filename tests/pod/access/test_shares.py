"""Sharing, and who has access. Each claim is checked against what the pod really answers."""

import time

import pytest

from agentbox.api.agents import AddAgent, PauseAgent
from agentbox.api.apps import AddScript, EndApp, ListApps, Place, Reach
from agentbox.api.console import ListHolders
from agentbox.api.pod import ListMandates
from agentbox.api.pod_browser import EndShare, SearchContainer, Share
from agentbox.errors import Forbidden, Invalid, NotFound
from agentbox.identity.did import did
from agentbox.nostr.nip19 import npub
from tests.pod.support import acl, agent, rule
from tests.support.long import long

PUBLIC = "acl:agentClass foaf:Agent"
WEBID = "https://alice.example/profile/card#me"


def holders(pod, path, owner=None):
    return {holder.name: holder for holder in pod.box.call(ListHolders(path, owner))}


@pytest.fixture
def paper(shared, folder):
    shared.store(f"{folder}in/my%20paper:1.txt", "x", "text/plain")
    return f"{folder}in/my%20paper:1.txt"


def test_what_a_folder_gives_only_to_its_members_is_listed_with_its_price(shared, folder, paper):
    price = "; acl:condition [a acl:PaymentCondition; acl:costSats 21]"
    shared.share(folder, rule(PUBLIC, "R", "default"), rule(f"acl:agent <{WEBID}>", "A") + price)
    here, inside = holders(shared, folder), holders(shared, paper)

    assert (here["anyone"].reach, here["anyone"].modes) == ("inside", ["Read"])
    assert (here[WEBID].reach, here[WEBID].price) == ("itself", 21)
    assert (inside["anyone"].source, inside.keys()) == (folder, {"operator", "anyone"})
    assert [shared.get(path, by=None).status_code for path in (folder, paper)] == [401, 200]


def test_a_share_further_down_shows_above_it(shared, folder, paper):
    shared.box.call(Share(paper, "anyone"))
    public = holders(shared, folder)["anyone"]
    assert (public.reach, public.source, public.places) == ("parts", paper, 1)


def test_a_group_is_listed_with_its_members(shared, folder, paper, bob):
    member = "<http://www.w3.org/2006/vcard/ns#hasMember>"
    shared.store(f"{folder}team", f"<#it> {member} <{did(bob.pubkey)}>, <{WEBID}> .")
    shared.share(folder, rule("acl:agentGroup <team#it>", "R", "accessTo default"))
    (group,) = (holder for holder in holders(shared, paper).values() if holder.kind == "group")
    assert group.members == [WEBID, npub(bob.pubkey)]

    shared.box.call(EndShare(group.source, group.who))
    assert shared.get(paper, by=bob).status_code == 403


def test_whatever_an_acl_names_can_be_taken_out_of_it(shared, folder, paper):
    shared.share(folder, rule("acl:agent <mailto:ann@example.org>, <did:web:ann.example>", "R"))
    for who in holders(shared, folder).keys() - {"operator"}:
        shared.box.call(EndShare(folder, who))
    assert holders(shared, folder).keys() == {"operator"}


def test_a_signed_in_app_is_listed_where_it_reaches_until_it_is_ended(shared, folder, paper):
    shared.box.call(AddScript("Backup", Reach((Place(f"{folder}in/", "read"),))))
    inside, above = (holders(shared, path)["Backup (script)"] for path in (paper, folder))
    assert (inside.kind, inside.modes, inside.reach) == ("app", ["Read"], "all")
    assert (above.reach, above.source) == ("parts", f"{folder}in/")

    shared.box.call(EndApp(shared.box.call(ListApps()).apps[0].id))
    assert holders(shared, paper).keys() == {"operator"}


def test_a_paused_agent_can_do_nothing(shared, folder, paper):
    shared.box.call(AddAgent("scribe"))
    shared.box.call(Share(folder, "Scribe", ("read", "write")))
    assert holders(shared, paper)["scribe"].modes == ["Read", "Write", "Append"]
    shared.box.call(PauseAgent("scribe"))
    paused = holders(shared, paper)["scribe"]
    assert (paused.modes, paused.suspended.startswith("Paused")) == ([], True)


def test_an_operator_whom_an_acl_omits_keeps_control_and_can_get_back_in(
    shared, folder, paper, bob
):
    shared.store(f"{folder}.acl", acl("<./>", rule(agent(bob), "R", "accessTo default")))
    assert holders(shared, folder)["operator"].modes == ["Control"]
    with pytest.raises(Forbidden):
        shared.box.call(SearchContainer(folder))

    shared.box.call(Share(folder, "operator", ("Read", "Write")))
    assert [shared.get(paper, by=key).text for key in (shared.box.operator, bob)] == ["x", "x"]


@pytest.mark.parametrize("is_whole_folder", [True, False])
def test_a_public_share_changes_nobody_elses_access_and_leaves_no_trace(
    shared, folder, paper, bob, is_whole_folder
):
    shared.share(folder, rule(agent(bob), "R", "default"))
    path = f"{folder}in" if is_whole_folder else paper
    for _ in range(2):
        shared.box.call(Share(path, " Public "))
    assert shared.get(paper, by=None).text == "x"
    assert shared.put(paper, "y", "text/plain", by=None).status_code == 401
    assert shared.get(folder, by=None).status_code == 401

    for _ in range(2):
        shared.box.call(EndShare(path, "anyone"))
    assert [shared.get(paper, by=key).status_code for key in (None, bob)] == [401, 200]
    shared.share(folder)  # The path follows its container again.
    assert shared.get(paper, by=bob).status_code == 403


def test_a_key_gets_a_mandate_that_can_end_by_itself(shared, folder, paper, bob):
    until = int(time.time()) + 60
    shared.box.call(Share(paper, npub(bob.pubkey), expires_at=until))
    assert holders(shared, paper)[npub(bob.pubkey)].until == until
    assert shared.get(paper, by=bob).text == "x"

    shared.box.call(EndShare(paper, did(bob.pubkey)))
    assert shared.get(paper, by=bob).status_code == 403
    assert paper not in [mandate.container for mandate in shared.box.call(ListMandates())]


@long
def test_the_commands_share_find_and_say_who(shared, folder, paper):
    shared.box.cli("pod", "share", paper, "anyone")
    assert "anyone" in shared.box.cli("pod", "who", paper)
    assert paper in shared.box.cli("pod", "find", f"{folder}in", "paper")
    shared.box.cli("pod", "unshare", paper, "anyone")
    assert shared.get(paper, by=None).status_code == 401


def test_an_agents_pod_is_shared_by_its_acl(shared, bob):
    box, owner = shared.box, shared.box.agent().pubkey
    box.call(Share("/", bob.pubkey, owner=owner))
    box.call(Share("/", WEBID, owner=owner))
    assert box.http("GET", f"/pods/{owner}/inbox/", bob).status_code == 200
    assert holders(shared, "/inbox/", owner).keys() == {
        *("operator", "assistant", npub(bob.pubkey), WEBID)
    }


@pytest.mark.parametrize(
    ("order", "refusal"),
    [
        (Share("", "anyone"), Invalid),
        (Share("/a.acl", "anyone"), Invalid),
        (Share("/a/", "anyone", ("Control",)), Invalid),
        (Share("/a/", "anyone", expires_at=2**33), Invalid),
        (Share("/a/", "nobody-known"), NotFound),
        (EndShare("/", "operator"), Invalid),
    ],
)
def test_a_share_that_cannot_be_kept_to_is_refused(shared, order, refusal):
    with pytest.raises(refusal):
        shared.box.call(order)
