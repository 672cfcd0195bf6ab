"""What an app can and cannot do in the pod."""

import json
import random
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
import rdflib
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from agentbox.api.apps import AddScript, ChangeApp, EndApp, ListApps, Place, Reach
from agentbox.api.pod import CreateMandate
from agentbox.errors import Invalid
from agentbox.pod import paths
from agentbox.pod.access import reach as rules
from agentbox.solid_apps.profile import NameIssuer
from tests.solid_apps.support import TURTLE, App, reach
from tests.support.box import eventually

SOLID = "http://www.w3.org/ns/solid/terms#"
SPARQL = {"Content-Type": "application/sparql-update"}
CONTAINER = TURTLE | {"Link": '<http://www.w3.org/ns/ldp#BasicContainer>; rel="type"'}
OPEN_TO_ALL = """@prefix acl: <http://www.w3.org/ns/auth/acl#> .
<#all> a acl:Authorization ; acl:accessTo <./> ; acl:default <./> ;
    acl:agentClass <http://xmlns.com/foaf/0.1/Agent> ; acl:mode acl:Read, acl:Write, acl:Control .
"""


def put(box, path, body="", headers=TURTLE):
    box.http("PUT", box.pod + path[1:], box.operator, body, headers).raise_for_status()


def said_of_me(box):
    url = f"{box.pod}profile/card"
    text = box.http("GET", url, headers={"Accept": "text/turtle"}).text
    graph = rdflib.Graph().parse(data=text, publicID=url)
    return {(str(p), str(o)) for p, o in graph.predicate_objects(rdflib.URIRef(f"{url}#me"))}


def test_an_app_gets_the_places_that_were_chosen_and_nothing_else(shared, app):
    for path in ("/photos/a", "/diary/a", "/todos/a"):
        put(shared, path)
    app.log_in(reach(read="/photos/", write="/todo/"))
    expected = {
        ("PUT", "/todo/deep/a"): 201,
        ("GET", "/todo/deep/a"): 200,
        ("DELETE", "/todo/deep/a"): 204,
        ("GET", "/photos/a"): 200,
        ("GET", "/profile/card"): 200,
        ("PUT", "/photos/a"): 403,
        ("PUT", "/profile/card"): 403,
        ("GET", "/diary/a"): 403,
        ("GET", "/todos/a"): 403,
        ("GET", "/absent"): 403,
        ("PUT", "/absent/a"): 403,
        ("GET", "/"): 403,
        ("GET", "/.acl"): 403,
        ("GET", "/todo/.acl"): 403,
        ("PUT", "/todo/.acl"): 403,
        ("PUT", "/todo.acl"): 403,
        ("GET", f"{shared.url}/pods/{shared.agent().pubkey}/"): 403,
    }
    assert {request: app.status(*request) for request in expected} == expected


def test_the_whole_pod_leaves_out_the_boxs_records_and_the_acls_that_govern_them(shared, app):
    put(shared, "/sessions/assistant/a")
    app.log_in(reach(control="/"))
    for top in rules.KEPT_APART:
        for path in (top, f"{top}a", f"{top}.acl", f"{top[:-1]}.acl", top[:-1]):
            assert [app.status(m, path, OPEN_TO_ALL) for m in ("GET", "PUT")] == [403, 403], path
    assert [app.status(m, "/.acl", OPEN_TO_ALL) for m in ("GET", "PUT", "PATCH")] == [200, 403, 403]
    assert app.status("POST", "/", headers=CONTAINER | {"Slug": "tenants"}) == 403
    assert app.status("PUT", "/open/.acl", OPEN_TO_ALL) == 201
    shared.call(ChangeApp("Todo", reach(read="/ /sessions/")))
    assert app.status("GET", "/sessions/assistant/a") == 200


def test_an_app_cannot_be_given_the_folder_whose_drafts_the_relay_publishes(shared):
    with pytest.raises(Invalid, match="sent in your name"):
        shared.call(AddScript("x", reach(write="/events/outbox/")))


def test_an_acl_limits_an_app_as_it_does_the_operator_and_never_adds_to_its_reach(shared, app):
    app.log_in(reach(write="/locked/"))
    everyone = "<http://xmlns.com/foaf/0.1/Agent>"
    mine = OPEN_TO_ALL.replace(f"agentClass {everyone}", "agent <../profile/card#me>")
    put(shared, "/locked/.acl", mine.replace("acl:Write, ", ""))
    put(shared, "/members/.acl", OPEN_TO_ALL.replace(everyone, "acl:AuthenticatedAgent"))
    assert [app.status(method, "/locked/") for method in ("GET", "POST")] == [200, 403]
    assert app.status("GET", "/members/") == 403


def test_by_default_an_app_finds_the_type_indexes_and_makes_folders_of_its_own(shared, app):
    put(shared, "/letters/a")
    app.log_in()
    links = [value for name, value in said_of_me(shared) if name.endswith(("Index", "File"))]
    assert [app.status("GET", link) for link in links] == [200] * 3
    assert [app.status(method, "/settings/.acl") for method in ("GET", "PUT")] == [200, 403]
    assert app.status("PATCH", links[0], "INSERT DATA { <#a> <#b> <#c> }", SPARQL) == 204
    assert [app.status("GET", path) for path in ("/", "/movies/", "/letters/")] == [200, 404, 403]
    with ThreadPoolExecutor() as pool:
        made = pool.map(lambda path: app.status("PUT", path), ["/movies/a", "/movies/b", "/books/"])
        assert list(made) == [201] * 3
    assert app.status("PUT", "/private/marks.ttl") == 201
    assert app.status("POST", "/", headers=CONTAINER | {"Slug": "songs"}) == 201
    assert app.status("PATCH", "/", "INSERT DATA { <#a> <#b> <#c> }", SPARQL) == 403
    for path in ("/letters/b", "/letters", "/work/a", "/events/outbox/a.json", "/.meta"):
        assert app.status("PUT", path) == 403, path
    [listed] = shared.call(ListApps()).apps
    own = {"/settings/", "/movies/", "/books/", "/private/marks.ttl", "/songs/"}
    assert {place.path for place in listed.reach.places} == own
    assert App(shared).log_in().status("GET", "/movies/a") == 200
    other = App(shared, name="Other").log_in()
    assert [other.status(method, "/movies/a") for method in ("GET", "PUT")] == [403, 403]


def test_of_apps_that_make_one_folder_at_once_only_one_gets_it(shared):
    apps = [App.script(shared, reach(new_folders=True), f"script {n}") for n in range(4)]
    with ThreadPoolExecutor() as pool:
        made = pool.map(lambda app: app.status("PUT", f"/race/{secrets.token_hex(4)}"), apps)
        assert sorted(made) == [201, 403, 403, 403]


def test_a_channel_needs_the_apps_reach_and_closes_with_its_grant(shared, app):
    def subscribe(path):
        asked = json.dumps({"type": "WebSocketChannel2023", "topic": shared.pod + path})
        return app.send("POST", f"{shared.url}/pods/.notifications/", asked)

    app.log_in(reach(write="/watched/"))
    assert subscribe("inbox/").status_code == 403
    with connect(subscribe("watched/").json()["receiveFrom"], proxy=None) as socket:
        put(shared, "/watched/a")
        assert json.loads(socket.recv(10))["type"] == "Add"
        shared.call(EndApp("Todo"))
        put(shared, "/watched/b")
        with pytest.raises(ConnectionClosed):
            socket.recv(10)


@pytest.mark.parametrize("who", ["app", "agent"])
def test_whoever_may_edit_the_profile_cannot_change_its_issuer(shared, who):
    agent, url = shared.agent(), f"{shared.pod}profile/card"
    shared.call(CreateMandate(agent.pubkey, "/profile/"))
    app = App.script(shared, reach(control="/profile/"))

    def status(method, body="", headers=TURTLE):
        if who == "app":
            return app.status(method, url, body, headers)
        return shared.http(method, url, agent, body, headers).status_code

    before = shared.http("GET", url).text
    for added in ("<https://evil.example/>", '"https://evil.example/"'):
        statement = f"<#me> <{SOLID}oidcIssuer> {added} ."
        assert status("PUT", before + statement) == 403
        assert status("PUT", before + statement, {"Content-Type": "text/plain"}) == 403
        assert status("PATCH", f"INSERT DATA {{ {statement} }}", SPARQL) == 403
    assert [status("PUT"), status("DELETE")] == [403, 403]
    name = f'<#me> <http://xmlns.com/foaf/0.1/name> "{who}" .'
    assert status("PATCH", f"INSERT DATA {{ {name} }}", SPARQL) == 204
    issuers = {value for name, value in said_of_me(shared) if name == f"{SOLID}oidcIssuer"}
    assert issuers == {f"{shared.url}/"}
    assert shared.url not in shared.http("GET", url).text  # Or a move would leave it behind.


@pytest.mark.parametrize(
    ("media_type", "edited"),
    [
        ("text/turtle", '<#me>   <http://xmlns.com/foaf/0.1/name> "Ann" . # mine'),
        ("text/turtle", '@base <card> . <#me> <http://xmlns.com/foaf/0.1/name> "Ann" .'),
        ("application/ld+json", '{"@id": "#me", "http://xmlns.com/foaf/0.1/name": "Ann"}'),
    ],
)
def test_an_older_profile_gains_the_issuer_and_keeps_its_edits(shared, media_type, edited):
    put(shared, "/profile/card", edited, {"Content-Type": media_type})
    core = shared.parts.core

    async def owe():
        await core.db.write(lambda tx: core.jobs.put(tx, NameIssuer()))

    shared.inside(owe())
    eventually(lambda: (f"{SOLID}oidcIssuer", f"{shared.url}/") in said_of_me(shared))
    assert ("http://xmlns.com/foaf/0.1/name", "Ann") in said_of_me(shared)
    if "# mine" in edited:
        assert shared.http("GET", f"{shared.pod}profile/card").text.startswith(edited)


def test_no_reach_gives_more_than_a_place_that_covers_the_path():
    chance = random.Random(21)
    names = ["a", "ab", "apps", "events", "notes", "profile", "sessions"]

    def some_path():
        segments = chance.choices(names, k=chance.randrange(4))
        return "/" + "/".join(segments) + chance.choice(["", "/"]) * bool(segments)

    for _ in range(3000):
        levels = chance.choices(["read", "write", "control"], k=chance.randrange(3))
        held = Reach(tuple(Place(some_path(), level) for level in levels), chance.random() < 0.5)
        path = some_path()
        modes = rules.chosen(held, path)
        covering = [place for place in held.places if paths.covers(place.path, path)]
        is_apart = paths.as_container(path).startswith(rules.KEPT_APART)
        assert rules.from_modes(rules.as_modes(held)) == held
        assert bool(modes) == any(place.path != "/" or not is_apart for place in covering)
        assert "Write" not in modes or any(place.level != "read" for place in covering)
        assert "Control" not in modes or any(place.level == "control" for place in covering)
        if new := rules.new_place(path):
            assert paths.covers(new, path) and not is_apart and new not in rules.COMMONS


@pytest.mark.parametrize("naming", ["agentGroup", "agent"])
def test_an_app_changes_a_document_that_an_acl_relies_on_only_with_control(shared, app, naming):
    guarded, folder = f"/{naming}-diary/", f"/{naming}-contacts/"
    rule = f"""@prefix acl: <http://www.w3.org/ns/auth/acl#> .
    <#r> a acl:Authorization ; acl:accessTo <./> ; acl:default <./> ; acl:mode acl:Read ;
        acl:{naming} <..{folder}a%3A1#it>, <..{folder}absent#it> ."""
    put(shared, f"{folder}a:1")
    put(shared, f"{guarded}.acl", rule)
    member = "<#it> <http://www.w3.org/2006/vcard/ns#hasMember> <https://id.example/me> ."
    changes = [
        ("PUT", f"{folder}a:1", member),
        ("PATCH", f"{folder}a:1", f"INSERT DATA {{ {member} }}", SPARQL),
        ("DELETE", f"{folder}a:1"),
        ("POST", folder, member, TURTLE | {"Slug": "absent"}),
    ]

    app.log_in(reach(write=folder))
    assert [app.status(*change) for change in changes] == [403] * 4
    assert (app.status("GET", f"{folder}a:1"), app.status("PUT", f"{folder}other")) == (200, 201)
    app.log_in(reach(write=folder, control=guarded))
    assert [app.status(*change) for change in changes] == [204, 204, 204, 201]
