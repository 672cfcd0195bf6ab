"""Moving in from node-solid-server and from Community Solid Server."""

import httpx
import pytest
import rdflib

from agentbox.client import Client
from agentbox.client.pod_folder import import_pod
from agentbox.errors import Invalid
from tests.contract.servers import CommunitySolidServer
from tests.pod.support import acl, rule
from tests.support.long import long

SOLID = rdflib.Namespace("http://www.w3.org/ns/solid/terms#")
FRIEND = "https://bo.example/profile/card#me"


def account(folder, webid):
    """Laid out as node-solid-server's resource mapper and account template have it."""
    owner = rule(f"acl:agent <{webid}>", "RWC", "accessTo default")
    public = rule("acl:agentClass foaf:Agent", "R", "accessTo default")
    files = {
        ".acl": acl("</>", owner, public),
        ".meta": f"<{webid}> <{SOLID.account}> </> .",
        ".meta.acl": acl("</.meta>", owner),
        "profile/card$.ttl": f"""<> <{rdflib.FOAF.primaryTopic}> <{webid}> .
            <{webid}> <{rdflib.FOAF.name}> "Ann"; <{rdflib.FOAF.knows}> <{FRIEND}>;
                <urn:phone> [ <urn:number> 1 ]; <{SOLID.oidcIssuer}> <https://example.org>;
                <{SOLID.publicTypeIndex}> </settings/index.ttl> .""",
        "public/.acl": acl("</public/>", owner, public),
        "public/100% a%2Fb$.md": "# Hi",
        "private/.acl": acl("<./>", owner),
        "private/list$.ttl": "# </a>\n<#a> <urn:in> <https://ann.example.org/public/>, '</b>' .",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "empty").mkdir()
    return folder


@pytest.mark.parametrize("webid", ["https://ann.example.org/profile/card#me", "/profile/card#me"])
def test_an_account_becomes_the_owners_and_what_is_left_out_is_named(pod, tmp_path, webid):
    folder = account(tmp_path / "data/ann.example.org", webid)
    box, me = Client(pod.box.url, pod.box.operator), rdflib.URIRef(pod.url("/profile/card#me"))
    before = pod.graph("/profile/card")

    done = import_pod(box, folder)
    profile = pod.graph("/profile/card", by=None)

    named = [each.partition(":")[0] for each in done.skipped]
    assert named == [".acl", ".meta.acl", "the issuers and keys in profile/card$.ttl"]
    assert set(before) < set(profile) and str(profile.value(me, rdflib.FOAF.name)) == "Ann"
    assert set(profile.objects(me, SOLID.oidcIssuer)) == set(before.objects(me, SOLID.oidcIssuer))
    assert str(profile.value(me, SOLID.publicTypeIndex)) == pod.url("/settings/index.ttl")
    assert pod.get("/private/list").text == "# </a>\n<#a> <urn:in> <../public/>, '</b>' ."
    page = pod.get("/public/100%25%20a%2Fb", by=None)
    assert (page.text, page.headers["Content-Type"]) == ("# Hi", "text/markdown")
    assert [pod.get(path, by=None).status_code for path in ("/", "/private/list")] == [401, 401]
    assert pod.members("/empty/") == set()

    import_pod(box, folder)
    assert len(pod.graph("/profile/card")) == len(profile)
    with pytest.raises(Invalid, match="Import one account"):
        import_pod(box, folder.parent)


@long
def test_an_account_that_community_solid_server_wrote_is_imported(pod, tmp_path):
    documents = {
        "a%3Ab%3F%20%C3%A9": ("text/plain", "Escaped"),
        "notes/list": ("text/turtle", "<#a> <urn:p> 1 ."),
        "notes/data.txt": ("application/ld+json", '{"@id": "#a"}'),
        "notes/odd": ("application/x-odd", "Odd"),
    }
    server = CommunitySolidServer(tmp_path)
    try:
        server.sign_up()
        owner = rule(f"acl:agent <{server.url}/op/profile/card#me>", "RWC", "accessTo default")
        anyone = rule("acl:agentClass foaf:Agent", "RW", "accessTo default")
        (server.files / "op/app").mkdir()
        (server.files / "op/app/.acl").write_text(acl("<./>", owner, anyone))
        for name, (content_type, body) in documents.items():
            url, headers = f"{server.url}/op/app/{name}", {"Content-Type": content_type}
            httpx.put(url, content=body, headers=headers, trust_env=False).raise_for_status()
    finally:
        server.stop()

    assert "Import one account" in pod.box.cli("pod", "import", server.files, fails=True)
    assert "Skipped .acl" in pod.box.cli("pod", "import", server.files / "op")

    for name, expected in documents.items():
        found = pod.get(f"/app/{name}", by=None)
        assert (found.headers["Content-Type"], found.text) == expected
    assert pod.get("/README", by=None).headers["Content-Type"] == "text/markdown"
    assert pod.put("/README", "Mine", "text/plain").status_code == 204
    assert server.url not in pod.get("/profile/card").text
