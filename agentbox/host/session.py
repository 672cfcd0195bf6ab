"""The operator's session with the host, and what has failed in it."""

import asyncio
import logging
import secrets
import time
from dataclasses import dataclass, field
from hashlib import sha256

import msgspec
from msgspec import Struct

from agentbox.api.host import HostFailure, HostUse
from agentbox.core.core import Core
from agentbox.core.outbound import Reply
from agentbox.errors import Unavailable
from agentbox.nostr import kinds, nip98
from agentbox.nostr.event import encode, sign

JSON = {"Content-Type": "application/json"}
POST_SECONDS = 60
_PROBLEM_CHARACTERS = 400

log = logging.getLogger(__name__)


class _Login(Struct):
    """Some hosts wrap it in `data`."""

    token: str | None = None
    data: "_Login | None" = None


@dataclass
class Session:
    core: Core
    url: str | None
    failures: dict[HostUse, HostFailure] = field(default_factory=dict)
    """The last failure of each use that has not worked since."""
    _token: str | None = field(default=None, repr=False)
    _logging_in: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def credentials(self, method: str, path: str, body: bytes = b"") -> dict[str, str]:
        # A host that has turned sessions off gives an empty token.
        if not (token := await self._session_token()):
            return self._signed(method, path, body)
        # Its socket reads the token from Authorization, and its other routes from X-Nostr-Token.
        return {
            "Authorization": f"Bearer {token}",
            "X-Nostr-Token": token,
            "X-Nostr-Pubkey": self.core.operator,
        }

    def forget(self) -> None:
        """The host no longer knows the token."""
        self._token = None

    def failed(self, use: HostUse, problem: str) -> None:
        problem = " ".join(self.core.privacy.mask(problem).split())[:_PROBLEM_CHARACTERS]
        before = self.failures.get(use)
        if before is None:
            log.warning("host link, %s: %s", use, problem)
        times = before.times + 1 if before else 1
        self.failures[use] = HostFailure(use, problem, times, int(time.time()))

    def worked(self, use: HostUse) -> None:
        self.failures.pop(use, None)

    async def post(self, path: str, body: bytes) -> Reply:
        """Raises `Unavailable` for what another try may mend."""
        credentials = await self.credentials("POST", path, body)
        reply = await self._post(path, body, credentials)
        if reply.status == 401 and "X-Nostr-Token" in credentials:
            self.forget()
            reply = await self._post(path, body, self._signed("POST", path, body))
        if reply.status in (401, 408, 429) or reply.status >= 500:
            raise Unavailable(f"The host answered {path} with {describe(reply)}")
        return reply

    async def _session_token(self) -> str:
        if name := self.core.settings.host.token_secret:
            if (token := self.core.secret(name)) is None:
                raise Unavailable(f"The host's token is missing. Run `agentbox secret set {name}`.")
            return token
        async with self._logging_in:  # A second login would end the first one's session.
            if self._token is None:
                self._token = await self._log_in()
            return self._token

    def _signed(self, method: str, path: str, body: bytes) -> dict[str, str]:
        operator, digest = self.core.signers.operator, sha256(body).hexdigest()
        return {"Authorization": nip98.authorization(operator, method, f"{self.url}{path}", digest)}

    async def _log_in(self) -> str:
        core = self.core
        tags = [["relay", str(self.url)], ["challenge", secrets.token_hex(16)]]
        proof = sign(core.signers.operator, kinds.AUTHENTICATION, "", tags)
        reply = await self._post("/api/auth/nostr", encode(proof), {})
        try:
            login = msgspec.json.decode(reply.body, type=_Login)
        except (ValueError, RecursionError):
            login = _Login()
        token = (login.data or login).token
        if reply.status != 200 or token is None or not (token.isascii() and token.isprintable()):
            raise Unavailable(
                f"The host gave the operator no session (HTTP {reply.status}). Check host.url, "
                "and that the host admits the operator's key."
            )
        core.privacy.remember(token)
        return token

    async def _post(self, path: str, body: bytes, headers: dict[str, str]) -> Reply:
        url = f"{self.url}{path}"
        return await self.core.outbound.request(
            "POST", url, headers=JSON | headers, body=body, trusted=[url], seconds=POST_SECONDS
        )


def describe(reply: Reply) -> str:
    return f"HTTP {reply.status}: {reply.body.decode(errors='replace')}"
