"""Taking a webhook's call. The secret in its URL is the caller's only credential."""

import asyncio
import hmac
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from urllib.parse import unquote_plus

import msgspec
from aiohttp import web

from agentbox.clip import clip
from agentbox.core.core import Core, Part
from agentbox.core.rate import Bucket
from agentbox.core.responses import json_response, read_body
from agentbox.errors import Forbidden, NotFound, RateLimited, UnsupportedMediaType
from agentbox.storage.database import Transaction
from agentbox.triggers import store
from agentbox.triggers.runs import Runs
from agentbox.triggers.store import Trigger, Webhook

PATH = "/v1/hooks/"
MAX_WEBHOOK_BYTES = 1 << 20
MAX_WAITING_CALLS = 200
SHOWN_BYTES = 64 << 10
CALLS_AT_ONCE, CALLS_PER_SECOND = 60, 1

_SIGNATURE = "X-Hub-Signature-256"
_DELIVERY_IDS = (
    *("X-GitHub-Delivery", "X-Gitea-Delivery", "Idempotency-Key", "X-Gitlab-Event-UUID"),
    *("Webhook-Id", "Svix-Id", "X-Delivery-Id"),
)
_SHOWN_HEADERS = ("Content-Type", "X-GitHub-Event", "X-Gitlab-Event", "X-Event-Key")
_UNKNOWN = "No trigger has this URL. `agentbox trigger show ID` gives a trigger's own."


@dataclass
class Webhooks(Part):
    core: Core
    runs: Runs
    _rates: dict[int, Bucket] = field(default_factory=dict)

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.post(PATH + "{token}", self._receive)]

    async def _receive(self, request: web.Request) -> web.Response:
        db = self.core.db
        trigger = store.by_token(db.reader, request.match_info["token"])
        if trigger is None or not isinstance(trigger.cause, Webhook):  # Before a body costs memory.
            raise NotFound(_UNKNOWN)
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise UnsupportedMediaType("A webhook takes no compressed body. Send it as it is.")
        body = await read_body(request.clone(client_max_size=MAX_WEBHOOK_BYTES))
        if secret := trigger.cause.signing_secret:
            _check_signature(secret, body, request.headers.get(_SIGNATURE, ""))
        delivery = _delivery_id(request)
        if delivery and store.has_input(db.reader, trigger, delivery):
            return json_response({"status": "duplicate"})
        if not self._rates.setdefault(trigger.id, Bucket(CALLS_AT_ONCE, CALLS_PER_SECOND)).take():
            raise RateLimited(
                f"A webhook takes {CALLS_AT_ONCE} calls at once, and then {CALLS_PER_SECOND} a "
                "second. Send this one again later."
            )
        text = await asyncio.to_thread(self._as_text, request, body)
        status = await db.write(partial(self._store, id=trigger.id, delivery=delivery, text=text))
        if status is None:
            raise NotFound(_UNKNOWN)
        return json_response({"status": status}, 202 if status == "accepted" else 200)

    def _store(self, tx: Transaction, id: int, delivery: str | None, text: str) -> str | None:
        if (trigger := store.by_id(tx, id)) is None:
            return None
        if not self.core.grants.stand(trigger.sources):
            self.runs.end(tx, trigger)
            return None
        if delivery and store.has_input(tx, trigger, delivery):
            return "duplicate"
        _require_room(tx, trigger)
        store.put_input(tx, trigger, delivery, text)
        self.runs.save(tx, trigger)
        return "accepted"

    def _as_text(self, request: web.Request, body: bytes) -> str:
        """Masked, as GitHub's first call holds the webhook's own URL."""
        lines = [
            f"{name}: {request.headers[name]:.200}"
            for name in _SHOWN_HEADERS
            if name in request.headers
        ]
        if request.query_string:
            lines.append(f"Query: {request.query_string}")
        text = "\n".join([*lines, "", _decoded(body, request.content_type, request.charset)])
        return clip(self.core.privacy.mask(text), SHOWN_BYTES)


def _check_signature(secret: str, body: bytes, given: str) -> None:
    wanted = f"sha256={hmac.new(secret.encode(), body, sha256).hexdigest()}"
    if not hmac.compare_digest(wanted.encode(), given.strip().lower().encode(errors="replace")):
        raise Forbidden(
            f"The {_SIGNATURE} header is {'wrong' if given else 'missing'}. It must be `sha256=` "
            "and the body's HMAC-SHA256 in hex, made with the trigger's secret."
        )


def _delivery_id(request: web.Request) -> str | None:
    for name in _DELIVERY_IDS:
        if value := request.headers.get(name, "").strip():
            return sha256(value.encode(errors="surrogateescape")).hexdigest()[:32]
    return None


def _require_room(tx: Transaction, trigger: Trigger) -> None:
    if store.count_inputs(tx, trigger, "waiting") >= MAX_WAITING_CALLS:
        raise RateLimited(
            f"{MAX_WAITING_CALLS} calls already wait for this trigger. Send this one again later."
        )


def _decoded(body: bytes, content_type: str, charset: str | None) -> str:
    try:
        text = body.decode(charset or "utf-8", "replace")
    except (LookupError, ValueError):
        text = body.decode(errors="replace")
    text = text.removeprefix("\ufeff")
    if content_type == "application/x-www-form-urlencoded" and text.startswith("payload="):
        text = unquote_plus(text.removeprefix("payload="))  # GitHub's default form.
    with suppress(ValueError, RecursionError):
        return msgspec.json.format(text, indent=-1)  # Its spacing would cost tokens.
    return text
