import base64
import email
import email.policy
import json
import os
import re
import shutil
import socket
import subprocess
import wave
from io import BytesIO

import openai
import pytest

from agentbox.agents.files.voice import spoken_form
from agentbox.api.access import CreateToken
from agentbox.api.agents import Chat, GetConversation
from agentbox.api.pod import ListContainer
from agentbox.identity.secrets import Secrets
from tests.agents.files.support import fetch, send, words
from tests.agents.models.test_real_servers import running
from tests.support.http_server import serving
from tests.support.long import long
from tests.support.outside import missing

MP3 = b"ID3\4\0\0\0\0\0\0" + bytes(100)
KEY = "a-key-for-the-voice-endpoint"


def silence():
    with wave.open(saved := BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(bytes(96_000))
    return saved.getvalue()


def form_of(request):
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    form = email.message_from_bytes(head + request.body, policy=email.policy.HTTP)
    return {
        part.get_param("name", header="content-disposition"): part for part in form.iter_parts()
    }


@pytest.fixture
def voice(model):
    def respond(request):
        if server.faults.get(request.path):
            return server.faults.pop(request.path)
        return 200, MP3 if request.path.endswith("speech") else {"text": server.heard}

    model.usual = lambda asked: {"content": "**Done.**"}
    with serving(respond) as server:
        server.heard, server.faults = " Buy more\n bolts.", {}
        server.config = f'{model.config}[voice]\ntranscription_endpoint = "{server.url}/v1/"\n'
        yield server


def test_a_voice_note_becomes_the_turns_text_and_its_transcript_is_shown(start_box, model, voice):
    box = start_box(voice.config + 'transcription_key_secret = "VOICE"\nlanguage = "en-GB"')
    Secrets(box.home).set("VOICE", KEY)
    answer = send(box, "", {"memo.bin": silence()})
    assert (answer.transcript, answer.files) == ("Buy more bolts.", [])
    assert words(model.asked[0]).endswith("\n\nBuy more bolts.")
    assert box.call(GetConversation("assistant"))[0].text == "Buy more bolts."
    (request,) = voice.requests
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    form = form_of(request)
    assert (form["file"].get_filename(), form["file"].get_content()) == ("voice.wav", silence())
    assert (form["model"].get_content(), form["language"].get_content()) == ("whisper-1", "en")


def test_a_transcript_is_never_a_command_and_is_made_once(start_box, model, voice):
    box = start_box(voice.config)
    voice.heard, model.script = "/note I was here", [(401, {})]
    assert not send(box, "", {"memo.wav": silence()}).ok
    assert box.call(Chat("assistant", "/retry")).text == "**Done.**"
    assert words(model.asked[-1]).count("/note I was here") == len(voice.requests) == 1
    assert box.call(ListContainer("/notes/")) == []


def test_with_no_endpoint_the_answer_says_how_to_name_one_and_the_note_is_kept(box, model, voice):
    answer = send(box, "", {"memo.wav": silence()})
    assert (answer.ok, model.asked) == (False, [])
    assert "`agentbox config set voice.transcription_endpoint URL`" in answer.text
    box.stop()
    box.home.config.write_text(voice.config)
    assert box.start().call(Chat("assistant", "/retry")).transcript == "Buy more bolts."


def test_a_sound_that_comes_with_words_is_passed_on_even_if_it_is_not_heard(box, model):
    answer = send(box, "Make this an MP3.", {"song.wav": silence()})
    assert answer.ok
    assert "song.wav was not transcribed: no transcription endpoint" in answer.text
    assert "It was not transcribed." in words(model.asked[0])


def test_an_endpoints_failure_is_explained(start_box, model, voice):
    box = start_box(voice.config)
    failures = {
        "HTTP 401: Bad key. Check the key": (401, {"error": {"message": "Bad key."}}),
        "gave no transcript: failed to read": (200, {"error": "failed to read"}),
        "holds no words": (200, {"text": " [BLANK_AUDIO]\n"}),
    }
    for cause, reply in failures.items():
        voice.faults["/v1/audio/transcriptions"] = reply
        assert cause in send(box, "", {"memo.wav": silence()}).text
    assert model.asked == []


def test_only_the_answer_to_a_voice_note_is_spoken_and_its_text_comes_anyway(start_box, voice):
    box = start_box(f'{voice.config}speech_endpoint = "{voice.url}/v1/audio/speech"')
    assert box.call(Chat("assistant", "Typed.")).files == []
    (file,) = send(box, "", {"memo.wav": silence()}).files
    assert (file.name, file.media_type, fetch(box, file)) == ("reply.mp3", "audio/mpeg", MP3)
    assert json.loads(voice.requests[-1].body)["input"] == "Done."
    voice.faults["/v1/audio/speech"] = 500, b"Out of voices"
    answer = send(box, "", {"memo.wav": silence()})
    assert (answer.ok, answer.files) == (True, [])
    assert answer.text.startswith("**Done.**\n\n(This could not be spoken: ")


def test_an_openai_client_is_shown_the_transcript_and_its_follow_up_has_it(start_box, model, voice):
    box = start_box(voice.config)
    sound = {"data": base64.b64encode(silence()).decode(), "format": "wav"}
    messages = [{"role": "user", "content": [{"type": "input_audio", "input_audio": sound}]}]
    token = box.call(CreateToken("assistant", chat=True)).token
    with openai.OpenAI(base_url=f"{box.url}/v1", api_key=token) as client:
        said = client.chat.completions.create(model="assistant", messages=messages).choices[0]
        messages += [said.message, {"role": "user", "content": "How many?"}]
        client.chat.completions.create(model="assistant", messages=messages)
    assert said.message.reasoning_content == "Heard: Buy more bolts."
    assert words(model.asked[1]).count("Buy more bolts.") == len(voice.requests) == 1


def test_code_and_markdown_are_not_read_out_and_a_cut_is_said():
    assert spoken_form("# Hi\n- see [this](http://a.b)\n```\nx = 1\n```") == "Hi\nsee this"
    cut = spoken_form("word " * 2000)
    assert (len(cut) <= 4096, cut.endswith("word The rest is in the written answer.")) == (
        True,
    ) * 2


@pytest.fixture
def whisper():
    if not (folder := os.environ.get("AGENTBOX_WHISPER")) or not shutil.which("espeak-ng"):
        missing("install espeak-ng, and set AGENTBOX_WHISPER to the folder that .ci/whisper fills")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [f"{folder}/bin/whisper-server", "--model", f"{folder}/tiny.bin", "--port", str(port)]
    command += ["--inference-path", "/v1/audio/transcriptions"]
    with running(command, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@long
@pytest.mark.timeout(300)
def test_a_real_whisper_model_transcribes_a_spoken_request(start_box, model, whisper, tmp_path):
    box = start_box(f'{model.config}[voice]\ntranscription_endpoint = "{whisper}"')
    said = "Please remember that the meeting is on Friday morning."
    subprocess.run(["espeak-ng", "-ven-us", "-s130", "-w", tmp_path / "note.wav", said], check=True)
    answer = box.cli_json("chat", "--attach", tmp_path / "note.wav")
    assert re.search("remember.*meeting.*friday morning", answer["transcript"].lower())
    assert words(model.asked[0]).endswith(answer["transcript"])
