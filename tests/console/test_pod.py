"""Browsing, previewing, changing and sharing a pod in the console."""

import re
from io import BytesIO

import pytest
from PIL import Image

from agentbox.api.agents import AddAgent, Chat, PauseAgent
from agentbox.api.apps import AddScript, Place, Reach
from agentbox.api.pod_browser import Share
from agentbox.identity.did import did
from agentbox.nostr.keys import SecretKey
from tests.console import fill
from tests.console.finding import button, in_dialog
from tests.pod.support import Pod, acl, agent, rule
from tests.pod.test_browsing import BYTES, docx
from tests.support.box import ThreadedBox
from tests.support.long import long

pytestmark = long

MARKUP = "<img src=x onerror=window.hacked=1><b>bold"
SCRIPTED_SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">'
    "<script>localStorage.hacked = 1</script></svg>"
)
LOG = b"2026-03-01 12:00:00 INFO the backup ran\r\n" * 540_000
PERSIAN = "می\u200cخواهم 👩\u200d👩\u200d👧"  # noqa: RUF001
WEBID = "https://ann.example/profile/card#me"
DROP = """zone => {
    const dataTransfer = new DataTransfer()
    dataTransfer.items.add(new File(['dropped'], 'a 100% #1?.txt', {type: 'text/plain'}))
    dataTransfer.items.add(new File([''], 'rules.acl'))
    zone.dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}))
}"""


@pytest.fixture(scope="module")
def pod(tmp_path_factory):
    pod = Pod(box := ThreadedBox(tmp_path_factory.mktemp("pod") / "home").start())
    Image.effect_mandelbrot((900, 600), (-2, -1, 1, 1), 60).save(picture := BytesIO(), "png")
    files = {
        "fractal.png": (picture.getvalue(), "image/png"),
        "drawing.svg": (SCRIPTED_SVG, "image/svg+xml"),
        "lease.docx": (docx(), BYTES),
        "backup.log": (LOG, "text/plain"),
        "plan.md": ("# Lisbon\n\n- Book the **night train**\n- Ask Ann", "text/markdown"),
        "words.txt": (f"{PERSIAN}\r\nsecond line", "text/plain"),
        "%3Cb%3Ebold.html": (MARKUP, "text/html"),
        "Receipts/march.csv": ("day,sum\n1,20", "text/csv"),
        "team": (f"<#it> <http://www.w3.org/2006/vcard/ns#hasMember> <{WEBID}> .", "text/turtle"),
    }
    for name, (body, media_type) in files.items():
        pod.store(f"/home/{name}", body, media_type)
    price = "; acl:condition [a acl:PaymentCondition; acl:costSats 21]"
    public = rule("acl:agentClass foaf:Agent", "R", "default") + price
    pod.share("/home/", public, rule("acl:agentGroup <team#it>", "RA", "accessTo default"))
    box.call(AddAgent("scribe"))
    for name in ("scribe", "assistant"):
        box.call(Share("/home/", name, ("Read", "Write")))
    box.call(AddScript("Backup", Reach((Place("/home/", "read"),))))
    box.call(PauseAgent("scribe"))
    box.call(Chat("assistant", "/note buy **oat** milk"))
    yield pod
    box.stop()


def choose(page, name, body):
    with page.expect_file_chooser() as chooser:
        button(page, "Upload").click()
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": body})


def test_who_has_access_is_what_can_really_be_done(pod, console):
    page = console.sign_in(pod.box, "pod")
    console.check("pod-root")
    console.press(page.get_by_role("group", name="items").get_by_role("link", name="home"))
    console.sees("fractal.png")
    page.get_by_text("Members: 1").click()
    said = " ".join(page.get_by_role("group", name="shares").inner_text().split())
    for phrase in (
        "You Full access",
        "Anyone Can view For 21 sats each time Only what is in this folder",
        f"Can view and add Members: 1 {WEBID}",
        "Backup (script) Can view",
        "scribe paused Can do nothing",
        "assistant Can view, change and delete",
    ):
        assert phrase in said
    console.check("pod-full")


def test_each_kind_of_file_is_shown_as_a_person_reads_it_and_none_runs(pod, console):
    page = console.sign_in(pod.box, "pod/home/fractal.png")
    page.wait_for_function("() => document.querySelector('main img')?.naturalWidth === 900")
    console.check("pod-picture")
    shown = {"lease.docx": "Rent is 950 €", "words.txt": PERSIAN, "%253Cb%253Ebold.html": MARKUP}
    for name, text in shown.items():
        console.open(f"pod/home/{name}")
        console.sees(text)
        assert "\\u{" not in page.inner_text("main")
    assert page.locator("main img, main b").count() == 0
    console.open("pod/home/plan.md")
    page.locator("strong", has_text="night train").wait_for()
    console.check("pod-markdown")

    console.open("pod/notes/")
    page.get_by_role("link", name="buy **oat** milk").click()
    page.locator("article strong", has_text="oat").wait_for()
    assert "@context" not in page.inner_text("main")
    console.check("pod-note")

    console.open("pod/home/drawing.svg")
    page.wait_for_function("() => document.querySelector('main img')?.naturalWidth === 9")
    with page.expect_download():  # Even opened as a page, it is only saved.
        page.evaluate("location = document.querySelector('main img').src")
    assert page.evaluate("localStorage.hacked ?? window.hacked") is None


def test_a_large_log_shows_its_start_is_read_once_and_downloads_whole(pod, console):
    asked = []
    console.page.on("request", lambda request: asked.append(request.url))
    page = console.sign_in(pod.box, "pod/home/backup.log")
    console.sees("only the start of 22.1 MB")
    pod.box.call(Share("/home/backup.log", f"{WEBID}-{console.size}"))
    console.sees(f"{WEBID}-{console.size}")
    assert sum("/v1/pod/preview" in url for url in asked) == 1
    with page.expect_download() as saved:
        console.press(button(page, "Download"))
    assert (saved.value.suggested_filename, saved.value.path().read_bytes()) == ("backup.log", LOG)


def test_files_arrive_by_picker_and_drop_and_replace_nothing_unasked(box, console):
    pod = Pod(box)
    page = console.sign_in(box, "pod/inbox/")
    console.sees("This folder is empty")
    console.check("pod-empty")
    choose(page, "é.txt", b"first")
    console.sees("Uploaded é.txt")
    choose(page, "é.txt", b"second")
    console.sees("Replace 1 file?")
    assert pod.get("/inbox/%C3%A9.txt").text == "first"
    console.press(in_dialog(page, "Replace"))
    console.until(lambda: pod.get("/inbox/%C3%A9.txt").text == "second")

    page.locator(".pod-drop").evaluate(DROP)
    console.sees("rules.acl: A pod keeps names")
    page.get_by_role("link", name="a 100% #1?.txt").click()
    console.sees("dropped")
    pod.store("/inbox/a%20100%25%20%231%3F.txt", "changed since", "text/plain")
    assert console.sees("changed since")


def test_a_dropped_folder_arrives_with_all_that_is_in_it(box, desktop, tmp_path):
    (tmp_path / "Trip/day 1").mkdir(parents=True)
    (tmp_path / "Trip/day 1/plan.md").write_text("Lisbon")
    (tmp_path / "Trip/tickets.txt").write_text("Night train")
    page = desktop.sign_in(box, "pod/inbox/")
    zone = page.locator(".pod-drop").bounding_box()
    data = {"items": [], "files": [str(tmp_path / "Trip")], "dragOperationsMask": 1}
    mouse = desktop.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        drag = {"type": step, "x": zone["x"] + 50, "y": zone["y"] + 50, "data": data}
        mouse.send("Input.dispatchDragEvent", drag)
    desktop.sees("Uploaded 2 files")
    assert Pod(box).get("/inbox/Trip/day%201/plan.md").text == "Lisbon"


def test_an_upload_that_is_cut_off_can_be_tried_again(box, desktop):
    page = desktop.sign_in(box, "pod/inbox/")
    page.route("**/pods/**", lambda route: route.abort("connectionreset"), times=1)
    choose(page, "a.txt", b"kept")
    desktop.sees("1 file could not be uploaded")
    button(page, "Try again").dblclick()
    desktop.sees("Uploaded a.txt")
    assert Pod(box).get("/inbox/a.txt").text == "kept"


def test_a_share_is_given_and_ended_by_keyboard_in_an_agents_pod_too(box, console):
    friend, owner = SecretKey.generate(), box.agent().pubkey
    page = console.sign_in(box, "pod")
    console.press(page.get_by_role("navigation", name="Whose pod").get_by_text("assistant"))
    page.locator('[aria-current="page"]', has_text="assistant").wait_for()
    console.press(page.get_by_role("link", name="inbox"))
    page.get_by_role("heading", name="inbox").wait_for()
    console.press(button(page, "Share"))
    page.get_by_label("With", exact=True).select_option("someone else")
    page.get_by_label("Their WebID").fill(f" {did(friend.pubkey)} ")
    console.check("pod-share")
    console.press(in_dialog(page, "Share"))
    console.sees("Shared inbox")
    assert box.http("GET", f"/pods/{owner}/inbox/", friend).status_code == 200
    console.press(page.get_by_role("button", name=re.compile("Stop sharing with npub")))
    console.press(in_dialog(page, "Stop sharing"))
    console.sees("The share has ended")
    assert box.http("GET", f"/pods/{owner}/inbox/", friend).status_code == 403


def test_an_operator_whom_an_acl_omits_sees_who_is_in_and_gets_back_in(box, console):
    Pod(box).store("/inbox/.acl", acl("<./>", rule(agent(box.agent()), "R", "accessTo default")))
    page = console.sign_in(box, "pod/inbox/")
    console.sees("Can manage access")
    button(page, "Give myself access").click()
    assert console.sees("This folder is empty")


def test_a_paired_device_is_told_that_the_pod_is_not_for_it(box, new_console):
    phone = new_console("phone")
    phone.pair(box, "pod")
    assert phone.sees("A paired device cannot open this")


def test_deleting_a_folder_says_what_goes_with_it(box, desktop):
    Pod(box).store("/inbox/Trips/lisbon.txt", "x", "text/plain")
    button(desktop.sign_in(box, "pod/inbox/"), "Delete Trips").click()
    assert desktop.sees("All that is in it goes too: 1 item")


def test_every_one_of_10_000_files_is_reached_with_true_counts(box, desktop):
    fill.files(box, 10_000)
    page = desktop.sign_in(box, "pod/scans/")
    desktop.sees("10,000 items")
    assert desktop.all_rows("items") == [f"/scans/scan-{n}.txt" for n in range(10_000)]
    page.get_by_label("Search items").fill("SCAN 9999")
    page.get_by_role("status").get_by_text("1 item", exact=True).wait_for()
