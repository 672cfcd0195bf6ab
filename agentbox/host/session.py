"""The operator's session with the host."""

import secrets
from dataclasses import dataclass, field
from hashlib import sha256

import msgspec
from msgspec import Struct

from agentbox.core.core import Core
from agentbox.core.outbound import Reply
from agentbox.errors import Unavailable
from agentbox.nostr import kinds, nip98
from agentbox.nostr.event import encode, sign

JSON = {"Content-Type": "application/json"}
POST_SECONDS = 60


class _Login(Struct):
    """Some hosts wrap it in `data`."""

    token: str | None = None
    data: "_Login | None" = None


@dataclass
class Session:
    core: Core
    url: str | None
    _token: str | None = field(default=None, repr=False)

    async def credentials(self, method: str, path: str, body: bytes = b"") -> dict[str, str]:
        core = self.core
        if name := core.settings.host.token_secret:
            if (token := core.secret(name)) is None:
                raise Unavailable(f"The host's token is missing. Run `agentbox secret set {name}`.")
        elif (token := self._token) is None:
            token = self._token = await self._log_in()
        if token:
            return {"Authorization": f"Bearer {token}", "X-Nostr-Pubkey": core.operator}
        # A host that has turned sessions off gives an empty token, and takes NIP-98.
        url = f"{self.url}{path}"
        digest = sha256(body).hexdigest()
        return {"Authorization": nip98.authorization(core.signers.operator, method, url, digest)}

    def forget(self) -> None:
        """The host no longer knows the token."""
        self._token = None

    async def post(self, path: str, body: bytes) -> Reply:
        """Raises `Unavailable` for what another try may mend."""
        reply = await self._post(path, body, await self.credentials("POST", path, body))
        if reply.status == 401:
            self.forget()
        if reply.status in (401, 408, 429) or reply.status >= 500:
            raise Unavailable(f"The host answered {path} with HTTP {reply.status}.")
        return reply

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
