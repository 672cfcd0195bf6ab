"""Adding lines to a text file, for which Append is enough."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentbox.api.pod import CreateMandate
from agentbox.api.pod_tools import PodWrite
from agentbox.errors import Forbidden, Invalid
from agentbox.nostr.keys import SecretKey
from agentbox.pod.media import APPENDED_TEXT
from tests.mesh.support import enrol
from tests.pod.support import Pod


@pytest.mark.parametrize("modes", [("Read", "Append"), ("Append",)])
@pytest.mark.parametrize("at_a_peer", [False, True])
def test_append_lets_an_agent_add_lines_and_files_but_replace_nothing(start_box, modes, at_a_peer):
    server = box = start_box()
    if at_a_peer:
        box = start_box()
        enrol(laptop=box, server=server)
    agent, pod = box.agent(), Pod(server)
    server.call(PodWrite("/log/a.txt", "one"))
    server.call(CreateMandate(agent.pubkey, "/log/", modes))

    box.call(PodWrite(pod.url("/log/a.txt"), "two", append=True), agent)
    box.call(PodWrite(pod.url("/log/new/b.md"), "é", append=True), agent)
    for refused in (PodWrite(pod.url("/log/a.txt"), ""), PodWrite(pod.url("/a"), "x", append=True)):
        with pytest.raises(Forbidden):
            box.call(refused, agent)

    assert pod.get("/log/a.txt").text == "one\ntwo"
    made = pod.get("/log/new/b.md")
    assert (made.text, made.headers["Content-Type"]) == ("é", "text/markdown; charset=utf-8")


def test_append_alone_adds_nothing_that_could_break_a_document_or_change_access(box):
    pod, key = Pod(box), SecretKey.generate()
    box.call(CreateMandate(key.pubkey, "/", ("Read", "Append")))
    stored = ["/a.json", "/a.ttl", "/a.html"]
    for path in stored:
        box.call(PodWrite(path, ""))
    for path in (*stored, "/.acl", "/new.acl", "/new.meta", "/profile/card"):
        assert pod.patch(path, "# x", APPENDED_TEXT, by=key).status_code == 403, path
    assert pod.patch("/new.txt", "x", APPENDED_TEXT, by=None).status_code == 401
    assert pod.patch("/a.ttl", "# x", APPENDED_TEXT).status_code == 204


def test_an_addition_is_checked_as_a_whole_write_is(box):
    pod, agent = Pod(box), box.agent()
    box.call(CreateMandate(agent.pubkey, "/profile/"))
    issuer = "<#me> <http://www.w3.org/ns/solid/terms#oidcIssuer> <https://other.example/> ."
    with pytest.raises(Forbidden, match="oidcIssuer"):
        box.call(PodWrite("/profile/card", issuer, append=True), agent)
    pod.store("/a.txt", b"\xff", "text/plain")
    for path in ("/.acl", "/a.txt"):
        with pytest.raises(Invalid):
            box.call(PodWrite(path, "{ no", append=True))
    assert pod.patch("/b.txt", b"\xff", APPENDED_TEXT).status_code == 400
    assert pod.patch("/notes/", "x", APPENDED_TEXT).status_code == 400


def test_lines_that_are_added_at_once_are_all_kept(box):
    lines = [f"{number:09000}" for number in range(12)]  # Together they outgrow the database row.
    with ThreadPoolExecutor(len(lines)) as pool:
        list(pool.map(lambda line: box.call(PodWrite("/a.txt", line, append=True)), lines))
    assert sorted(Pod(box).get("/a.txt").text.split()) == lines
