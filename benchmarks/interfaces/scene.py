"""A box with a peer, a model and a web site, and texts from Python's language reference."""

import html
import json
import random
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

from benchmarks.common import fresh_box
from benchmarks.interfaces.ways import Ways, mcp
from tests.mesh.support import CLIENT, connect
from tests.support.http_server import serving

SENTENCES = sorted(
    set(re.findall(r"[A-Z][^.]{30,200}\.", " ".join(" ".join(topics.values()).split())))
)
CONFIG = """[web]
search_url = "{url}"
[agents.assistant]
network = ["127.0.0.1"]
endpoint = "{url}/v1"
model = "scripted"
"""


class Texts:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def of(self, size):
        sentences = self.random.choices(SENTENCES, k=size // 30 + 1)
        lines = (sentence + self.random.choice("    \n") for sentence in sentences)
        return "".join(lines)[:size].strip()

    def query(self):
        words = re.findall("[a-z]{4,}", self.of(300))
        return " ".join(words[:3])

    def name(self):
        return f"{self.query().replace(' ', '-'):.40}-{self.random.randrange(10**9)}"


class Scene(Ways):
    def __init__(self, box, call_tool, times, texts, peer, site, folder):
        super().__init__(box, call_tool)
        self.times, self.texts, self.peer, self.site, self.folder = times, texts, peer, site, folder
        self.many = 20 * times

    def text(self, most=100_000):
        """A command's argument can hold little more than that."""
        return self.texts.of(min(1000 * self.times, most))

    def fill(self, client, make, count=None):
        operations = [make() for _ in range(count or self.many)]
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(client, operations))


def _respond(texts, times, request):
    if request.path.startswith("/page/"):
        paragraphs = (f"<p>{html.escape(texts.of(1000))}</p>" for _ in range(10 * times))
        page = f"<html><body><article>{''.join(paragraphs)}</article></body></html>"
        return 200, page.encode(), {"Content-Type": "text/html"}
    if request.path.startswith("/search"):
        urls = (f"https://example.org/{texts.name()}" for _ in range(20))
        hits = [{"url": url, "title": texts.of(60), "content": texts.of(300)} for url in urls]
        return 200, {"results": hits}
    if not request.body or "messages" not in json.loads(request.body):
        return 404, {}
    return 200, {"choices": [{"message": {"content": texts.of(400)}, "finish_reason": "stop"}]}


@contextmanager
def new_scene(times, seed):
    with ExitStack() as stack:
        site = stack.enter_context(serving(partial(_respond, Texts(seed + 1), times)))
        box = stack.enter_context(fresh_box(CLIENT + CONFIG.format(url=site.url)))
        peer = stack.enter_context(fresh_box(CLIENT))
        connect(home=box, away=peer)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield Scene(box, stack.enter_context(mcp(box)), times, Texts(seed), peer, site, folder)
