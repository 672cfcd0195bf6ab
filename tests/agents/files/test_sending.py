"""Files on their way out: those that an agent sends, and its plots."""

import base64
import json
import os
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentbox.api.access import CreateToken
from agentbox.api.agents import Chat, GetConversation
from agentbox.api.files import SendFile
from agentbox.errors import Conflict
from tests.agents.files.support import NSEC, calling, fetch, picture, pictures, send, workspace
from tests.support.box import eventually
from tests.support.long import long

SHOW = f"from IPython.display import Image; display(Image({picture()!r}))"
ACP_AGENT = [sys.executable, str(Path(__file__).with_name("acp_agent.py"))]
# It waits for a file named as its message's last word, and sends that.
SENDER = r"""
import json, os, re, sys, time
from urllib.request import HTTPError, Request, urlopen

def send(**asked):
    headers = {"Authorization": f"Bearer {os.environ['AGENTBOX_TOKEN']}"}
    url = f"{os.environ['AGENTBOX_URL']}/v1/files/send"
    urlopen(Request(url, json.dumps(asked).encode(), headers))

name = sys.stdin.read().split()[-1]
open(f"{name}.waiting", "w").close()
while not os.path.exists(name):
    time.sleep(0.01)
try:
    send(path=name)
except HTTPError as error:
    send(path=name, message=re.search(rf"(\w+) for '{name}'", error.read().decode())[1])
    print("I had to choose.")
"""


def last_result(model):
    return [m["content"] for m in model.asked[-1]["messages"] if m["role"] == "tool"][-1]


def test_a_sent_file_comes_with_the_answer_in_its_last_version(box, model):
    report = workspace(box) / "out" / "Q1 report.csv"
    report.parent.mkdir()
    steps = iter([b"wrong", b"right"])

    def reply(asked):
        if (version := next(steps, None)) is None:
            return {"content": "Here."}
        report.write_bytes(version)
        return calling("file_send", path="out/Q1 report.csv")

    model.usual = reply
    (file,) = box.call(Chat("assistant", "The report, please.")).files
    report.unlink()
    assert (file.name, file.media_type, fetch(box, file)) == ("Q1_report.csv", "text/csv", b"right")
    assert box.call(GetConversation("assistant"))[1].files == [file]


def test_only_a_plain_file_in_the_workspace_that_holds_no_secret_is_sent(box, model, tmp_path):
    root = workspace(box)
    (tmp_path / "private.txt").write_text("not the agent's")
    (root / "link").symlink_to(tmp_path / "private.txt")
    (root / "out").symlink_to(tmp_path)
    os.mkfifo(root / "pipe")
    (root / "dump").write_bytes(b" " * (65_536 * 3 - 20) + NSEC.encode())
    (root / "long").write_bytes(b" " * (2**19 - 10) + NSEC.encode())
    with zipfile.ZipFile(root / "app.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(".env", f"KEY={NSEC}")
    refusals = {
        "app.zip": "the file '.env' holds a Nostr secret key",
        "link": "no file in your workspace",
        "out/private.txt": "no file in your workspace",
        "../../../private.txt": "no file in your workspace",
        str(tmp_path / "private.txt"): "no file in your workspace",
        "pipe": "not a plain file",
        "a\0b": "Cannot read",
        "missing": "has no file",
        "dump": "holds a Nostr secret key",
        "long": "holds a Nostr secret key",
    }
    for path, refusal in refusals.items():
        model.script = [calling("file_send", path=path)]
        assert box.call(Chat("assistant", "Send it.")).files == []
        assert refusal in last_result(model)
    with pytest.raises(Conflict, match="answering no message"):
        box.call(SendFile("dump"), box.agent())


def test_a_cells_picture_goes_to_the_model_and_comes_with_the_answer(box, model):
    model.script = [calling("kernel_exec", code=SHOW)]
    (file,) = box.call(Chat("assistant", "Draw.")).files
    assert (file.name, fetch(box, file)) == ("plot-1.png", picture())
    assert pictures(model.asked[1]) == [picture()]
    assert base64.b64encode(picture()).decode() not in last_result(model)


@long
def test_by_the_command_a_table_goes_in_and_a_chart_is_saved_once(box, model, tmp_path):
    (table := tmp_path / "sales.csv").write_text("1\n4\n9\n")
    draw = (
        "import glob, matplotlib.pyplot as plt\n"
        "plt.plot([int(line) for line in open(*glob.glob('chat-files/*/sales.csv'))])\n"
    )
    model.script = [calling("kernel_exec", code=draw, timeout_s=100)]
    box.environment["HOME"] = str(tmp_path)
    (file,) = box.cli_json("chat", "Plot it.", "--attach", table)["files"]
    assert file["saved_to"] == str(tmp_path / "Downloads/agentbox/plot-1.png")
    assert Path(file["saved_to"]).read_bytes().startswith(b"\x89PNG")

    model.script = [
        calling("kernel_exec", code=draw + "plt.savefig('chart.png')"),
        calling("file_send", path="chart.png"),
    ]
    assert box.cli("chat", "Save it.", "--save-to", tmp_path / "here") == "Done.\n"
    assert [path.name for path in (tmp_path / "here").iterdir()] == ["chart.png"]
    assert "no file" in box.cli("chat", "Hi.", "--attach", tmp_path / "typo", fails=True)
    assert "is a folder" in box.cli("chat", "Hi.", "--attach", tmp_path, fails=True)
    box.cli("chat", "--attach", "/dev/stdin", stdin="from a pipe")
    assert "from a pipe" in model.asked[-1]["messages"][-1]["content"]


@long
def test_a_programs_file_goes_to_the_message_that_it_answers(start_box):
    box = start_box(f"[agents.assistant]\ncommand = {json.dumps([sys.executable, '-c', SENDER])}")
    guest = {"Authorization": f"Bearer {box.call(CreateToken('assistant', chat=True)).token}"}

    def ask(name, key, headers=None):
        asked = {"model": "assistant", "messages": [{"role": "user", "content": name}]}
        reply = box.http("POST", "/v1/chat/completions", key, json.dumps(asked), headers)
        message = reply.json()["choices"][0]["message"]
        return [file["name"] for file in message["files"]], "choose" in message["content"]

    with ThreadPoolExecutor() as pool:
        asking = {
            "guests": pool.submit(ask, "guests", None, guest),
            "first": pool.submit(ask, "first", box.operator),
            "second": pool.submit(ask, "second", box.operator),
        }
        eventually(lambda: len(list(box.home.workspaces.glob("*/*.waiting"))) == 3)
        for name, answer in asking.items():
            (waiting,) = box.home.workspaces.glob(f"*/{name}.waiting")
            waiting.with_name(name).write_text(name)
            assert answer.result() == ([name], name == "first")


@long
@pytest.mark.parametrize(
    ("takes", "first", "kinds"),
    [
        ("all", "red.png", "text text image"),
        ("all", "note.md", "text resource resource resource_link"),
        ("links", "red.png", "text resource_link resource_link resource_link"),
    ],
)
def test_an_acp_agent_gets_the_blocks_that_it_takes_and_sends_back(start_box, takes, first, kinds):
    box = start_box(f"[agents.assistant]\nacp = {json.dumps([*ACP_AGENT, takes])}")
    data = picture() if first == "red.png" else b"# Note"
    answer = send(box, SHOW, {first: data, "a.txt": b"words", "b.bin": b"\0\1"})
    assert answer.text == kinds
    assert [fetch(box, file) for file in answer.files] == [b"\0\1", picture(), b"GIF89a\0\0"]
