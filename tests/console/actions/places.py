"""The actions of Pod, Knowledge, Apps, Peers and Phones."""

import json
from urllib.parse import quote

from agentbox.api import knowledge
from agentbox.api.apps import AddScript, ListApps, Place, Reach
from agentbox.api.console import ListHolders
from agentbox.api.devices import GetBrowserInvitation, ListDevices, RenameDevice
from agentbox.api.mesh import AddPeer, GetCard, ListPeers, RemovePeer
from agentbox.api.pod_browser import SearchContainer, Share
from tests.console.actions.steps import Action, File, InRow
from tests.console.test_phones import names, paired
from tests.console.test_sign_in import Browser
from tests.pod.support import Pod
from tests.solid_apps.support import App


def a_folder(scene, name):
    Pod(scene.box).store(f"/inbox/{name}/plan.txt", "Lisbon", "text/plain")


def a_shared_folder(scene, name):
    a_folder(scene, name)
    for who in ("anyone", "assistant"):
        scene.box.call(Share(f"/inbox/{name}/", who))


def in_inbox(box):
    return [member.path for member in box.call(SearchContainer("/inbox/")).members]


def uploaded(box):
    return [Pod(box).get(path).text for path in in_inbox(box)].count("Signed")


def shares(box):
    return sum(len(box.call(ListHolders(folder))) for folder in in_inbox(box))


def a_concept(scene, name):
    return quote(scene.box.call(knowledge.AddConcept(name, "A snail")).concept.id, safe="")


def graph(box):
    return box.call(knowledge.GetGraph())


def a_script(scene, name):
    scene.box.call(AddScript(name, Reach((Place("/inbox/", "read"),))))


def apps(box):
    return box.call(ListApps()).apps


def a_card(scene, _):
    box = scene.box
    for peer in box.call(ListPeers()):
        box.call(RemovePeer(peer.alias))
    return json.dumps(scene.other_boxes[0].call(GetCard()))


def a_peer(scene, name):
    other = scene.other_boxes[name == "bystander"]
    scene.box.call(AddPeer(name, other.call(GetCard())))


def a_phone(scene, name):
    paired(scene.box, name)


def a_browser(scene, name):
    scene.box.call(RenameDevice(Browser(scene.box).session.id, name))


def codes_shown():
    """A new code takes the place of the last, so this keeps those that it has seen."""
    seen = set()

    def count(box):
        if invitation := box.call(GetBrowserInvitation()):
            seen.add(invitation.code)
        return len(seen)

    return count


CONCEPT = "knowledge?concept=$id"
ACTIONS = {
    "make a folder": Action(
        "pod/inbox/", ["New folder", {"Name": "$name"}, "Create"], lambda box: len(in_inbox(box))
    ),
    "upload a file": Action("pod/inbox/", [File("$name.txt"), "Upload"], uploaded),
    "delete a folder": Action(
        "pod/inbox/", ["Delete $name", "Delete"], lambda box: -len(in_inbox(box)), a_folder
    ),
    "share": Action("pod/inbox/$name/", ["Share", {"With": "anyone"}, "Share"], shares, a_folder),
    "end a share": Action(
        "pod/inbox/$name/",
        ["Stop sharing with Anyone", "Stop sharing"],
        lambda box: -shares(box),
        a_shared_folder,
    ),
    "add a concept": Action(
        "knowledge",
        ["New concept", {"Term": "$name"}, "Save"],
        lambda box: len(graph(box).concepts),
    ),
    "edit a concept": Action(
        CONCEPT,
        ["Edit", {"Definition": "A crab"}, "Save"],
        lambda box: [one.definition for one in graph(box).concepts].count("A crab"),
        a_concept,
    ),
    "link a concept": Action(
        CONCEPT,
        ["Add a link", {"To": "Shore"}, "Link"],
        lambda box: len(graph(box).links),
        a_concept,
    ),
    "propose a concept": Action(
        CONCEPT,
        ["Propose to the host"],
        lambda box: box.call(knowledge.SearchProposals()).total,
        a_concept,
        config=lambda scene: scene.fixture("host").config,
    ),
    "allow an app": Action(
        "apps/$id",
        ["Allow"],
        lambda box: sum(app.logins for app in apps(box)),
        lambda scene, _: App(scene.box).begin(),
    ),
    "change an app": Action(
        "apps",
        ["Change $name", {"The whole pod": "Read"}, "Save"],
        lambda box: sum(place.path == "/" for app in apps(box) for place in app.reach.places),
        a_script,
    ),
    "end an app": Action("apps", ["End $name", "End"], lambda box: -len(apps(box)), a_script),
    "add a script": Action(
        "apps", ["Add a script", {"Name": "$name"}, "Add"], lambda box: len(apps(box))
    ),
    "add a peer": Action(
        "peers",
        ["Add a peer", {"What to call it": "$name", "Its card": "$id"}, "Add"],
        lambda box: len(box.call(ListPeers())),
        a_card,
    ),
    "remove a peer": Action(
        "peers", [InRow("Remove"), "Remove"], lambda box: -len(box.call(ListPeers())), a_peer
    ),
    "pair a phone": Action("phones", ["Pair a phone"], codes_shown(), is_new_each_time=True),
    "rename a phone": Action(
        "phones",
        [InRow("Rename"), {"Name": "Ada's"}, "Save"],
        lambda box: names(box).count("Ada's"),
        a_phone,
    ),
    "unpair a phone": Action(
        "phones", [InRow("Unpair"), "Unpair"], lambda box: -len(names(box)), a_phone
    ),
    "revoke a browser": Action(
        "phones",
        [InRow("Revoke"), "Revoke"],
        lambda box: -box.call(ListDevices(paired=False)).total,
        a_browser,
    ),
}
