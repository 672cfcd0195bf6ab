"""Getting an answer to whoever asked: as a wrapped message, or through the API."""

import asyncio

from msgspec.structs import replace

from agentbox.agents.conversations import Conversation
from agentbox.agents.runs import Runs
from agentbox.agents.turns import Reply
from agentbox.api import agents as api
from agentbox.errors import Unavailable
from agentbox.identity.did import did
from agentbox.identity.rights import Role
from agentbox.identity.urn import event_iri
from agentbox.mesh.inbox import Inbox, Job
from agentbox.mesh.mail import Mail
from agentbox.mesh.post import Post
from agentbox.nostr.nip19 import npub
from agentbox.runtime.core import Core, Part
from agentbox.runtime.sources import current_sources
from agentbox.storage.database import Transaction

MIRROR_TAG = ["client", "agentbox-live-mirror"]


class Replies(Part):
    def __init__(self, core: Core, inbox: Inbox, post: Post, runs: Runs) -> None:
        self._core, self._inbox, self._post = core, inbox, post
        self._runs = runs
        self._waiting: dict[str, asyncio.Future[api.Answer]] = {}
        core.operations.serve(api.Chat, self._chat)
        core.operations.serve(api.StartRun, self._start_run)

    async def hang_up(self) -> None:
        for waiter in self._waiting.values():
            if not waiter.done():
                waiter.set_exception(
                    Unavailable("The box is stopping. It will answer in the pod when it is back.")
                )

    def send(self, mail: Mail, reply: Reply, talk: Conversation | None = None) -> Job:
        """The writes that finish a turn."""
        record, ok = talk.path(talk.page) if talk else None, reply.outcome == "completed"

        def finish(tx: Transaction) -> None:
            if not mail.local and self._core.grants.stand(mail.sources):
                notice = reply.status != "answered"
                self._post.send(
                    tx, mail.recipient, mail.sender, reply.text, answering=mail, notice=notice
                )
            if talk:
                talk.save(tx)
                self._mirror(tx, talk, mail, reply)
            self._core.activity.record(
                tx,
                mail.recipient,
                "answer",
                did(mail.sender),
                outcome="ok" if ok else "error",
                evidence=[event_iri(mail.id)],
            )
            self._runs.end(tx, mail.id, reply.outcome, record)
            tx.after_commit(lambda: self._hand_over(mail, api.Answer(reply.text, ok, record)))

        return finish

    def drop(self, mail: Mail, reason: str) -> Job:
        """The writes that finish a message whose sender is no longer owed an answer."""

        def finish(tx: Transaction) -> None:
            self._core.activity.record(
                tx,
                mail.recipient,
                "answer",
                did(mail.sender),
                outcome="skip",
                evidence=[event_iri(mail.id)],
            )
            self._runs.end(tx, mail.id, "failed", None)
            tx.after_commit(lambda: self._hand_over(mail, api.Answer(reason, False, None)))

        return finish

    def _hand_over(self, mail: Mail, answer: api.Answer) -> None:
        if (waiter := self._waiting.get(mail.id)) and not waiter.done():
            waiter.set_result(answer)

    def _mirror(self, tx: Transaction, talk: Conversation, mail: Mail, reply: Reply) -> None:
        core = self._core
        if core.settings.phone.mirror:
            turn = f"{npub(mail.sender)[:16]}…: {mail.text}\n\n{talk.name}: {reply.text}"
            for device in core.grants.active(Role.DEVICE):
                if mail.local or device.key != mail.sender:
                    author, text = core.keys.mirror.pubkey, core.privacy.mask(turn)
                    self._post.send(tx, author, device.key, text, notice=True, tags=[MIRROR_TAG])

    async def _chat(self, caller: str, said: api.Chat) -> api.Answer:
        mail = Mail.made_here(caller, self._core.agent_key(said.name), said.text, local=True)
        mail = replace(mail, sources=current_sources.get())
        self._waiting[mail.id] = asyncio.get_running_loop().create_future()
        try:
            await self._inbox.accept(mail)
            return await self._waiting[mail.id]
        finally:
            del self._waiting[mail.id]

    async def _start_run(self, caller: str, order: api.StartRun) -> api.AcceptedRun:
        def start(tx: Transaction) -> None:
            tx.after_commit(lambda: self._runs.begin(name, mail))
            self._inbox.put(tx, mail)

        agent = self._core.agent_key(order.agent)
        mail = Mail.made_here(caller, agent, order.task, local=True, workspace=order.workspace)
        mail = replace(mail, conversation=f"task:{mail.id}", sources=current_sources.get())
        name = self._core.agent_name(mail.recipient) or order.agent
        await self._core.db.write(start)
        return api.AcceptedRun(mail.id)
