"""A model that streams as a test lets it, and transcripts as long use leaves them."""

import json
import queue
import sys
import threading
import time
from contextlib import suppress
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from agentbox.agents.conversations import records
from agentbox.agents.conversations.records import Message, Page
from agentbox.agents.conversations.store import Conversation
from agentbox.api.agents import Chat
from agentbox.api.conversations import ReadConversation
from agentbox.identity.did import did
from agentbox.identity.urn import event_iri
from agentbox.times import utc

PROGRAM = [sys.executable, str(Path(__file__).with_name("asking_acp.py"))]
ACP = f"[agents.assistant]\nacp = {json.dumps(PROGRAM)}\n"
USAGE = {"prompt_tokens": 1200, "completion_tokens": 300, "total_tokens": 1500}


class StreamingModel(ThreadingHTTPServer):
    """It sends each piece that `say` is given, until `None` ends the reply. A dict is a delta."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Replies)
        self.asked, self.replies = [], queue.Queue()
        self.config = (
            f'[agents.assistant]\nendpoint = "http://127.0.0.1:{self.server_port}/v1"\n'
            'model = "gpt-4o"\n'
        )

    def reply(self, *pieces):
        """Script the next reply, and give the function that adds pieces to it."""
        self.replies.put(waiting := queue.Queue())

        def say(*more):
            for piece in more:
                waiting.put(piece)

        say(*pieces)
        return say

    def call(self, name, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": "c1", "type": "function", "function": function}
        self.reply({"tool_calls": [call]}, None)


class _Replies(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "messages" not in asked:
            return self.send_error(404)
        if server.replies.empty():
            server.reply(f"echo: {asked['messages'][-1]['content']}", None)
        pieces = server.replies.get()
        server.asked.append(asked)
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for piece in iter(pieces.get, None):
                delta = piece if isinstance(piece, dict) else {"content": piece}
                self._send({"choices": [{"delta": delta}]})
            self._send({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": USAGE})
        return None

    def _send(self, event):
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with StreamingModel() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def command(text):
    """A message that has the program of `ACP` ask to run this."""
    return json.dumps({"title": text, "kind": "execute", "rawInput": {"command": text}})


def transcript(box):
    return box.call(ReadConversation("assistant", limit=1000))


def questions(box):
    """What the box has taken of the operator's messages, answered or not."""
    read = transcript(box)
    return [said.text for said in read.messages if not said.by_agent] + [t.text for t in read.turns]


def store_conversation(box, texts, *, days_ago=0, is_open=False, per_page=200):
    """Write the pages that so many turns would have. Gives the conversation's id."""
    agent, operator = box.agent().pubkey, box.operator.pubkey
    start = int(time.time()) - days_ago * 86400 - len(texts)
    id = f"{utc(start)[:10]}-{sha256(texts[0].encode()).hexdigest()[:12]}"
    if is_open:
        box.call(Chat("assistant", "/help"))
        id = transcript(box).id
    conversation = Conversation("assistant", agent, operator, operator, id, 1, start)

    def message(number):
        asked = sha256(f"{id} {number // 2}".encode()).hexdigest()
        return Message(
            id=records.answer_id(asked) if number % 2 else event_iri(asked),
            author=did(agent if number % 2 else operator),
            content=texts[number],
            published=utc(start + number),
        )

    for number, first in enumerate(range(0, len(texts), per_page), 1):
        page = Page(
            conversation=str(conversation.urn),
            agent=did(agent),
            owner_did=did(agent),
            audience=did(operator),
            messages=list(map(message, range(first, min(first + per_page, len(texts))))),
        )
        url, kind = box.pod + conversation.path(number)[1:], {"Content-Type": "application/json"}
        box.http("PUT", url, box.operator, records.pretty(page), kind).raise_for_status()
    return id
