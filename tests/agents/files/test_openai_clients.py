"""Files through OpenAI's API, with its own client."""

import base64
import re

import openai
import pytest

from agentbox.api.access import CreateToken
from agentbox.core.workspaces import guest_side
from agentbox.identity.rights import Role
from tests.agents.files.support import calling, picture, pictures, upload, words
from tests.support.http_server import serving


@pytest.fixture
def client(box):
    token = box.call(CreateToken("assistant", chat=True)).token
    with openai.OpenAI(base_url=f"{box.url}/v1", api_key=token) as client:
        yield client


def workspace(box):
    """That of the chat token's turns."""
    core = box.parts.core
    (caller,) = core.grants.active(Role.CALLER)
    return core.workspace(box.agent().pubkey, guest_side(caller.key))


def ask(client, *messages, **options):
    roles = ["user", "assistant"] * len(messages)
    said = [{"role": r, "content": m} for r, m in zip(roles, messages, strict=False)]
    return client.chat.completions.create(model="assistant", messages=said, **options)


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def test_a_picture_and_files_reach_the_model_and_are_stored_once(box, model, client):
    data = bytes(range(256)) * 3000
    uploaded = client.files.create(file=("dump.bin", data), purpose="user_data")
    question = [
        image(f"data:image/png;base64,{base64.b64encode(picture()).decode()}"),
        {"type": "file", "file": {"filename": "a.txt", "file_data": "aW5saW5lIHdvcmRz"}},
        {"type": "file", "file": {"file_id": uploaded.id}},
    ]
    ask(client, question)
    ask(client, question, "Done.", "And its colour?")
    assert [pictures(asked) for asked in model.asked] == [[picture()]] * 2
    assert "inline words" in words(model.asked[1])
    placed = sorted(workspace(box).glob("chat-files/*/*"), key=lambda path: path.name)
    assert [path.name for path in placed] == ["a.txt", "dump.bin", "picture.png"]
    assert placed[1].read_bytes() == client.files.content(uploaded.id).content == data


@pytest.mark.parametrize("stream", [False, True])
def test_a_picture_comes_back_in_the_text_and_another_file_by_its_id(box, model, client, stream):
    (workspace(box) / "chart.png").write_bytes(picture())
    (workspace(box) / "rows.csv").write_text("1,2")
    model.script = [calling("file_send", path=name) for name in ("chart.png", "rows.csv")]
    reply = ask(client, "Send them.", stream=stream)
    if stream:
        text = "".join(chunk.choices[0].delta.content or "" for chunk in reply)
    else:
        text = reply.choices[0].message.content
    shown = re.search(r"!\[chart.png\]\(data:image/png;base64,(.+)\)", text)[1]
    assert base64.b64decode(shown) == picture()
    assert client.files.content(re.search("/v1/files/(.+)/content", text)[1]).text == "1,2"
    ask(client, "Send them.", text, "Thanks.")
    assert shown not in words(model.asked[-1])


def test_a_file_that_cannot_be_had_is_refused_but_ends_no_chat(box, model, client):
    private = upload(box, "diary.txt", b"the operator's")
    with serving(lambda _: (200, picture())) as listener:
        refusals = {
            "private network": image(f"{listener.url}/a.png"),
            "not base64": image("data:image/png;base64,???"),
            "no file with the id": {"type": "file", "file": {"file_id": private.id}},
        }
        for refusal, part in refusals.items():
            with pytest.raises(openai.APIStatusError, match=refusal):
                ask(client, [part])
            ask(client, [part], "Sorry.", "Never mind.")
            assert "A file of this message is left out" in words(model.asked[-1])
    assert listener.requests == []
