"""The requests that the box makes for a payer, and the only place where it signs one."""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from agentbox.core.core import Core
from agentbox.core.outbound import Reply, http_url
from agentbox.errors import Invalid
from agentbox.nostr import nip98
from agentbox.payments.buying.challenge import MAX_CHALLENGE_BYTES
from agentbox.payments.buying.store import Payment

MAX_ANSWER_BYTES = 32 * 1024 * 1024
ANSWER_SECONDS = 150
_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_VALUE = re.compile(r"[\t -~]{0,8000}")
_FOR_ANY_ORIGIN = ("accept", "accept-language", "range", "user-agent")
# These decide where a request goes or how it is framed, which the URL and the box decide.
_NOT_THE_CALLERS = re.compile(
    r"host|content-length|transfer-encoding|connection|upgrade|expect|te|trailer|accept-encoding"
    r"|proxy-.*|forwarded|x-forwarded-.*|x-(http-)?method(-override)?|x-(original|rewrite)-url"
)


class Request(Struct, frozen=True):
    method: str
    url: str
    headers: Mapping[str, str] = {}
    body: bytes = b""


def as_sent(text: str, base: str | None = None) -> URL:
    """A URL in the spelling that goes on the wire, which is the one that must be signed."""
    url = http_url(text.strip(), URL(base) if base else None)
    if url.user is not None or url.password is not None:
        raise Invalid("Leave the login out of the URL. Send it as an Authorization header.")
    return URL(f"{url.origin()}{url.raw_path_qs}")


def moved(request: Request, url: str) -> Request:
    """Any of the caller's headers may be a credential, so few follow it to another origin."""
    if url == request.url or as_sent(url).origin() == as_sent(request.url).origin():
        return replace(request, url=url)
    kept = {name: value for name, value in request.headers.items() if name in _FOR_ANY_ORIGIN}
    return Request(request.method, url, kept)


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    cleaned = {name.strip().lower(): value.strip() for name, value in headers.items()}
    for name, value in cleaned.items():
        if not (_NAME.fullmatch(name) and _VALUE.fullmatch(value)):
            raise Invalid(f"The header {name!r:.60} must be one line of up to 8000 ASCII letters.")
    return {name: value for name, value in cleaned.items() if not _NOT_THE_CALLERS.fullmatch(name)}


class Sender:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def send(
        self,
        request: Request,
        *,
        trusted: bool,
        authorization: str | None = None,
        seconds: float = ANSWER_SECONDS,
    ) -> Reply:
        """Exactly one request to exactly that URL, if it carries the box's authorization."""
        proof = {"authorization": authorization} if authorization else {}
        return await self._core.outbound.request(
            request.method,
            request.url,
            headers={**request.headers, **proof},
            body=request.body or None,
            trusted=[request.url] if trusted else (),
            max_bytes=MAX_ANSWER_BYTES,
            cut_at={402: MAX_CHALLENGE_BYTES},
            seconds=seconds,
            follow=False,
            resend=not proof,
        )

    async def signed(
        self,
        payment: Payment,
        request: Request,
        tags: Iterable[list[str]] = (),
        seconds: float = ANSWER_SECONDS,
    ) -> Reply:
        """Under the payer's own key, so that an agent never borrows its operator's rights."""
        signer = self._core.signers.of(payment.payer)
        payload = sha256(request.body).hexdigest()
        token = nip98.authorization(signer, request.method, request.url, payload, tags)
        return await self.send(
            request, trusted=payment.trusted, authorization=token, seconds=seconds
        )
