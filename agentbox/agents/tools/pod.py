"""The pod tools: reading, writing and listing, and asking for a mandate."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

import msgspec

from agentbox.agents.tools.asking import Asking, in_a_turn
from agentbox.api import pod_tools as api
from agentbox.api.governance import Approval
from agentbox.core.behalf import for_operator
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Document, Pods
from agentbox.documents.readable import PART_BYTES, part_of
from agentbox.documents.reader import MAX_TEXT_CHARACTERS, Documents
from agentbox.errors import Conflict, Forbidden, Invalid, NotFound
from agentbox.governance.action import Action
from agentbox.governance.patience import waiting_at_most
from agentbox.identity.mandate import MODES, Mandate
from agentbox.identity.rights import Role
from agentbox.mesh.peer_pods import PeerPods
from agentbox.pod import appending, media, paths
from agentbox.pod.access import wac
from agentbox.pod.access.mandates import Mandates
from agentbox.pod.paths import Location
from agentbox.storage.database import Transaction

_MANDATE = "mandate:"
"""Starts the name of the tool in a request for one."""
_ASK = "Ask for more with the tool pod_ask(path, write, reason)."


@dataclass
class PodTools(Part):
    core: Core
    pods: Pods
    peer_pods: PeerPods
    mandates: Mandates
    documents: Documents
    asking: Asking

    @api.PodRead.handler
    async def _read(self, caller: str, asked: api.PodRead) -> api.PodText:
        where = self.peer_pods.locate(caller, asked.owner, asked.path)
        with self._naming_mandates(caller, where):
            if document := await self._document(caller, where):
                content_type, whole = document.content_type, await self._text_of(document)
            else:
                where = where.at(paths.as_container(where.path))
                members = await self._members(caller, where, asked.owner)
                content_type, whole = "folder", "\n".join(members)
        text, parts = part_of(whole, asked.part)
        return api.PodText(where.path, content_type, asked.part, parts, text)

    @api.PodList.handler
    async def _list(self, caller: str, asked: api.PodList) -> api.PodListing:
        where = self.peer_pods.locate(caller, asked.owner, asked.path)
        folder = where.at(paths.as_container(where.path))
        with self._naming_mandates(caller, where):
            members = await self._members(caller, folder, asked.owner)
        rest = [path for path in members if path > asked.after]
        page, room = [], PART_BYTES
        for path in rest[: asked.limit]:
            if (room := room - len(path) - len('"",')) < 0:
                break
            page.append(path)
        return api.PodListing(page, page[-1] if len(page) < len(rest) else None)

    @api.PodWrite.handler
    async def _write(self, caller: str, asked: api.PodWrite) -> api.PodWritten:
        where = self.peer_pods.locate(caller, asked.owner, asked.path)
        appending.require_file(where.path)
        pods, body = self._pods_at(where), asked.text.encode()
        with self._naming_mandates(caller, where):
            if asked.append:
                await pods.append(caller, where.pod, where.path, body)
            else:
                content_type = appending.text_type(where.path)
                await pods.write(caller, where.pod, where.path, body, content_type)
        return api.PodWritten(where.path, where.url, len(body))

    @api.PodAsk.handler
    async def _ask(self, caller: str, asked: api.PodAsk) -> api.PodAccess:
        if caller == self.core.operator:
            raise Invalid("The pod is your own. Give an agent access with `agentbox pod grant`.")
        if not for_operator(self.core.grants):
            raise Forbidden("Access can be asked for only in work for the operator.")
        self.core.privacy.check(f"{asked.path} {asked.reason}", "this request")
        path = self.mandates.resolve(asked.path.strip() or "/").path
        wanted = MODES if asked.write else (wac.READ,)
        if not self._holds(caller, path, wanted):
            # A new mandate replaces the one for that path, which must not cost a mode.
            held = {mode for m in self._held(caller) if m.container == path for mode in m.modes}
            modes = [mode for mode in MODES if mode in wanted or mode in held]
            verb = "Read" if modes == [wac.READ] else "Read and change"
            reach = "everything in " if paths.is_container(path) else ""
            title = f"{verb} {reach}{path} in your pod, until you revoke that"
            details = {"path": path, "modes": modes, "reason": asked.reason}
            # A script need not wait, since the approval itself gives the mandate.
            with nullcontext() if in_a_turn(self.core.grants) else waiting_at_most(0):
                await self.asking.permit(caller, Action(_MANDATE + path, title, details))
        if not self._holds(caller, path, wanted):
            raise Forbidden(f"The mandate for {path} has ended. `agentbox pod grant` renews it.")
        return api.PodAccess(path, wanted)

    @api.ListHeldMandates.handler
    async def _list_held(self, caller: str, _: api.ListHeldMandates) -> list[Mandate]:
        return self._held(caller)

    def on_approval(self, tx: Transaction, approval: Approval) -> None:
        """The mandate comes with the approval, even if the call that asked has long ended."""
        if approval.status == "approved" and approval.tool.startswith(_MANDATE):
            access = msgspec.convert(approval.details, api.PodAccess)
            agent, now = approval.requester_pubkey, int(time.time())
            record = Mandate.issue(self.core.operator, agent, access.path, access.modes, now)
            self.mandates.give(tx, record, sources=approval.sources[-1:])  # The decider's grant.

    def _pods_at(self, where: Location) -> Pods | PeerPods:
        return self.peer_pods if self.peer_pods.peer_at(where) else self.pods

    async def _document(self, caller: str, where: Location) -> Document | None:
        """`None` for a folder, whose final slash is often left out."""
        if paths.is_container(where.path):
            return None
        try:
            return await self._pods_at(where).read(caller, where.pod, where.path)
        except (Forbidden, NotFound):
            if not paths.is_auxiliary(where.path):
                with suppress(Conflict, Forbidden, NotFound):
                    await self._members(caller, where.at(paths.as_container(where.path)))
                    return None
            raise

    async def _members(self, caller: str, folder: Location, owner: str = "") -> list[str]:
        """A folder that is closed to the caller shows the places in it that mandates open."""
        if self.peer_pods.peer_at(folder):
            found = [member.path for member in await self.peer_pods.members(caller, folder)]
            # Without an owner, a bare path would name this box's own file.
            return found if owner else [folder.at(path).url for path in found]
        try:
            return sorted(await self.pods.members(caller, folder.pod, folder.path))
        except Forbidden:
            opened = [m.container for m in self._held(caller) if wac.READ in m.modes]
            below = [path for path in opened if paths.covers(folder.path, path)]
            if folder.pod != self.core.operator or not below or folder.path in below:
                raise
            return sorted(below)

    async def _text_of(self, document: Document) -> str:
        """Text is given as it is stored, so that it can be changed and written back."""
        body, content_type = document.body, document.content_type
        is_pdf = body.startswith(b"%PDF-")
        if len(body) <= MAX_TEXT_CHARACTERS and b"\0" not in body and not is_pdf:
            with suppress(UnicodeDecodeError):
                return body.decode("utf-8-sig")
        as_source = content_type.replace(media.HTML, "text/plain")
        return (await self.documents.read(body, as_source)).text

    def _held(self, caller: str) -> list[Mandate]:
        mandates = self.core.grants.active(Role.MANDATE)
        return [Mandate.behind(grant) for grant in mandates if grant.key == caller]

    def _holds(self, caller: str, path: str, modes: tuple[str, ...]) -> bool:
        covering = [held for held in self._held(caller) if paths.covers(held.container, path)]
        return set(modes) <= wac.implied(frozenset(mode for m in covering for mode in m.modes))

    @contextmanager
    def _naming_mandates(self, caller: str, where: Location) -> Iterator[None]:
        """A refusal tells a model where it may work, and how to ask for more."""
        try:
            yield
        except Forbidden as refusal:
            may_ask = where.pod == self.core.operator != caller and for_operator(self.core.grants)
            if not may_ask or self._holds(caller, where.path, MODES):
                raise
            held = (f"{m.container} ({', '.join(m.modes).lower()})" for m in self._held(caller))
            raise Forbidden(f"{refusal} You have: {', '.join(held) or 'nothing'}. {_ASK}") from None
