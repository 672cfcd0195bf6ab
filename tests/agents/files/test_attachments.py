"""A file on its way in: to the pod, the workspace and the model."""

import base64
import json
import os
import subprocess
from io import BytesIO

import pytest
from PIL import Image

from agentbox.agents.files import store
from agentbox.api.access import CreateToken
from agentbox.api.agents import AddAgent, Chat, GetConversation, PauseAgent, ResumeAgent
from agentbox.api.files import download_target, upload_target
from agentbox.client.aio import AsyncClient
from agentbox.errors import Invalid, NotFound
from agentbox.identity.secrets import Secrets
from agentbox.nostr import nip98
from tests.agents.files.support import (
    HEIC,
    pdf,
    phone_photo,
    picture,
    pictures,
    send,
    upload,
    words,
    workspace,
)
from tests.agents.models.hosted import HOSTED
from tests.support.http_server import serving
from tests.support.long import long

TABLE = "name,größe\nbolt,3\n"


def refusing_pictures(status, message):
    def reply(asked):
        return (status, {"error": {"message": message}}) if pictures(asked) else {"content": "Hm."}

    return reply


def test_files_are_kept_placed_and_shown_and_still_there_after_a_restart(box, model):
    files = {"red.png": picture(), "my parts.csv": TABLE.encode(), "tool.bin": bytes(70_000)}
    assert send(box, "What is this?", files).text == "Done."
    kept = box.call(GetConversation("assistant"))[0].files
    for file, data in zip(kept, files.values(), strict=True):
        assert box.http("GET", box.pod + file.path[1:], box.operator).content == data
        (placed,) = workspace(box).glob(f"chat-files/*/{file.name}")
        assert placed.read_bytes() == data
        assert str(placed.relative_to(workspace(box))) in words(model.asked[0])
    assert pictures(model.asked[0]) == [files["red.png"]]
    assert TABLE in words(model.asked[0])
    assert "tool.bin (application/octet-stream, 70 kB)" in words(model.asked[0])

    box.restart().call(Chat("assistant", "And its colour?"))
    assert model.asked[0]["messages"][-1] in model.asked[1]["messages"]

    box.http("DELETE", box.pod + kept[0].path[1:], box.operator)
    box.call(Chat("assistant", "And now?"))
    assert pictures(model.asked[2]) == []
    assert "red.png is no longer in the pod" in words(model.asked[2])


@long
def test_a_phones_photo_arrives_upright_within_every_limit_and_without_its_place(box, model):
    photo = phone_photo()
    assert len(photo) > 5_000_000
    send(box, "", {"IMG_1.JPG": photo})
    (sent,) = pictures(model.asked[0])
    seen = Image.open(BytesIO(sent))
    assert (seen.size, len(sent) <= 600_000, dict(seen.getexif())) == ((1176, 1568), True, {})
    assert seen.getpixel((600, 20))[2] > 240
    assert next(workspace(box).glob("chat-files/*/*")).read_bytes() == photo


@long
def test_other_formats_become_those_that_every_server_reads_and_a_broken_one_is_named(box, model):
    files = {
        "a.webp": picture(kind="WEBP"),
        "b.gif": picture(kind="GIF"),
        "c.tiff": picture(kind="TIFF", mode="CMYK"),
        "d.avif": picture(kind="AVIF"),
        "IMG_2.HEIC": HEIC,
        "clear.png": picture(mode="RGBA", colour=(0, 0, 0, 0)),
        "deep.png": picture(mode="I;16", colour=0x8000),
        "cut.jpg": picture((640, 480), "JPEG")[:900],
    }
    assert send(box, "Look.", files).ok
    seen = [Image.open(BytesIO(data)) for data in pictures(model.asked[0])]
    assert [image.format for image in seen] == ["JPEG", "PNG", "JPEG", "JPEG", "JPEG", "PNG", "PNG"]
    assert [image.getpixel((0, 0)) for image in seen[-2:]] == [(255,) * 3, (128,) * 3]
    assert "cut.jpg could not be opened for you. It is damaged" in words(model.asked[0])


@pytest.mark.parametrize(
    ("status", "message", "requests"),
    [
        (500, "image input is not supported - hint: you may need to provide the mmproj", 3),
        pytest.param(404, "No endpoints found that support image input", 3, marks=long),
        pytest.param(400, "messages[1].content must be a string", 4, marks=long),
    ],
)
def test_a_model_with_no_vision_is_told_of_the_picture_and_so_is_the_user(
    box, model, status, message, requests
):
    model.usual = refusing_pictures(status, message)
    answer = send(box, "What is this?", {"red.png": picture()})
    assert answer.text.startswith("Hm.\n\n(The model did not see red.png: ")
    assert "You cannot see red.png" in words(model.asked[-1])
    assert box.call(Chat("assistant", "Never mind.")).text == "Hm."
    assert len(model.asked) == requests
    assert "What is this?" in words(model.asked[-1])


@long
def test_a_server_that_takes_one_picture_gets_the_newest(box, model):
    too_many = 400, {"error": {"message": "At most 1 image(s) may be provided in one request."}}
    model.usual = lambda asked: too_many if len(pictures(asked)) > 1 else {"content": "Seen."}
    send(box, "One.", {"red.png": picture()})
    assert send(box, "Two.", {"blue.png": picture(colour="blue")}).text == "Seen."
    assert pictures(model.asked[-1]) == [picture(colour="blue")]


@long
def test_what_does_not_fit_a_small_window_is_left_out_and_the_question_stays(start_box, model):
    box = start_box(model.config + "context_tokens = 4096\n")
    model.usual = lambda asked: {"content": "Done."}
    files = {f"{number}.png": picture((1200, 1200)) for number in range(3)}
    answer = send(box, "Which is best?", files | {"log.txt": b"a line of a log\n" * 5000})
    assert len(pictures(model.asked[0])) == 1
    assert Image.open(BytesIO(pictures(model.asked[0])[0])).size == (768, 768)
    assert "did not see 2.png, 1.png: its context window has no room" in answer.text
    assert "Which is best?" in words(model.asked[0])


@long
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_text_reads_the_same_however_it_was_saved(box, model, encoding):
    text = TABLE + "Die Maße der Tür müssen überprüft werden, bevor wir sie ändern.\n"
    send(box, "Read it.", {"PARTS.CSV": text.replace("\n", "\r\n").encode(encoding)})
    assert f"]\n{text}[End of PARTS.CSV]" in words(model.asked[0])
    assert (f"seems to be {encoding}" in words(model.asked[0])) == (encoding != "utf-8-sig")


def test_of_a_long_text_the_model_gets_the_start_and_is_told_so(box, model):
    send(box, "Sum it.", {"big.csv": "€,1\n".encode() * 50_000})
    assert "only its start" in words(model.asked[0])
    assert "\ufffd" not in words(model.asked[0])
    assert len(words(model.asked[0])) < 17_000


@long
def test_any_endpoint_gets_a_pdfs_text_and_a_scans_pages(box, model):
    files = {
        "bill.pdf": pdf("Total due: 412", "Pay by May"),
        "scan.pdf": picture((600, 800), "PDF"),
        "cut.pdf": b"%PDF-1.7\n1 0 obj",
    }
    send(box, "Read these.", files)
    assert "Total due: 412\n\n[Page 2]\nPay by May" in words(model.asked[0])
    assert "cut.pdf could not be opened for you" in words(model.asked[0])
    (page,) = pictures(model.asked[0])
    assert Image.open(BytesIO(page)).size == (1176, 1568)


@long
@pytest.mark.filterwarnings("ignore:Model .* is deprecated")
@pytest.mark.parametrize("name", HOSTED)
def test_each_provider_gets_a_picture_and_a_pdf_and_the_text_if_it_refuses_that(start_box, name):
    hosted, bill, faults = HOSTED[name], pdf("Total due: 412"), []

    def respond(request):
        return faults.pop() if faults and request.body else hosted.reply(request)

    def holds(request, data):
        spellings = (base64.b64encode(data), base64.urlsafe_b64encode(data))
        return any(spelling.rstrip(b"=") in request.body for spelling in spellings)

    with serving(respond) as server:
        endpoint = server.url + hosted.base
        box = start_box(f'[agents.assistant]\nmodel = "{hosted.model}"\nendpoint = "{endpoint}"')
        Secrets(box.home).set(hosted.key_name, "a-key-for-the-stand-in")
        assert send(box, "When?", {"red.png": picture(), "bill.pdf": bill}).text == "At six."
        assert holds(server.requests[-1], picture())
        assert holds(server.requests[-1], bill) or name == "Azure, by version"

        box.call(Chat("assistant", "/new"))
        if holds(server.requests[-1], bill):
            faults.append(hosted.error(400, "Files are not supported."))
        assert send(box, "When?", {"red.png": picture(), "bill.pdf": bill}).text == "At six."
        assert holds(server.requests[-1], picture())
        assert b"Total due: 412" in server.requests[-1].body


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_link_that_the_agent_planted_is_not_followed(box, tmp_path, depth):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    file = upload(box, "a.txt", b"mine")
    steps = ["chat-files", file.id.rpartition(".")[2], "a.txt"]
    planted = workspace(box).joinpath(*steps[:depth])
    planted.parent.mkdir(parents=True, exist_ok=True)
    planted.symlink_to(elsewhere / "a.txt" if depth == 3 else elsewhere)
    assert box.call(Chat("assistant", "Here.", (file.id,))).ok
    assert os.listdir(elsewhere) == []  # noqa: PTH208
    assert workspace(box).joinpath(*steps).read_bytes() == b"mine"


def test_retry_asks_again_with_the_file_and_a_command_takes_none(box, model):
    assert send(box, "", {"first.txt": b"one"}).ok
    box.call(PauseAgent("assistant"))
    assert not send(box, "", {"second.txt": b"two"}).ok
    assert "takes no files" in send(box, "/note this", {"third.txt": b"three"}).text
    box.call(ResumeAgent("assistant"))
    assert box.call(Chat("assistant", "/retry")).ok
    assert "\ntwo\n" in model.asked[-1]["messages"][-1]["content"]
    assert "No message is waiting" in box.call(Chat("assistant", "/retry")).text


async def test_a_file_that_went_to_one_agent_can_be_attached_for_another(box, model, tmp_path):
    box.call(AddAgent("other"))
    (tmp_path / "a.txt").write_text("shared words")
    async with AsyncClient(box.url, box.operator) as client:
        file = await client.upload("other", tmp_path / "a.txt")
        assert (await client(Chat("assistant", "", (file.id,)))).ok
        saved = await client.download(file, tmp_path)
    assert "shared words" in words(model.asked[0])
    assert (saved.name, saved.read_text()) == ("a-2.txt", "shared words")
    assert box.call(GetConversation("assistant"))[0].files[0].path.startswith("/sessions/assistant")


@long
def test_in_a_terminal_attach_takes_a_dropped_path_and_survives_a_wrong_one(box, model, tmp_path):
    (tmp_path / "my a.txt").write_text("dropped words")
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"/attach ~typo\n/attach {tmp_path}/my\\ a.txt\nRead it.\n\x04".encode())
    done = subprocess.run(
        [*box.command, "chat"], stdin=terminal, capture_output=True, text=True, env=box.environment
    )
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, "There is no file ~typo" in done.stderr) == (0, True)
    assert "dropped words" in words(model.asked[0])


def test_an_id_gives_a_file_only_to_its_own_sender_and_the_operator(box):
    def bearer():
        return {"Authorization": f"Bearer {box.call(CreateToken('assistant', chat=True)).token}"}

    one, other, mine = bearer(), bearer(), upload(box, "diary.html", b"<script>")
    box.call(AddAgent("second"))
    theirs = box.http("POST", upload_target("assistant", "a"), None, b"a", one).json()["id"]

    def status(file_id, key=None, headers=None):
        return box.http("GET", download_target(file_id), key, headers=headers).status_code

    assert [status(theirs, headers=one), status(theirs, box.operator)] == [200, 200]
    assert [status(theirs, headers=other), status(mine.id, headers=one)] == [404, 404]
    assert [status(mine.id, key) for key in (None, box.member(), box.agent())] == [401, 403, 403]
    assert box.http("POST", upload_target("second", "a"), None, b"a", one).status_code == 403
    assert box.http("POST", upload_target("assistant", "a"), box.agent(), b"a").status_code == 403
    got = box.http("GET", download_target(mine.id), box.device())
    assert got.headers["Content-Disposition"].startswith("attachment")


def test_a_refused_upload_stores_nothing_and_says_why(box, monkeypatch):
    target = upload_target("assistant", "a.bin")
    signed = nip98.authorization(box.operator, "POST", box.url + target, "00" * 32)
    altered = box.http("POST", target, None, bytes(100_000), {"Authorization": signed})
    assert altered.status_code == 401
    monkeypatch.setattr(store, "MAX_FILE_BYTES", 1 << 20)
    large = box.http("POST", target, box.operator, bytes((1 << 20) + 1))
    assert (large.status_code, "may have 1 MiB" in large.text) == (413, True)
    assert box.http("GET", f"{box.pod}sessions/assistant/files/", box.operator).status_code == 404

    with pytest.raises(NotFound, match="no file with the id"):
        box.call(Chat("assistant", "Hi.", ("/profile/card",)))
    with pytest.raises(Invalid, match="20 files"):
        box.call(Chat("assistant", "Hi.", ("any",) * 21))
    empty = box.http("POST", "/v1/agents/assistant/chat", box.operator, json.dumps({"text": ""}))
    assert (empty.status_code, "needs `text` or `attachments`" in empty.text) == (400, True)


def test_a_guest_cannot_fill_the_pod(start_box, monkeypatch):
    monkeypatch.setattr(store, "MAX_GUEST_BYTES", 150_000)
    box = start_box()
    guest = {"Authorization": f"Bearer {box.call(CreateToken('assistant', chat=True)).token}"}
    target, data = upload_target("assistant", "a.bin"), bytes(100_000)
    assert [box.http("POST", target, None, data, guest).status_code for _ in "12"] == [201, 429]
    assert [box.http("POST", target, box.operator, data).status_code for _ in "12"] == [201, 201]
