"""How a request for approval shows what would be shared."""

from hashlib import sha256

import msgspec

from agentbox.clip import clip

SHOWN_BYTES = 8000


def shown(content: object) -> object:
    """What is cut or cannot be read comes with its digest, so the approval still binds it all."""
    body = content if isinstance(content, bytes) else msgspec.json.encode(content)
    if len(body) <= SHOWN_BYTES and not isinstance(content, bytes):
        return msgspec.to_builtins(content)
    text = clip(body.decode(errors="replace"), SHOWN_BYTES)
    if text.encode() == body:
        return text
    return {"bytes": len(body), "sha256": sha256(body).hexdigest(), "excerpt": text}
