import pytest
from rdflib import Graph

from agentbox.api.pod import CreateMandate, ListContainer, RevokeMandate
from agentbox.errors import Forbidden, NotFound, PreconditionFailed, Unprocessable
from agentbox.pod.media import APPENDED_TEXT
from tests.pod.support import Pod
from tests.support.long import long

TURTLE = {"Content-Type": "text/turtle"}


@pytest.fixture(params=["local", "box", pytest.param("solid", marks=long)])
def box(request, box_with):
    return box_with("pods", request.param)


def slot(box, caller=None):
    """Calls the slot as features do, on the operator's pod."""
    me = box.operator.pubkey
    return lambda method, *args, **named: box.inside(
        getattr(box.parts.pods, method)(caller or me, me, *args, **named)
    )


def test_a_document_is_written_read_listed_and_deleted(box):
    pods, heard = slot(box), []
    box.parts.pods.watch("/a/", lambda _, path: heard.append(path), deletions=True)
    etag = pods("write", "/a/b/ü x.bin", b"\0\xff", "application/octet-stream")
    pods("write", "/a/c.jsonld", b'{"@id": "#it"}')
    found = pods("read", "/a/b/ü x.bin")
    assert (found.body, found.content_type) == (b"\0\xff", "application/octet-stream")
    assert found.etag == etag
    assert pods("members", "/a/") == ["/a/b/", "/a/c.jsonld"]
    assert pods("members", "/a/b/") == ["/a/b/%C3%BC%20x.bin"]
    assert pods("members", "/notes/") == []
    pods("delete", "/a/c.jsonld")
    assert heard.count("/a/c.jsonld") == 2
    for method, path in [("read", "/a/c.jsonld"), ("delete", "/a/c.jsonld"), ("members", "/no/")]:
        with pytest.raises(NotFound):
            pods(method, path)


def test_a_conditional_write_fails_after_any_other_even_in_the_same_second(box):
    pods = slot(box)
    first = pods("write", "/x.txt", b"1", "text/plain", create_only=True)
    pods("write", "/x.txt", b"2", "text/plain", if_match=first)
    for condition in ({"if_match": first}, {"create_only": True}):
        with pytest.raises(PreconditionFailed):
            pods("write", "/x.txt", b"3", "text/plain", **condition)
    assert pods("read", "/x.txt").body == b"2"


def test_append_is_enough_to_add_lines_to_text_but_not_to_json_and_adds_no_secret(box):
    agent, pod = box.agent(), Pod(box)
    pods = slot(box, agent.pubkey)
    slot(box)("write", "/log/a.json", b"{}", "application/json")
    box.call(CreateMandate(agent.pubkey, "/log/", ("Append",)))
    pods("append", "/log/a.txt", b"1")
    pods("append", "/log/a.txt", b"2\n")
    assert pod.patch("/log/a.txt", "3", APPENDED_TEXT, by=agent).status_code == 204
    assert pod.patch("/log/a.txt", "4", APPENDED_TEXT, If_Match='"old"').status_code == 412
    with pytest.raises(Forbidden):
        pods("append", "/log/a.json", b"{}")
    with pytest.raises(Unprocessable, match="privacy filter"):
        pods("append", "/log/a.txt", box.operator.secret.hex().encode())
    assert pod.get("/log/a.txt").text == "1\n2\n3"


def test_an_agent_reaches_just_what_its_mandate_covers_and_writes_no_secret(box):
    agent = box.agent().pubkey
    pods = slot(box, agent)
    box.call(CreateMandate(agent, "/shared/"))
    pods("write", "/shared/a.txt", b"a", "text/plain")
    assert pods("readable", "/")["/shared/"] and not pods("readable", "/")["/"]
    with pytest.raises(Unprocessable, match="privacy filter"):
        pods("write", "/shared/b.txt", box.operator.secret.hex().encode(), "text/plain")
    for path in ("/private.txt", "/shared/.acl"):
        with pytest.raises(Forbidden):
            pods("write", path, b"", "text/turtle")
    box.call(RevokeMandate(agent=agent, container="/shared/"))
    for method, path in [("read", "a.txt"), ("delete", "a.txt"), ("members", "")]:
        with pytest.raises(Forbidden):
            pods(method, f"/shared/{path}")


def test_the_boxs_pod_urls_serve_the_same_documents(box):
    me, url = box.operator, box.pod + "web/a.ttl"
    assert box.http("PUT", url, me, "<#a> <#is> 1 .", TURTLE).status_code == 201
    insert = "INSERT DATA { <#a> <#is> 2 }"
    patched = box.http("PATCH", url, me, insert, {"Content-Type": "application/sparql-update"})
    assert patched.status_code == 204
    posted = box.http("POST", box.pod + "web/", me, "<#b> <#is> 3 .", TURTLE).headers["Location"]

    as_json = box.http("GET", url, me, headers={"Accept": "application/ld+json"}).text
    assert sorted(map(int, Graph().parse(data=as_json, format="json-ld").objects())) == [1, 2]
    assert b"<#b>" in slot(box)("read", "/" + posted.removeprefix(box.pod)).body
    listing = box.http("GET", box.pod + "web/", me, headers={"Accept": "text/turtle"}).text
    members = Graph().parse(data=listing, format="turtle", publicID=box.pod + "web/").objects()
    assert {url, posted} <= set(map(str, members))
    assert 14 in [member.size for member in box.call(ListContainer("/web/"))]

    assert box.http("GET", url).status_code == 401
    assert box.http("PUT", url, box.member(), "", TURTLE).status_code == 403
    assert box.http("DELETE", url, me, headers={"If-Match": '"old"'}).status_code == 412
    assert box.http("DELETE", url, me).status_code == 204
    assert box.http("GET", url, me).status_code == 404
