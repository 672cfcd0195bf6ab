"""A Blossom client, reduced to what tests need."""

import time
from base64 import urlsafe_b64encode
from hashlib import sha256

from agentbox.nostr.event import encode, sign


def token(key, verb, *tags, kind=24242, seconds=600, at=None):
    tags = [["t", verb], ["expiration", str(int(time.time()) + seconds)], *tags]
    encoded = urlsafe_b64encode(encode(sign(key, kind, "Is it ok???>>>", tags, at)))
    return {"Authorization": f"Nostr {encoded.decode().rstrip('=')}"}


def offer(box, key, body, headers=()):
    allowed = token(key, "upload", ["x", sha256(body).hexdigest()])
    return box.http("PUT", "/upload", content=body, headers=allowed | dict(headers))


def upload(box, key, body, headers=()):
    """The blob's descriptor."""
    answer = offer(box, key, body, headers)
    assert answer.status_code in (200, 201), answer.text
    return answer.json()
