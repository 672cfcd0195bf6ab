"""Files between an agent and a phone or a peer."""

import json
import secrets
import wave
from base64 import b64decode, b64encode
from functools import partial
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from PIL import Image

from agentbox.api.access import UnpairDevice
from agentbox.api.agents import AllowCaller
from agentbox.api.blossom import ListSharedFiles
from agentbox.api.files import File
from agentbox.api.mesh import Send
from agentbox.core.workspaces import guest_side
from agentbox.errors import Forbidden
from agentbox.mesh.blossom.sending import SendWithFiles
from benchmarks.phone_files import measure
from tests.agents.chat.test_gestures import delete
from tests.agents.models.support import tool_call
from tests.mesh.support import CLIENT, connect
from tests.support.blossom import upload
from tests.support.http_server import serving
from tests.support.long import long
from tests.support.outside import node
from tests.support.phone import Phone

CSV = b"day,rain\n1,3\n2,8\n"


def call(name, **arguments):
    return tool_call(name, json.dumps(arguments))


def photo():
    Image.new("RGB", (64, 48), "red").save(saved := BytesIO(), "JPEG")
    return saved.getvalue()


def silence():
    with wave.open(saved := BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(3200))
    return saved.getvalue()


def nostr_tools_phone(box, *steps):
    plan = {"relay": box.relay, "server": box.url, "agent": box.agent().pubkey}
    plan |= {"secret": box.device().secret.hex(), "steps": steps}
    script = Path(__file__).parents[1] / "mesh/phone/file_phone.mjs"
    return json.loads(node(script, stdin=json.dumps(plan)))


def attach(body, media_type, awaited, caption=""):
    file = b64encode(body).decode()
    return {"file": file, "type": media_type, "caption": caption, "await": awaited}


@long
def test_a_photo_from_nostr_tools_reaches_the_model_as_an_image(start_box, model):
    model.script = [{"content": "A red square."}]

    # 0xchat labels every photo as a PNG.
    nostr_tools_phone(start_box(model.config), attach(photo(), "image/png", "red", "What is it?"))

    parts = model.asked[-1]["messages"][-1]["content"]
    [url] = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    assert url.startswith("data:image/jpeg;base64,")
    assert Image.open(BytesIO(b64decode(url.partition(",")[2]))).size == (64, 48)
    assert "What is it?" in json.dumps(parts)


@long
def test_a_csv_from_nostr_tools_comes_back_as_a_chart(start_box, model):
    code = """\
import csv, glob, matplotlib.pyplot as plt
rain = [int(row["rain"]) for row in csv.DictReader(open(glob.glob("chat-files/*/*.csv")[0]))]
plt.figure(figsize=(sum(rain), 2), dpi=50); plt.plot(rain); plt.show()"""
    model.script = [call("kernel_exec", code=code), {"content": "Here is the chart."}]

    _, chart = nostr_tools_phone(
        start_box(model.config), attach(CSV, "text/csv", "Here is", "Plot this"), {}
    )

    picture = Image.open(BytesIO(b64decode(chart["file"])))
    assert (chart["type"], picture.format) == ("image/png", "PNG")
    assert picture.width > 3 * picture.height  # Its shape comes from the file's numbers.


@long
def test_a_spoken_request_from_nostr_tools_ends_as_a_concept_in_the_graph(start_box, model):
    spoken = "Remember that a tide pool is a rocky hollow that holds seawater."

    def act_on_what_was_heard(asked):
        last = asked["messages"][-1]
        if last["role"] == "tool":
            return {"content": "It is in the graph."}
        term, definition = last["content"].rpartition("Remember that a ")[2].split(" is ")
        return call("kg_add", term=term, definition=definition)

    model.usual = act_on_what_was_heard
    with serving(lambda _: (200, {"text": spoken})) as whisper:
        box = start_box(f'{model.config}[voice]\ntranscription_endpoint = "{whisper.url}/v1"')
        shown, _ = nostr_tools_phone(
            box, attach(silence(), "audio/mp3", "Heard:"), {"await": "in the graph"}
        )

    assert shown == f"Heard: {spoken}"
    assert silence() in whisper.requests[0].body and b"voice.wav" in whisper.requests[0].body
    concept = box.http("GET", f"{box.pod}kg/personal/tide-pool.ttl", box.operator).text
    assert "a rocky hollow that holds seawater" in concept


@pytest.fixture
def server():
    """Someone else's file server."""
    with serving(lambda request: server.pages.get(request.path, (404, b""))) as server:
        server.pages = {}
        yield server


@pytest.fixture
def box(start_box, model, server):
    return start_box(f'{model.config}[blossom]\ntrusted_servers = ["{server.url}"]')


def encrypted(body):
    """The bytes and their tags, with Nostur's short nonce."""
    key, nonce = secrets.token_bytes(32), secrets.token_bytes(12)
    tags = [["file-type", "text/csv"], ["encryption-algorithm", "aes-gcm"]]
    tags += [["decryption-key", key.hex()], ["decryption-nonce", nonce.hex()]]
    return AESGCM(key).encrypt(nonce, body, None), tags


def send_file(phone, url, tags):
    rumor = phone.rumor(url, tags, kind=15)
    assert phone.offer(rumor) == (True, "")
    return rumor


def kept_files(box):
    return [path.read_bytes() for path in box.home.workspaces.glob("*/chat-files/*/*")]


def test_a_file_is_fetched_through_a_redirect_and_keeps_its_place_in_the_order(box, model, server):
    body, tags = encrypted(CSV)
    server.pages = {"/a?width=1": (307, b"", {"Location": "/b"}), "/b": (200, body)}
    phone = Phone(box)

    send_file(phone, f"{server.url}/a?width=1", tags)
    phone.ask("and now?")

    assert kept_files(box) == [CSV]
    assert ["and now?" in json.dumps(asked) for asked in model.asked] == [False, True]


def test_a_file_that_cannot_be_had_gets_an_answer_that_says_why(box, model, server):
    body, tags = encrypted(CSV)
    server.pages = {
        "/whole": (200, body),
        "/altered": (200, body[:-1] + bytes([body[-1] ^ 1])),
        "/huge": (200, b"", {"Content-Length": 1 << 40}),
        "/short": (200, body, {"Content-Length": len(body) + 9}),
    }
    others = upload(box, box.member(), body)
    phone = Phone(box)
    for url, changes, cause in [
        (f"{server.url}/secret-name", [], "answered HTTP 404"),
        (f"{server.url}/altered", [], "damaged"),
        (f"{server.url}/huge", [], "over the limit of 512 MiB"),
        (f"{server.url}/short", [], "broke off"),
        (f"{server.url}/whole", [["decryption-key", "zz"]], "no usable decryption-key"),
        (f"{server.url}/whole", [["encryption-algorithm", "rot13"]], "'rot13'"),
        ("file:///nothing", [], "not an http or https URL"),
        (f"{box.url}/{others['sha256']}", [], "no longer has it"),
    ]:
        answer = phone.answer_to(send_file(phone, url, changes + tags))
        assert "I could not get" in answer and cause in answer and "secret-name" not in answer
    assert (model.asked, kept_files(box)) == ([], [])


def test_no_link_or_redirect_leads_to_a_private_server_that_was_not_named(box, server):
    caller = Phone(box, box.member())
    box.call(AllowCaller("assistant", caller.key.pubkey))
    _, tags = encrypted(CSV)
    with serving(lambda _: (200, b"")) as private:
        server.pages = {"/away": (302, b"", {"Location": private.url})}
        phone = Phone(box)
        for sender, url in [
            (phone, private.url),
            (phone, f"{server.url}/away"),
            (caller, server.url),
        ]:
            assert "private network" in sender.answer_to(send_file(sender, url, tags))
    assert (private.requests, len(server.requests)) == ([], 1)


def test_an_imeta_link_is_a_file_if_its_digest_is_right(box):
    phone = Phone(box)
    url = upload(box, phone.key, CSV, {"Content-Type": "text/csv"})["url"]

    def ask(digest):
        return phone.ask(url, tags=[["imeta", f"url {url}", "m text/csv", f"x {digest}"]])

    assert "other bytes" in ask("0" * 64)
    assert "day,rain" in ask(sha256(CSV).hexdigest().upper())


def answer_with_a_report(box, model, side=""):
    workspace = box.parts.core.workspace(box.agent().pubkey, side)
    (workspace / "report.csv").write_bytes(b"total\n11\n")
    model.script = [call("file_send", path="report.csv"), {"content": "Done."}]


def test_a_document_comes_encrypted_and_as_a_link_and_both_end_with_the_pairing(box, model):
    answer_with_a_report(box, model)
    phone = Phone(box)

    text, file = phone.ask("Sum it"), phone.wait(lambda message: message.kind == 15)

    link = text.removeprefix("Done.\n\nreport.csv: ")
    body = box.http("GET", file.content).content
    key, nonce = (bytes.fromhex(file.value(f"decryption-{name}")) for name in ("key", "nonce"))
    plain = AESGCM(key).decrypt(nonce, body, None)
    assert plain == box.http("GET", link).content == b"total\n11\n"
    assert [file.value("x"), file.value("ox")] == [sha256(b).hexdigest() for b in (body, plain)]
    box.call(UnpairDevice(phone.key.pubkey))
    assert [box.http("GET", url).status_code for url in (link, file.content)] == [404, 404]


def test_files_that_answer_no_mail_reach_each_device_and_a_missing_one_is_named(box):
    path, core = "/sessions/assistant/chart.png", box.parts.core
    box.http("PUT", box.pod + path[1:], box.operator, photo(), {"Content-Type": "image/png"})
    files = (
        File("chart.png", "image/png", 0, path, ""),
        File("gone.png", "image/png", 0, f"{path}2", ""),
    )
    phones = [Phone(box), Phone(box)]

    async def send():
        for phone in phones:
            parties = {"author": phone.agent, "recipient": phone.key.pubkey}
            job = SendWithFiles(**parties, id="briefing", sources=(), text="Morning.", files=files)
            await core.db.write(partial(core.jobs.put, job=job))

    box.inside(send())

    for phone in phones:
        assert "I could not send gone.png" in phone.told("Morning.")
        assert phone.wait(lambda message: message.kind == 15).value("name") == "chart.png"


def test_the_oldest_sent_files_make_room_for_a_new_answer(start_box, model):
    box = start_box(f"{model.config}[blossom]\nquota_bytes = 140000")
    phone, links = Phone(box), []
    for _ in range(3):
        answer_with_a_report(box, model)
        phone.ask("Sum it")
        links.append(phone.wait(lambda message: message.kind == 15).content)
    assert [box.http("GET", link).status_code for link in links] == [404, 404, 200]
    assert len(box.call(ListSharedFiles())) == 2


def test_deleting_a_message_deletes_its_file_and_those_of_its_answer(box, model):
    answer_with_a_report(box, model)
    phone, (body, tags) = Phone(box), encrypted(CSV)
    question = send_file(phone, upload(box, phone.key, body)["url"], tags)
    link = phone.answer_to(question).split()[-1]
    file = phone.wait(lambda message: message.kind == 15)

    delete(phone, question)

    folder = "/sessions/assistant/files/operator/"
    assert box.cli_json("pod", "ls", folder) == kept_files(box) == []
    assert [box.http("GET", url).status_code for url in (link, file.content)] == [404, 404]


@long
def test_a_peers_attachments_reach_the_agent_and_its_files_come_back(
    start_box, model, server, tmp_path
):
    alice, bob = start_box(CLIENT), start_box(CLIENT + model.config)
    connect(alice=alice, bob=bob)
    bob.call(AllowCaller("assistant", alice.operator.pubkey))
    answer_with_a_report(bob, model, guest_side(alice.operator.pubkey))
    (tmp_path / "rain.csv").write_bytes(CSV)

    shown = alice.cli(
        "send", "bob/assistant", "Sum it", "--attach", tmp_path / "rain.csv", "--reply"
    )

    assert kept_files(bob) == [CSV] and "rain.csv" in json.dumps(model.asked[0])
    assert "Done.\n    Attached: report.csv http" in shown
    assert alice.http("GET", shown.split()[-1]).content == b"total\n11\n"
    for url in (server.url, f"{alice.url}/health"):
        body = {"text": "", "attachments": [{"url": url}]}
        sent = alice.call(Send("bob/assistant", body, wait=20, reply=True))
        assert "private network" in sent.reply.text
    assert server.requests == []


def test_an_agent_cannot_have_a_box_fetch_a_link_that_it_made_up(box, server):
    body = {"text": "", "attachments": [{"url": f"{server.url}/?canary"}]}
    with pytest.raises(Forbidden, match="only this box's files"):
        box.call(Send("assistant", body), box.agent())


@long
def test_a_file_of_100_mb_goes_in_and_comes_back_in_under_20_mb_of_memory():
    assert measure(100_000_000)["added_mb"] < 20


def test_a_reply_to_ones_own_file_tells_the_agent_which_file_it_is(box, model, server):
    phone, sent = Phone(box, box.device()), []
    model.usual = lambda asked: {"content": "Done."}
    for path, table in (("/first", CSV), ("/second", b"a,b\n")):
        body, tags = encrypted(table)
        server.pages[path] = (200, body)
        sent.append(send_file(phone, server.url + path, tags))
        phone.answer_to(sent[-1])

    phone.ask("Sum this one.", tags=[["e", sent[0].id]])

    question = model.asked[-1]["messages"][-1]["content"]
    folder = question.partition("(the file in ")[2].partition(")")[0]
    assert [path.read_bytes() for path in box.home.workspaces.glob(f"*/{folder}*")] == [CSV]
