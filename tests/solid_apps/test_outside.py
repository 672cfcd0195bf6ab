"""Inrupt's Node client and Community Solid Server, with the box as their provider."""

import json
from pathlib import Path

import msgspec

from agentbox.api.apps import AddScript
from agentbox.api.console import StartSession
from tests.contract.servers import CommunitySolidServer, free_port
from tests.solid_apps.support import reach
from tests.support.box import ThreadedBox
from tests.support.long import long
from tests.support.outside import node

pytestmark = long
ONLY_FOR = """@prefix acl: <http://www.w3.org/ns/auth/acl#> .
<#guest> a acl:Authorization ; acl:accessTo <./> ; acl:default <./> ; acl:agent <%s> ;
    acl:mode acl:Read, acl:Write .
"""


def run_script(made, *requests, **steps):
    given = {"made": msgspec.to_builtins(made), "requests": requests, **steps}
    return json.loads(node(Path(__file__).with_name("script.mjs"), stdin=json.dumps(given)))


def test_the_node_client_works_in_its_container_by_client_credentials_until_it_is_ended(shared):
    made = shared.call(AddScript("backup", reach(write="/backups/")))
    note = f"{shared.pod}backups/note.txt"
    end = {"url": f"{shared.url}/v1/apps/backup", "token": shared.call(StartSession()).token}
    elsewhere = [("PUT", f"{shared.pod}other.txt", "x"), ("GET", f"{shared.pod}sessions/")]
    assert run_script(made, ("PUT", note, "saved"), ("GET", note), *elsewhere, end=end) == {
        "webid": f"{shared.pod}profile/card#me",
        "before": [201, "saved", 403, 403],
        "after": [401] * 4,
    }


def test_an_app_with_control_shares_a_document_that_inherited_its_acl(shared):
    made = shared.call(AddScript("blog", reach(control="/blog/")))
    post = f"{shared.pod}blog/post.txt"
    run_script(made, ("PUT", post, "hello"), share=post)
    assert shared.http("GET", post).text == "hello"


def test_community_solid_server_lets_the_boxs_webid_in_where_an_acl_names_it(tmp_path):
    port = free_port()  # That server takes a WebID without https only on `localhost`.
    box = ThreadedBox(tmp_path / "home", f'[server]\npublic_urls = ["http://localhost:{port}"]\n')
    box.port = port
    server = CommunitySolidServer(tmp_path)
    try:
        made = box.start().call(AddScript("visitor"))
        server.sign_up()
        (folder := server.files / "op" / "guests").mkdir()
        (folder / ".acl").write_text(ONLY_FOR % made.webid)
        note, closed = f"{server.url}/op/guests/note.txt", f"{server.url}/op/other.txt"
        seen = run_script(made, ("PUT", note, "hi"), ("GET", note), ("PUT", closed, "x"))
        assert seen["before"] == [201, "hi", 403]
        assert box.http("GET", note).status_code == 401
    finally:
        server.stop()
        box.stop()
