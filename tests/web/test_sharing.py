import json
import sys

import pytest

from agentbox.api.agents import ChangeAgent, Chat
from agentbox.api.knowledge import AddConcept
from agentbox.api.mesh import Send
from agentbox.api.pod import CreateMandate
from agentbox.api.pod_tools import PodRead, PodWrite
from agentbox.sharing.previews import Previews
from agentbox.sharing.shown import SHOWN_BYTES
from agentbox.web.allowance import MAX_LINKS_TO_A_SITE
from tests.mesh.support import CLIENT, enrol
from tests.support.long import long
from tests.web.planted import ACL, ANYONE
from tests.web.support import use


def test_a_write_that_others_can_read_shows_who_and_what_and_always_covers_its_folder(start):
    box = (agent := start()).box
    box.call(CreateMandate(box.agent().pubkey, "/blog/"))
    box.call(PodWrite("/blog/.acl", ACL.format(ANYONE)))
    write = [use("pod_write", path=path, text="Hi") for path in ("/blog/a", "/blog/b", "/notes/c")]
    agent.turn("Go", *write, outcome="approve", always=60)
    (asked,) = agent.asked
    assert (asked.tool, asked.title) == ("publish:/blog/", "Write /blog/a, read by anyone")
    assert asked.details == {"path": "/blog/a", "content": "Hi"}
    assert box.call(PodRead("/blog/b")).text == "Hi"


def test_a_name_in_a_listed_folder_is_shared_and_a_long_text_is_bound_by_its_digest(start):
    box = (agent := start()).box
    box.call(CreateMandate(box.agent().pubkey, "/blog/"))
    box.call(PodWrite("/blog/.acl", ACL.format(ANYONE).replace("acl:default <./> ;", "", 1)))
    agent.turn("Go", use("pod_write", path="/blog/data/a", text="a" * 20 * SHOWN_BYTES))
    assert agent.asked[0].details["content"].keys() == {"bytes", "sha256", "excerpt"}


def test_a_concept_asks_only_once_the_graph_is_shared(start):
    agent = start()
    agent.turn("Go", use("kg_add", term="tide"))
    assert agent.asked == []
    agent.box.call(CreateMandate(agent.box.member().pubkey, "/kg/sea/", ("Read",)))
    assert agent.turn("Go", use("kg_add", term="wave"))[0]["ok"] is False


def test_a_guests_turn_reads_what_the_guest_may_and_asks_for_the_rest(start):
    box = (agent := start()).box
    for folder in ("/faq/", "/public/"):
        box.call(CreateMandate(box.agent().pubkey, folder))
        box.call(PodWrite(f"{folder}a.txt", "text"))
    box.call(PodWrite("/public/.acl", ACL.format(ANYONE)))
    box.call(AddConcept("tide"))
    reads = [use("pod_read", path=path) for path in ("/public/a.txt", "/faq/a.txt", "/faq/")]
    public, *refused = agent.guest_turn("Go", *reads, use("kg_query", query="ASK {}"))
    assert (public["text"], [each["ok"] for each in refused]) == ("text", [False] * 3)
    assert agent.guest_turn("Go", *reads, outcome="approve", always=60)[1]["text"] == "text"
    assert len(agent.asked) == 1


def test_a_guests_turn_has_none_of_the_operators_files_or_the_agents_mail(start):
    agent = start()
    (folder := agent.box.home.workspaces / "assistant").mkdir(parents=True, exist_ok=True)
    (folder / "a.txt").write_text("private")
    steps = use("aci_view_file", path="a.txt"), use("mesh_inbox")
    assert "private" in str(agent.turn("Go", *steps))
    assert [each["ok"] for each in agent.guest_turn("Go", *steps)] == [False, False]


def test_a_peer_is_mailed_unasked_by_a_script_and_under_a_rule(start, start_box):
    box = (agent := start(CLIENT)).box
    enrol(us=box, bob=start_box())
    assert box.call(Send("bob", "Hi"), box.agent()).id
    mail = use("mesh_send", to="bob/assistant", body="Hi")
    agent.turn(
        "Go", mail, mail, use("mesh_send", to="operator", body="Hi"), outcome="approve", always=60
    )
    assert [(each.title, each.details["body"]) for each in agent.asked] == [
        ("Send a message to bob/assistant", "Hi")
    ]


def test_pay_fetch_asks_for_any_seller_that_the_operator_did_not_list(start, site):
    listed = site.at("", "listed.test")
    agent = start(f'[payments.consumer]\nallow_origins = ["*", "{listed}"]\n')
    get, post = use("pay_fetch", url=site.at("/a")), use("pay_fetch", url=site.at("/a"), text="b")
    agent.turn(site.at("/a"), get, post, use("pay_fetch", url=f"{listed}/c"))
    assert ([each.details["body"] for each in agent.asked], site.paths()) == (["b"], ["/a", "/c"])


PROGRAM = """
import os, sys, urllib.error, urllib.request as http
method, path, body = sys.stdin.read().splitlines()[-1].split(" ", 2)
token = os.environ["AGENTBOX_TOKEN"]
headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
body = body.replace("BLANK", "data").encode()
request = http.Request(os.environ["AGENTBOX_URL"] + path, body, headers, method=method)
try:
    print(http.urlopen(request).status)
except urllib.error.HTTPError as refusal:
    print(refusal.status)
"""


@long
def test_a_program_meets_the_same_rules_by_the_api_and_by_the_pods_own_routes(
    start, start_box, site
):
    box = (agent := start(CLIENT)).box
    enrol(us=box, bob=(bob := start_box()))
    box.call(ChangeAgent("assistant", {"command": [sys.executable, "-c", PROGRAM]}))
    pod = f"/pods/{box.agent().pubkey}"
    event = {"kind": 31401, "d": "a", "tags": [["p", bob.operator.pubkey]]}
    for request, body, answer, asks in [
        ("POST /v1/web/fetch", {"url": site.at("/a")}, "200", 0),
        ("POST /v1/web/fetch", {"url": site.at("/BLANK")}, "403", 1),
        (f"PUT {pod}/a.json", "data", "201", 0),
        (f"PUT {pod}/profile/card", "data", "403", 0),
        (f"PUT {pod}/events/outbox/a.json", "data", "403", 0),
        ("POST /v1/acsp/events", event, "403", 1),
        ("POST /v1/work/tasks", {"title": "data", "workers": ["bob/assistant"]}, "403", 1),
    ]:
        line = f"{request} {json.dumps(body)}"
        said = agent.attend(lambda line=line: box.call(Chat("assistant", line)).text)
        assert (said, len(agent.asked)) == (answer, asks), line


@pytest.fixture
def on_a_phone(start, site):
    box = (agent := start('network = ["allowed.test"]\n')).box
    agent.turn(" ".join(f"https://known.test/{n}" for n in range(9)))
    (previews,) = [each for each in box.parts.mesh.mailer.for_apps if isinstance(each, Previews)]

    async def change(text):
        return previews(box.agent().pubkey, box.operator.pubkey, text)

    return lambda text: box.inside(change(text))


def test_a_phone_gets_text_and_harmless_links_as_they_are(on_a_phone):
    for text in (
        "Run main.py,\n\tand see out/plot.png &amp; a[0](b).",
        "See (https://known.test/1#top). Or [https://known.test/2](https://known.test/2)",
        "https://allowed.test/?any http://192.168.1.9/a.png",
    ):
        assert on_a_phone(text) == text


def test_a_phone_gets_nothing_that_it_would_load_with_data_in_it(on_a_phone):
    for text, sent in {
        '"url": "HTTP://a.test/b?c"': '"url": "HTTP[:]//a[.]test/b?c"',
        "![](https&#58;//a.test/b)": "![](https[:]//a[.]test/b)",
        "a.test/b.PNG": "a[.]test/b[.]PNG",
        "https://known.test/1(data": "https[:]//known[.]test/1(data",
        "https://known.test/%31": "https[:]//known[.]test/%31",
        "https://allowed.test\\@a.test": "https[:]//allowed[.]test\\@a[.]test",
        "wss://a.test/b": "wss[:]//a.test/b",
        f"nostr:nprofile1{'q' * 60}": f"nostr:nprofile[1]{'q' * 60}",
    }.items():
        assert on_a_phone(text) == sent
    spelled = on_a_phone(" ".join(f"https://known.test/{n}" for n in range(9)))
    assert spelled.count("://") == MAX_LINKS_TO_A_SITE
