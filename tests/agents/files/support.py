"""Files as people have them, and what a scripted model was sent of them."""

import base64
import json
import random
from io import BytesIO

from PIL import Image, ImageDraw

from agentbox.api.agents import Chat
from agentbox.client import Client
from tests.agents.models.support import tool_call

HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAX1tZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAACJpbG9jAAAAAERAAAEAAQAAAAABoQABAAAAAAAAABsAAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABo"
    "dmMxAAAAAA5waXRtAAAAAAABAAAA/WlwcnAAAADdaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEA"
    "GEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAA"
    "AwAhYgABAAZEAcFzwIkAAAATY29scm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAAB"
    "AAAAMAAAAAEAAAAAAAAAAv////AAAAACAAAAEHBpeGkAAAAAAwgICAAAABhpcG1hAAAAAAAAAAEAAQWBAgMFhAAAACNt"
    "ZGF0AAAAFygBrxmA70mlv//ihh/5rWv+v61pj5uA"
)
"""A red picture in an iPhone's format, which the box's library reads and cannot write."""
NSEC = "nsec1" + "q" * 58


def picture(size=(64, 48), kind="PNG", mode="RGB", colour="red", **options):
    Image.new(mode, size, colour).save(saved := BytesIO(), kind, **options)
    return saved.getvalue()


def phone_photo():
    """12 megapixels of grain, lying on its side, with the place where it was taken."""
    grain = random.Random(1).randbytes(4000 * 3000)
    image = Image.frombytes("L", (4000, 3000), grain).convert("RGB")
    ImageDraw.Draw(image).rectangle((0, 0, 400, 3000), "blue")
    exif = Image.Exif()
    exif[0x0112] = 6  # Its left edge is the top.
    exif[0x8825] = {1: "N", 2: (51.0, 30.0, 0.0)}
    image.save(saved := BytesIO(), "JPEG", quality=85, exif=exif)
    return saved.getvalue()


def pdf(*pages):
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    with PdfPages(saved := BytesIO()) as document:
        for words in pages:
            figure = Figure()
            figure.text(0.1, 0.5, words)
            document.savefig(figure)
    return saved.getvalue()


def upload(box, name, data, agent="assistant"):
    path = box.home.path.parent / "outside" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    with Client(box.url, box.operator) as client:
        return client.upload(agent, path)


def send(box, text, files):
    ids = tuple(upload(box, name, data).id for name, data in files.items())
    return box.call(Chat("assistant", text, ids))


def fetch(box, file):
    with Client(box.url, box.operator) as client:
        return client.download(file, box.home.path.parent / "saved").read_bytes()


def workspace(box):
    return box.parts.core.workspace(box.agent().pubkey)


def calling(name, **arguments):
    return tool_call(name, json.dumps(arguments))


def parts(asked):
    for message in asked["messages"]:
        content = message.get("content") or ""
        yield from content if isinstance(content, list) else [{"type": "text", "text": content}]


def words(asked):
    return "\n".join(part.get("text", "") for part in parts(asked))


def pictures(asked):
    urls = [part["image_url"]["url"] for part in parts(asked) if part["type"] == "image_url"]
    return [base64.b64decode(url.partition(",")[2]) for url in urls]
