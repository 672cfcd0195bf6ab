"""The skills that the operator has added: keeping them, and giving one to an agent that asks."""

import asyncio
import io
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from agentbox.agents.skills import unpack
from agentbox.agents.skills.folder import packed, plain_name
from agentbox.agents.skills.reading import page_of
from agentbox.agents.skills.shelf import Shelf
from agentbox.api import agent_skills as api
from agentbox.api.added_tools import names_within
from agentbox.api.agent_skills import AgentSkill
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, NotFound, TooLarge, Unavailable
from agentbox.sandbox.launcher import Policy, python_module
from agentbox.storage.blobs import chunks_of
from agentbox.storage.database import Transaction

UNPACK_SECONDS = 60


@dataclass
class SkillLibrary(Part):
    core: Core
    _shelves: dict[str | None, Shelf] = field(default_factory=dict)

    def of(self, agent: str | None) -> Shelf:
        """`None` gives the skills of all agents."""
        if agent not in self._shelves:
            rows = self.core.db.reader.execute("SELECT record FROM agent_skills ORDER BY name")
            skills = (msgspec.json.decode(record, type=AgentSkill) for (record,) in rows)
            self._shelves[agent] = Shelf(
                one for one in skills if agent is None or not one.agents or agent in one.agents
            )
        return self._shelves[agent]

    @api.AddAgentSkill.handler
    async def _add(self, caller: str, order: api.AddAgentSkill) -> api.AddedSkill:
        core = self.core
        agents = None
        if order.agents is not None:
            names = {core.agent_name(core.agent_key(name)) or name for name in order.agents}
            agents = tuple(sorted(names))
        skill, archive = await asyncio.to_thread(self._pack, order)

        def keep(tx: Transaction) -> api.AddedSkill:
            core.blobs.keep(tx, skill.sha256)
            old = self._drop(tx, skill.name)
            if tx.execute("SELECT count(*) FROM agent_skills").get >= api.MAX_SKILLS:
                raise TooLarge(f"A box may have {api.MAX_SKILLS} skills. Remove one first.")
            as_before = old.agents if old else ()
            new = msgspec.structs.replace(skill, agents=as_before if agents is None else agents)
            tx.execute(
                "INSERT INTO agent_skills (name, record) VALUES (?, ?)",
                (new.name, msgspec.json.encode(new)),
            )
            core.activity.record(tx, caller, "add-skill", _target(new), name=new.name)
            return api.AddedSkill(new, replaced=old is not None)

        async with core.blobs.receive(chunks_of(io.BytesIO(archive), len(archive))):
            return await core.db.write(keep)

    @api.ListAgentSkills.handler
    async def _list(self, caller: str, wanted: api.ListAgentSkills) -> list[AgentSkill]:
        shelf = self.of(self.core.agent_name(caller))
        skills = shelf.search(wanted.query) if wanted.query else list(shelf.skills.values())
        return skills[wanted.offset : wanted.offset + wanted.limit]

    @api.RemoveAgentSkill.handler
    async def _remove(self, caller: str, order: api.RemoveAgentSkill) -> AgentSkill:
        core = self.core
        skill = self._named(None, order.name)

        def remove(tx: Transaction) -> None:
            self._drop(tx, skill.name)
            core.activity.record(tx, caller, "remove-skill", _target(skill), name=skill.name)

        await core.db.write(remove)
        for agent, key in list(core.agents().items()):
            if (core.home.workspaces / agent / unpack.FOLDER / skill.name).exists():
                with suppress(AgentboxError):  # The next skill that it reads clears the copy too.
                    await self._unpack(key, "", "", b"")
        return skill

    @api.ReadAgentSkill.handler
    async def _read(self, caller: str, wanted: api.ReadAgentSkill, workspace: str) -> api.SkillText:
        agent = self.core.agent_name(caller)
        skill = self._named(agent, wanted.name)
        with self.core.blobs.open(skill.sha256, f"The skill {skill.name}") as blob:
            archive = await asyncio.to_thread(blob.read)
        problem = ""
        if agent and skill.files > 1 and wanted.part == 1:
            try:
                await self._unpack(caller, workspace, skill.name, archive)
            except AgentboxError as error:
                problem = str(error)
        text = await asyncio.to_thread(page_of, skill, archive, wanted, problem)
        return api.SkillText(text)

    def _pack(self, order: api.AddAgentSkill) -> tuple[AgentSkill, bytes]:
        for file in order.files:
            self.core.privacy.check(file.content, f"the file {file.path!r:.100}", known_only=True)
        return packed(order.files, order.folder)

    def _named(self, agent: str | None, typed_name: str) -> AgentSkill:
        skills = self.of(agent).skills
        if skill := skills.get(plain_name(typed_name)):
            return skill
        names = names_within(list(skills), 2000) or "none; `agentbox skill add FOLDER` adds one"
        raise NotFound(f"There is no skill named {typed_name!r:.80}. There are: {names}.")

    def _drop(self, tx: Transaction, name: str) -> AgentSkill | None:
        tx.after_commit(self._shelves.clear)
        record = tx.execute("DELETE FROM agent_skills WHERE name = ? RETURNING record", (name,)).get
        if record is None:
            return None
        skill = msgspec.json.decode(record, type=AgentSkill)
        self.core.blobs.release(tx, skill.sha256)
        return skill

    async def _unpack(self, key: str, workspace: str, name: str, archive: bytes) -> None:
        core = self.core
        skills = self.of(core.agent_name(key)).skills.values()
        command = python_module(unpack.__name__, name, *(f"{s.name}={s.sha256}" for s in skills))
        policy = Policy(core.workspace(key, workspace))
        done = await core.sandbox.run(command, policy, timeout=UNPACK_SECONDS, stdin=archive)
        if done.exit_code:
            raise Unavailable(done.failure)


def _target(skill: AgentSkill) -> str:
    return f"urn:sha256:{skill.sha256}"
