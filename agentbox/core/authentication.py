"""Which key an HTTP request comes from. What that key may do is for its grants to say."""

import asyncio
import secrets
import time
from collections.abc import Callable
from functools import partial
from hashlib import sha256

from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from agentbox.core.addresses import Addresses
from agentbox.core.browser_proofs import BrowserProofs
from agentbox.core.replay import ReplayGuard
from agentbox.core.responses import read_body
from agentbox.core.sources import current_sources
from agentbox.errors import Forbidden, StorageFull, Unauthorized, Unavailable
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Grant, Right, Role, Terms
from agentbox.nostr import nip98
from agentbox.nostr.event import Event

TOKEN_PREFIX = "abx_"
PROGRAM_NOTE = "held by the agent's program"
_HASHED_IN_A_THREAD_BYTES = 1 << 20


def token_id(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()


class Proof(Struct, frozen=True):
    """What an Authorization header shows. It holds once `confirm` has passed."""

    key: str
    event: Event | None = None
    spent: asyncio.Future[None] | None = None
    only_reads: bool = False
    token: Grant | None = None
    check_again: Callable[[], object] = lambda: None
    """A token can end while the request's body is on its way."""
    by_browser_key: bool = False
    """A browser's key signed it, and no bearer token had a part in making its session."""

    @property
    def is_signed(self) -> bool:
        return self.event is not None or self.by_browser_key

    @property
    def sources(self) -> Terms:
        """The grants with which whatever the request starts must end."""
        if self.token is None:
            return ()
        if self.token.is_browser_session:  # Its turns and rules outlast signing out.
            return self.token.sources
        # A program's token ends at a restart, which its turn's requests for approval outlive.
        return self.token.sources if self.token.note == PROGRAM_NOTE else (self.token.term,)

    @property
    def workspace(self) -> str:
        """The side workspace that its token opens, if any."""
        return self.token.modes[0] if self.token and self.token.modes else ""

    async def confirm(self, body_sha256: str) -> str:
        self.check_again()
        if self.event:
            await self.settled()
            nip98.check_body(self.event, body_sha256)
        return self.key

    async def confirmed_body(self, request: web.Request) -> bytes:
        body = await read_body(request)
        if len(body) < _HASHED_IN_A_THREAD_BYTES:
            await self.confirm(sha256(body).hexdigest())
        else:
            await self.confirm((await asyncio.to_thread(sha256, body)).hexdigest())
        return body

    async def settled(self) -> None:
        """Wait until its use is on disk. If the disk takes nothing, a read goes ahead."""
        try:
            if self.spent:
                await self.spent
        except (StorageFull, Unavailable):
            if not self.only_reads:
                raise


class Admitted(Struct, frozen=True):
    """A request that is proved whole, from a key with the right that its route needs."""

    proof: Proof
    body: bytes
    terms: Terms
    """The grants with which a long answer must end."""
    check_again: Callable[[], None]
    """Raises unless the request would still be let in."""

    @property
    def key(self) -> str:
        return self.proof.key


class Authenticator:
    def __init__(self, addresses: Addresses, grants: Grants, replay: ReplayGuard) -> None:
        self._addresses = addresses
        self._replay = replay
        self._grants = grants
        self.on_proof: Callable[[web.BaseRequest, str], None] = lambda request, key: None
        """Hears whose request it is, before a signature's use costs disk. It may refuse."""
        self.on_use: Callable[[str, Grant | None], None] = lambda key, token: None
        """Hears that a key is in use, and by which token if any."""
        self.browser_proofs = BrowserProofs(addresses)

    def new_token(
        self,
        key: str,
        seconds: int | None,
        note: str,
        workspace: str = "",
        holder: Grant | None = None,
    ) -> tuple[str, Grant]:
        """A bearer token, and the grant that makes it stand for the key once it is given.

        It ends with the key's own grant, and with the session or turn that asks for it. It opens
        the given side workspace, if any, and no other.
        """
        token = TOKEN_PREFIX + secrets.token_urlsafe(32)
        holder = holder or self._grants.require(key, Right.OBSERVE)
        grant = Grant.starting_now(
            key,
            Role.TOKEN,
            token_id(token),
            seconds=seconds,
            modes=(workspace,) if workspace else (),
            note=note,
            sources=(holder.term, *current_sources.get()),
        )
        # Other grants can be renewed, so only a token's end is known in advance.
        parents = filter(None, self._grants.lineage(current_sources.get()))
        ends = [one.expires_at for one in (grant, *parents) if one.role is Role.TOKEN]
        return token, replace(grant, expires_at=min(filter(None, ends), default=None))

    async def admit(self, request: web.Request, right: Right) -> Admitted:
        """How a route begins. The right is checked before a body costs memory."""
        proof = self.require_proof(request)
        grant = self._grants.require(proof.key, right)

        def check_again() -> None:
            proof.check_again()
            self._grants.require(proof.key, right)

        body = await proof.confirmed_body(request)
        return Admitted(proof, body, ((proof.token or grant).term,), check_again)

    def require_proof(self, request: web.BaseRequest) -> Proof:
        if (proof := self.proof(request)) is None:
            raise Unauthorized(
                "Sign this request with NIP-98, or send an agent's token as Authorization: Bearer."
            )
        return proof

    def proof(self, request: web.BaseRequest) -> Proof | None:
        """Check the header before the body is read; `None` if it holds no credential of ours."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        scheme = scheme.lower()
        token = token.strip()
        if scheme == "nostr":
            urls = self._addresses.urls(request.headers, request.raw_path)
            event = nip98.check(token, request.method, urls, time.time())
            self.on_proof(request, event.pubkey)
            spent = self._replay.spend(event.id, event.created_at + nip98.WINDOW_SECONDS)
            self.on_use(event.pubkey, None)
            return Proof(event.pubkey, event, spent, request.method in ("GET", "HEAD"))
        if scheme in ("bearer", "dpop") and token.startswith(TOKEN_PREFIX):
            return self._token_proof(request, scheme, token)
        return None

    def _token_proof(self, request: web.BaseRequest, scheme: str, token: str) -> Proof:
        grant = self._token_in_force(token)
        if bool(grant.proof) != (scheme == "dpop"):
            raise Unauthorized(
                "A browser's session works only with a DPoP proof by that browser's key, "
                "and any other token only as Authorization: Bearer."
            )
        by_browser_key = False
        if grant.proof:
            self.browser_proofs.spend(request, token, grant.proof)
            behind = filter(None, self._grants.lineage(grant.sources))
            by_browser_key = all(one.proof for one in behind if one.role is Role.TOKEN)
        self.on_proof(request, grant.key)
        self.on_use(grant.key, grant)
        check_again = partial(self._token_in_force, token)
        return Proof(grant.key, token=grant, check_again=check_again, by_browser_key=by_browser_key)

    def _token_in_force(self, token: str) -> Grant:
        grants = self._grants
        if (grant := grants.token(token_id(token))) is None:
            raise Unauthorized("This box knows no such token. Ask its operator for a new one.")
        if not grant.active(time.time()):
            raise Unauthorized(f"This token {grant.how_it_ended()}. Ask for a new one.")
        if not grants.stand(grant.sources):
            raise Unauthorized(
                "This token ended with the grant or session that it came from. Ask for a new one."
            )
        if grants.holds(grant.key, Role.PAUSED) and (agent := grants.held(grant.key, Role.AGENT)):
            raise Forbidden(f"{agent.scope} is paused. Its operator can resume it.")
        return grant
