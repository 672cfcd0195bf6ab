"""Signing browsers in and out, and pairing them.

A browser's session is a token that works only with the browser's own key. Behind it is a second
grant, its sign-in. Signing out or expiry ends the token, and each credential made with it.
Turns come from the sign-in, so they go on. Revoking the session ends both grants.

A program's session is a bearer token, and all that it makes ends with it.
"""

import re
import secrets
import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from agentbox.api import console as api
from agentbox.api.devices import BrowserInvitation, GetBrowserInvitation, InviteBrowser
from agentbox.console.devices import store_name
from agentbox.core.authentication import token_id
from agentbox.core.core import Core, Part
from agentbox.core.sources import coming_from, current_sources
from agentbox.errors import Invalid, Unauthorized
from agentbox.identity.rights import BROWSER, SESSION_NOTE, Grant, Role, Terms
from agentbox.mesh.phone.pairing import CODE_LENGTH, CODE_LETTERS, CODE_SECONDS
from agentbox.nostr.keys import SecretKey
from agentbox.storage.database import Transaction

BEARER_SECONDS = 12 * 3600
SESSION_SECONDS = 30 * 86400
_USED = "That link or code has been used, or is too old."


@dataclass
class _Code:
    expires_at: int
    sources: Terms
    invitation: BrowserInvitation | None = None
    """If it pairs a device. Otherwise it signs the operator in."""
    used_by: str | None = None
    session: api.Session | None = None


@dataclass
class Sessions(Part):
    core: Core
    _codes: dict[str, _Code] = field(default_factory=dict)

    @api.CreateSignInLink.handler
    async def _link(self, _: str, asked: api.CreateSignInLink) -> api.SignInLink:
        addresses = self.core.addresses
        if asked.public and not self.core.settings.server.public_urls:
            raise Invalid(
                "This box has no address for another device. Serve it over TLS, run "
                "`agentbox config set server.public_urls URL`, and restart it."
            )
        code = secrets.token_urlsafe(32)
        until = int(time.time()) + asked.seconds
        self._codes = self._live_codes() | {token_id(code): _Code(until, current_sources.get())}
        base = addresses.public if asked.public else addresses.local
        return api.SignInLink(f"{base}/console/#code={code}", until)  # No proxy logs a fragment.

    @InviteBrowser.handler
    async def _invite(self, _: str, __: InviteBrowser) -> BrowserInvitation:
        code = "".join(secrets.choice(CODE_LETTERS) for _ in range(CODE_LENGTH))
        until = int(time.time()) + CODE_SECONDS
        shown = "-".join(re.findall("....", code))
        url = f"{self.core.addresses.public}/console/#pair={shown}"
        invitation = BrowserInvitation(url, shown, until)
        self._codes = {name: one for name, one in self._live_codes().items() if not one.invitation}
        self._codes[token_id(code)] = _Code(until, current_sources.get(), invitation)
        self.core.changes.announce()
        return invitation

    @GetBrowserInvitation.handler
    async def _invitation(self, _: str, __: GetBrowserInvitation) -> BrowserInvitation | None:
        unused = (code.invitation for code in self._live_codes().values() if code.used_by is None)
        return next(filter(None, unused), None)

    @api.RedeemSignInLink.handler
    async def _redeem(self, _: str, shown: api.RedeemSignInLink) -> api.Session:
        live = self._live_codes()
        as_typed = re.sub(r"[\W_]", "", shown.code).upper()
        if (code := live.get(token_id(shown.code)) or live.get(token_id(as_typed))) is None:
            raise Unauthorized(f"{_USED} Get a new one.")
        if code.used_by is not None:
            return self._same_again(code, shown.thumbprint)
        if code.invitation and not shown.thumbprint:
            raise Invalid("That code pairs a browser. Open its link, or type it in the console.")
        code.used_by = shown.thumbprint
        if code.invitation:
            code.session = await self.core.db.write(lambda tx: self._pair(tx, shown))
        else:
            with coming_from(code.sources):
                wanted = api.StartSession(shown.thumbprint, shown.name)
                code.session = await self._start(self.core.operator, wanted)
        return code.session

    @api.StartSession.handler
    async def _start(self, caller: str, wanted: api.StartSession) -> api.Session:
        core = self.core

        def start(tx: Transaction) -> api.Session:
            if not wanted.thumbprint:
                token, grant = core.auth.new_token(caller, BEARER_SECONDS, SESSION_NOTE)
                return self._session(token, core.grant(tx, caller, grant))
            _, sign_in = core.auth.new_token(caller, None, "a sign-in; its turns end with it")
            sign_in = core.grant(tx, caller, replace(sign_in, proof=wanted.thumbprint))
            session = self._bind(tx, sign_in, wanted.thumbprint, SESSION_SECONDS)
            store_name(tx, session.id, wanted.name)
            return session

        return await core.db.write(start)

    @api.EndSession.handler
    async def _end(self, caller: str, session: api.EndSession) -> None:
        await self.core.db.write(lambda tx: self._sign_out(tx, caller, token_id(session.token)))

    @api.GetNonce.handler
    async def _nonce(self, _: str, __: api.GetNonce) -> api.Nonce:
        nonce = await self.core.auth.browser_proofs.nonce()
        return api.Nonce(nonce, time.time(), self.core.addresses.public)

    def _live_codes(self) -> dict[str, _Code]:
        now = time.time()
        return {
            name: code
            for name, code in self._codes.items()
            if now < code.expires_at and self.core.grants.stand(code.sources)
        }

    def _same_again(self, code: _Code, thumbprint: str) -> api.Session:
        """The first answer may have been lost. Its token is of no use without the same key."""
        if thumbprint and thumbprint == code.used_by and code.session:
            session = code.session
            if self.core.grants.in_force(session.key, Role.TOKEN, session.id):
                return session
        raise Unauthorized(f"{_USED} Get a new one.")

    def _pair(self, tx: Transaction, shown: api.RedeemSignInLink) -> api.Session:
        """The device's key is only its name among the grants, and nobody keeps the secret."""
        device = Grant.starting_now(SecretKey.generate().pubkey, Role.DEVICE, modes=(BROWSER,))
        device = self.core.grant(tx, self.core.operator, device)
        store_name(tx, device.key, shown.name)
        return self._bind(tx, device, shown.thumbprint, seconds=None)

    def _bind(
        self, tx: Transaction, holder: Grant, thumbprint: str, seconds: int | None
    ) -> api.Session:
        """A browser has one session, so this one takes the place of any that it had."""
        core = self.core
        for earlier in core.grants.active(Role.TOKEN):
            is_replaced = earlier.is_browser_session and earlier.proof == thumbprint
            if is_replaced and core.grants.is_unchanged(tx, earlier):
                self._sign_out(tx, earlier.key, earlier.scope)
        token, grant = core.auth.new_token(holder.key, seconds, SESSION_NOTE, holder=holder)
        return self._session(token, core.grant(tx, holder.key, replace(grant, proof=thumbprint)))

    def _sign_out(self, tx: Transaction, key: str, session_id: str) -> None:
        """A paired browser has no other way in, so its pairing ends too."""
        core = self.core
        session = core.revoke(tx, key, key, Role.TOKEN, session_id)
        device = core.grants.in_force(key, Role.DEVICE)
        if session.is_browser_session and device and BROWSER in device.modes:
            core.revoke(tx, key, key, Role.DEVICE)

    def _session(self, token: str, grant: Grant) -> api.Session:
        is_operator = grant.key == self.core.operator
        return api.Session(token, grant.key, grant.expires_at, grant.scope, is_operator)
